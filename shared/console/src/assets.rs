//! The style sheet, the scripts and the icon, which are part of the binary.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use convoke_api::gate::{Answer, Fault};

use crate::visit::Visit;

const SCRIPT: &str = "text/javascript; charset=utf-8";
/// All are text, since API Gateway passes binary bodies only when it is told their types.
const ASSETS: [(&str, &str, &str); 6] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("console.js", SCRIPT, include_str!("../assets/console.js")),
    ("clicks.js", SCRIPT, include_str!("../assets/clicks.js")),
    ("forms.js", SCRIPT, include_str!("../assets/forms.js")),
    ("morph.js", SCRIPT, include_str!("../assets/morph.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    ASSETS.hash(&mut hasher);
    format!("{:x}", hasher.finish())
});

/// The version is a folder, so that a script's imports have it too.
pub(crate) fn url(visit: &Visit, name: &str) -> String {
    visit.url(&format!("/assets/{}/{name}", *VERSION), &[])
}

pub(crate) async fn serve(visit: &Visit) -> Answer<Response> {
    let (version, wanted) = visit.subject.split_once('/').unwrap_or_default();
    let found = ASSETS.into_iter().find(|(name, ..)| *name == wanted);
    let (_, media_type, body) = found.ok_or_else(|| Fault::not_found("there is no such asset"))?;
    let is_current = version == *VERSION;
    let caching = if is_current { "max-age=31536000, immutable" } else { "no-store" };
    Ok(([(CONTENT_TYPE, media_type), (CACHE_CONTROL, caching)], body).into_response())
}
