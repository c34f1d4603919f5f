//! The web console. It only translates to the service.
//!
//! `routes` lists every route, and `serve` takes a request through the API's own admission to its
//! handler. `pages` and `actions` are the handlers, and `parts` is what pages are made of.

mod actions;
mod assets;
mod cross_site;
mod graph;
mod pages;
mod parts;
mod routes;
mod serve;
mod session;
#[cfg(test)]
mod tests;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use convoke_api::Settings;
use convoke_service::Service;

/// Everything that a server answers: the console's pages, and behind them the API.
pub fn router(service: Service, settings: Settings) -> Router {
    let console = serve::Console::new(service.clone(), settings.clone());
    convoke_api::router(service, settings)
        .layer(from_fn_with_state(Arc::new(console), serve::answer))
}
