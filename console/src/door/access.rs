//! Who may use the door: whoever shows the producer's token or, where there is none, programs on this machine.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use super::Shared;
use super::answer::Problem;

pub(super) async fn guard(State(door): Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let refusal = {
        let header =
            |name: HeaderName| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match &door.client.project.config.http_door.producer_token {
            Some(token) if is_bearer_of(header(AUTHORIZATION), token) => None,
            Some(_) => Some((
                StatusCode::UNAUTHORIZED,
                "the request needs `Authorization: Bearer` with the gate's http.producer_token",
            )),
            None if !door.is_on_loopback => Some((
                StatusCode::FORBIDDEN,
                "the gate listens beyond loopback, so this door stays shut until http.producer_token is set",
            )),
            // A web page can point its own host name at loopback.
            None if !names_loopback(header(HOST)) => Some((
                StatusCode::FORBIDDEN,
                "without http.producer_token, the Host must be localhost or a loopback address",
            )),
            None => None,
        }
    };
    match refusal {
        Some((status, why)) => Err(Problem(status, why.into())),
        None => Ok(next.run(request).await),
    }
}

fn is_bearer_of(authorization: &str, token: &str) -> bool {
    let shown = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    shown.is_some_and(|(_, shown)| shown.trim().as_bytes().ct_eq(token.as_bytes()).into())
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
