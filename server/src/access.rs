//! Who may use which part: whoever shows a token or, on loopback with no token set, programs on this machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use dropgate_config::HttpSettings;
use serde_json::json;
use subtle::ConstantTimeEq;

/// A proxy on this machine makes every caller look local. Most say so in one of these.
const PROXY_HEADERS: [&str; 4] = ["forwarded", "via", "x-forwarded-for", "x-real-ip"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Producer,
    Operator,
}

struct Guard {
    /// The setting that opens this part, and each token that does.
    setting: &'static str,
    tokens: Vec<String>,
    /// Any token suggests a proxy in front, which makes every caller look local. So one token shuts all parts.
    trusts_this_machine: bool,
}

pub(crate) fn guarded(routes: Router, role: Role, settings: &HttpSettings, is_on_loopback: bool) -> Router {
    let HttpSettings { producer_token, operator_token, .. } = settings;
    let guard = Guard {
        setting: if role == Role::Producer { "http.producer_token" } else { "http.operator_token" },
        tokens: operator_token
            .iter()
            .chain(producer_token.iter().filter(|_| role == Role::Producer))
            .cloned()
            .collect(),
        trusts_this_machine: is_on_loopback && producer_token.is_none() && operator_token.is_none(),
    };
    routes.layer(middleware::from_fn_with_state(Arc::new(guard), admit))
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let Some((status, why)) = guard.refusal(request.method(), request.headers()) else {
        return next.run(request).await;
    };
    // Registry clients show `message`.
    let mut response =
        (status, Json(json!({"error": why, "error_code": status.as_u16(), "message": why}))).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Dropgate\""));
    }
    response
}

impl Guard {
    fn refusal(&self, method: &Method, headers: &HeaderMap) -> Option<(StatusCode, String)> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let (host, setting) = (header(HOST.as_str()).unwrap_or_default(), self.setting);
        // A browser adds remembered credentials to any page's request. A link is harmless, since no GET changes anything.
        let is_from_elsewhere = match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
            (Some("same-origin" | "none"), _) | (None, None) => false,
            (Some(_), _) => method != Method::GET || header("sec-fetch-dest") != Some("document"),
            (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, site)| !site.eq_ignore_ascii_case(host)),
        };
        let forbidden = |why: String| Some((StatusCode::FORBIDDEN, why));
        if is_from_elsewhere {
            forbidden("another site's page may not use this gate".into())
        } else if self.trusts_this_machine && PROXY_HEADERS.iter().any(|name| headers.contains_key(*name)) {
            forbidden(format!("a request that has come through a proxy needs {setting} to be set"))
        } else if self.trusts_this_machine {
            // A web page can point its own host name at loopback.
            forbidden(format!("without {setting}, the Host must be localhost or a loopback address"))
                .filter(|_| !names_loopback(host))
        } else if self.tokens.is_empty() {
            forbidden(format!(
                "the gate listens beyond loopback or has a token, so this stays shut until {setting} is set"
            ))
        } else {
            let shown = header(AUTHORIZATION.as_str()).and_then(token_in).unwrap_or_default();
            let is_known = self.tokens.iter().any(|token| token.as_bytes().ct_eq(&shown).into());
            let why = format!(
                "the request needs the gate's {setting}: as `Authorization: Bearer`, or as the password of basic auth"
            );
            (!is_known).then_some((StatusCode::UNAUTHORIZED, why))
        }
    }
}

fn token_in(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, shown) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(shown.trim().into()),
        "basic" => Some(String::from_utf8(BASE64.decode(shown.trim()).ok()?).ok()?.split_once(':')?.1.into()),
        _ => None,
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
