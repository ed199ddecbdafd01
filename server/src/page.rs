//! The console's files, which are in the binary.

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{Html, Response};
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
    let files = files! {
        "text/css": "style.css";
        "image/svg+xml": "icon.svg";
        "text/javascript": "api.js" "app.js" "chart.js" "contract.js" "contracts.js" "curves.js" "discard.js" "dom.js"
            "filters.js" "fleet.js" "fleet_layout.js" "format.js" "health.js" "letter.js" "letters.js" "overview.js"
            "place.js" "record.js" "replay.js" "runs.js" "selection.js" "times.js" "trace.js";
    };
    // The browser then asks for all modules at once, and not for one level of imports after another.
    let scripts = files.iter().filter(|(path, ..)| path.ends_with(".js"));
    let preloads =
        String::from_iter(scripts.map(|(path, ..)| format!(r#"<link rel="modulepreload" href=".{path}" />"#)));
    let html = include_str!("../web/index.html").replace("</head>", &format!("{preloads}</head>"));
    let mut router = Router::new();
    for path in ["/", "/fleet", "/letters", "/trace", "/contracts", "/runs"] {
        router = router.route(path, get(Html(html.clone())));
    }
    for (path, content_type, text) in files {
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
