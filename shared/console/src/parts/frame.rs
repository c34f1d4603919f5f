//! What is around every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{Millis, Scope};
use maud::{DOCTYPE, Markup, html};

use super::status;
use super::words::short;
use crate::assets;
use crate::visit::Visit;

pub(crate) struct Page {
    pub title: String,
    /// How long the script waits before it asks for the page again. `None` if it is not to.
    pub refresh: Option<Millis>,
    pub body: Markup,
}

impl Page {
    pub fn still(title: &str, body: Markup) -> Self {
        Self { title: title.to_owned(), refresh: None, body }
    }

    /// For a page that searches the index, which costs more on AWS.
    pub fn listing(visit: &Visit, title: &str, body: Markup) -> Self {
        let refresh = if visit.console.settings.can_stream() { 2_000 } else { 5_000 };
        Self { refresh: Some(refresh), ..Self::still(title, body) }
    }

    pub fn show(&self, visit: &Visit) -> Answer<Response> {
        let text = self.render(visit).into_string();
        if let Some(why) = visit.console.settings.oversize(text.as_bytes()) {
            return Err(Fault::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("{why}: use the API for this"),
            ));
        }
        Ok(Html(text).into_response())
    }

    pub fn render(&self, visit: &Visit) -> Markup {
        let notice = match visit.query.get("done") {
            Some("approved") => Some("Approved."),
            Some("denied") => Some("Denied."),
            Some("answered") => Some("Answered."),
            Some("retried") => Some("Retried."),
            Some("done") => Some("Done."),
            _ => None,
        };
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (short(&self.title)) " · Convoke" }
                    link rel="icon" href=(assets::url(visit, "icon.svg"));
                    link rel="stylesheet" href=(assets::url(visit, "console.css"));
                    script type="module" src=(assets::url(visit, "console.js")) {}
                }
                body data-who=[visit.who()] {
                    a.skip href="#main" { "Skip to the content" }
                    (status::symbols())
                    (masthead(visit))
                    p #connection role="status" {}
                    main #main data-refresh=[self.refresh] {
                        @if let Some(notice) = notice { p #notice.notice role="status" { (notice) } }
                        (self.body)
                    }
                }
            }
        }
    }
}

fn masthead(visit: &Visit) -> Markup {
    let (who, path) = (visit.session.caller(), visit.request.uri.path());
    let sections = [
        ("/", "Runs"),
        ("/inbox", "Inbox"),
        ("/spending", "Spending"),
        ("/definitions", "Definitions"),
    ];
    let section = sections.into_iter().rfind(|(it, _)| path.starts_with(it)).map_or("/", |it| it.0);
    let is_signing_in = path == "/sign-in";
    let is_shown = |to: &str| visit.may(Scope::Read) || to == "/inbox" && visit.may(Scope::Approve);
    html! {
        header.masthead {
            span.brand { img src=(assets::url(visit, "icon.svg")) alt="" width="20" height="20"; span { "Convoke" } }
            @if !is_signing_in {
                nav aria-label="Sections" {
                    @for (to, name) in sections.into_iter().filter(|(to, _)| is_shown(to)) {
                        a href=(visit.url(to, &[])) aria-current=[(to == section).then_some("page")] { (name) }
                    }
                }
                @if visit.console.sessions.is_some() {
                    form.who method="post" action=(visit.url("/sign-out", &[])) {
                        @if visit.is_admitted { span { (short(&who.actor)) " in " (who.namespace) } }
                        button.quiet { "Sign out" }
                    }
                }
            }
        }
    }
}

/// Links to the views of one page, each as `view` and its name. The first has no `view`.
pub(crate) fn tabs(visit: &Visit, path: &str, views: &[(&str, &str)]) -> Markup {
    let chosen = visit.query.get("view").unwrap_or_default();
    html! {
        nav #views.tabs aria-label="Views" {
            @for (view, name) in views {
                a href=(visit.url(path, &[("view", view)])) aria-current=[(*view == chosen).then_some("page")] { (name) }
            }
        }
    }
}

pub(crate) fn no_such_view(view: &str) -> Fault {
    Fault::not_found(format!("this page has no view \"{view:.40}\": leave `view` out"))
}

pub(crate) fn fact(name: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}
