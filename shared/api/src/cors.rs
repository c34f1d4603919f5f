//! Lets the pages of allowed origins talk to served flows. They send a key, and never a cookie.

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ORIGIN, VARY,
};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use convoke_runtime::{A2A_PATH, Settings};

/// A request from an allowed origin, to a path that is open to it.
pub(crate) struct CrossOrigin(HeaderValue);

impl CrossOrigin {
    /// Takes the marks of another site off the request, so that a server with no key admits it.
    pub fn take(request: &mut Parts, settings: &Settings) -> Option<Self> {
        let origin = request.headers.get(ORIGIN)?;
        let bases = ["/ag-ui", "/mcp", "/api/threads", A2A_PATH, &settings.a2a_path];
        let is_under = |base: &&str| {
            request
                .uri
                .path()
                .strip_prefix(base)
                .is_some_and(|it| it.is_empty() || it.starts_with('/'))
        };
        if !settings.allowed_origins.iter().any(|it| it == origin) || !bases.iter().any(is_under) {
            return None;
        }
        request.headers.remove("sec-fetch-site");
        request.headers.remove(ORIGIN).map(Self)
    }

    pub fn preflight(request: &Parts) -> Option<Response> {
        let asked = request.headers.get(ACCESS_CONTROL_REQUEST_HEADERS);
        let headers = asked.map(|asked| [(ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())]);
        let allowed =
            [(ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"), (ACCESS_CONTROL_MAX_AGE, "600")];
        (request.method == Method::OPTIONS)
            .then(|| (StatusCode::NO_CONTENT, allowed, headers, ()).into_response())
    }

    pub fn allow(self, mut response: Response) -> Response {
        response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, self.0);
        response.headers_mut().append(VARY, HeaderValue::from_static("Origin"));
        response
    }
}
