//! The console's files, which are in the binary.

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::Response;
use axum::routing::get;

/// With trusted types, not even a bug in the page can turn a record's text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("../web/", $name))),)*)*]
    };
}

pub(crate) fn routes() -> Router {
    let pages = ["/", "/fleet", "/letters", "/trace", "/contracts", "/runs"]
        .map(|path| (path, "text/html; charset=utf-8", include_str!("../web/index.html")));
    let files = files! {
        "text/css": "style.css";
        "image/svg+xml": "icon.svg";
        "text/javascript": "api.js" "app.js" "chart.js" "contract.js" "contracts.js" "curves.js" "discard.js" "dom.js"
            "filters.js" "fleet.js" "fleet_layout.js" "format.js" "health.js" "letter.js" "letters.js" "overview.js"
            "place.js" "record.js" "replay.js" "runs.js" "selection.js" "times.js" "trace.js";
    };
    let mut router = Router::new();
    for (path, content_type, text) in pages.into_iter().chain(files) {
        router = router.route(path, get(([(CONTENT_TYPE, content_type)], text)));
    }
    router
}

pub(crate) async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
