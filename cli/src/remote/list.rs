//! `convoke list`, and the choice of runs that it shares with the controls.

use clap::Args;
use convoke_runtime::RunId;
use serde_json::Value;

use super::{Remote, RemoteArgs};
use crate::progress::line;
use crate::say;
use crate::stop::Stop;

const LISTED_AT_ONCE: usize = 1_000;
const STATUSES: [&str; 6] = ["RUNNING", "PAUSED", "COMPLETED", "FAILED", "TIMED_OUT", "TERMINATED"];

#[derive(Args, Default)]
#[group(id = "filter", multiple = true)]
pub struct Filter {
    /// Only runs of this workflow; * stands for any characters
    #[arg(long, value_name = "NAME", value_parser = name)]
    workflow: Option<String>,
    /// Only runs with one of these statuses, with commas between
    #[arg(long, value_delimiter = ',', value_parser = STATUSES, ignore_case = true)]
    status: Vec<String>,
    /// Only runs with this label in their context; it may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = Label::read)]
    context: Vec<Label>,
    /// Only runs that match, as in "version = 2 AND startTime > 1767225600000"
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    query: Option<String>,
    /// Only runs with this in their id, name or correlation id, or early in their data
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    text: Option<String>,
}

#[derive(Args)]
pub struct ListArgs {
    #[command(flatten)]
    filter: Filter,
    /// The most runs to show, newest first
    #[arg(long, default_value_t = 20)]
    count: usize,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

/// In quotes, so that no name reads as more of the query.
fn name(written: &str) -> Result<String, &'static str> {
    let quote = ['"', '\''].into_iter().find(|quote| !written.contains(*quote));
    let quote = quote.ok_or("write * in place of one kind of quotation mark")?;
    Ok(format!("{quote}{written}{quote}"))
}

#[derive(Clone)]
pub struct Label {
    pub key: String,
    pub value: String,
}

impl Label {
    pub fn read(written: &str) -> Result<Self, &'static str> {
        let (key, value) = (written.split_once('=').filter(|(key, _)| !key.is_empty()))
            .ok_or("write a key and its value, as in customer=acme")?;
        Ok(Self { key: key.to_owned(), value: value.to_owned() })
    }

    /// `IN` takes no wildcard, so the value is matched as it is.
    fn term(&self) -> Result<String, &'static str> {
        if self.key.contains([' ', '<', '>', '!', '"', '\'', '{']) {
            return Err(
                "a label's key cannot be searched for if it has a space or any of < > ! \" ' {",
            );
        }
        Ok(format!("context.{} IN ({})", self.key, name(&self.value)?))
    }
}

impl Filter {
    pub fn of_label(label: Label) -> Self {
        Self { context: vec![label], ..Self::default() }
    }

    pub fn names_a_status(&self) -> bool {
        !self.status.is_empty() || self.query.as_ref().is_some_and(|it| it.contains("TERMINATED"))
    }

    /// The summaries of up to `most` runs in this order, and how many match, unless some were not
    /// looked at. Only those with one of `statuses` are found, unless that is empty.
    pub async fn find(
        &self,
        server: &Remote,
        statuses: &[&str],
        sort: &str,
        most: usize,
    ) -> Result<(Vec<Value>, Option<u64>), Stop> {
        let among = |list: String| Some(format!("status IN ({list})")).filter(|_| !list.is_empty());
        let terms = [
            self.query.clone().filter(|query| query.trim() != "*"),
            self.workflow.as_ref().map(|name| format!("workflowType = {name}")),
            among(self.status.join(",").to_uppercase()),
            among(statuses.join(",")),
        ];
        let mut terms = Vec::from_iter(terms.into_iter().flatten());
        for label in &self.context {
            terms.push(label.term().map_err(|why| Stop::Refused(why.to_owned()))?);
        }
        // `earlier` is how many were found before the server last stopped and named the `rest`.
        let (mut found, mut earlier, mut rest) = (Vec::new(), 0, None);
        loop {
            let size = LISTED_AT_ONCE.min(most - found.len());
            let query = [
                ("query", Vec::from_iter(terms.iter().cloned().chain(rest.clone())).join(" AND ")),
                ("freeText", self.text.clone().unwrap_or_default()),
                ("sort", sort.to_owned()),
                ("start", (found.len() - earlier).to_string()),
                ("size", size.to_string()),
            ];
            let mut page: Value = server.get(&["workflow", "search"], &query).await?;
            let before = found.len();
            found.append(page["results"].as_array_mut().unwrap_or(&mut Vec::new()));
            let total = earlier as u64 + page["totalHits"].as_u64().unwrap_or(0);
            let has_all = found.len() == before || found.len() as u64 >= total;
            match page["unsearched"].as_str() {
                Some(_) if found.len() >= most => return Ok((found, None)),
                Some(next) if has_all => (earlier, rest) = (found.len(), Some(next.to_owned())),
                None if has_all || found.len() >= most => return Ok((found, Some(total))),
                _ => {}
            }
        }
    }
}

pub async fn list(server: &Remote, args: &ListArgs) -> Result<(), Stop> {
    let (runs, total) = args.filter.find(server, &[], "startTime:DESC", args.count).await?;
    say::list(&runs, describe)?;
    match total {
        Some(0) => say::note("no run matches"),
        Some(total) if total > runs.len() as u64 => {
            say::note(format_args!("{total} match: raise --count"))
        }
        Some(_) => {}
        None => say::note("older runs may match too: raise --count"),
    }
    Ok(())
}

pub fn id_of(summary: &Value) -> Option<RunId> {
    summary["workflowId"].as_str()?.parse().ok()
}

pub fn describe(summary: &Value) -> String {
    let text = |key: &str| summary[key].as_str().unwrap_or_default();
    let took = summary["executionTime"].as_u64().filter(|_| !summary["endTime"].is_null());
    let (took, started) = (took.map(line::span).unwrap_or_default(), text("startTime"));
    let (id, status, name) = (text("workflowId"), text("status"), text("workflowType"));
    let asks = if summary["asks"].is_null() { "" } else { "  (needs a person)" };
    format!("{id}  {status:10}  {started:.19}Z  {took:>8}  {name}{asks}")
}
