//! The `[http]` table.

use std::net::{SocketAddr, ToSocketAddrs};

use crate::Scope;
use crate::section::Section;

#[derive(Clone)]
pub struct HttpSettings {
    pub listen: SocketAddr,
    /// The token for the HTTP door and the built-in registry.
    pub producer_token: Option<String>,
    /// The token for everything.
    pub operator_token: Option<String>,
    pub max_body_bytes: usize,
}

impl HttpSettings {
    pub(crate) fn parse(mut section: Section<'_>, scope: Scope) -> Self {
        let resolve = |text: &str| text.to_socket_addrs().ok()?.next();
        let listen =
            section.take_parsed("listen", "must be an address and a port, such as \"127.0.0.1:9470\"", resolve);
        let [producer_token, operator_token] = ["producer_token", "operator_token"].map(|key| {
            if scope != Scope::Serving {
                section.ignore(key);
            }
            // A secret from a file often ends with a line break.
            section.take_parsed(key, "must be 16 or more ASCII characters, without spaces", |text| {
                let token = text.trim();
                (token.len() >= 16 && token.bytes().all(|byte| byte.is_ascii_graphic())).then(|| token.to_owned())
            })
        });
        if producer_token.is_some() && producer_token == operator_token {
            section.problem("operator_token", "must differ from the producer's, or every producer is an operator");
        }
        let max_body_bytes = section.take("max_body_bytes").unwrap_or(16 << 20);
        if !(1..=1 << 30).contains(&max_body_bytes) {
            section.problem("max_body_bytes", "must be between 1 and 1073741824");
        }
        let listen = listen.unwrap_or(SocketAddr::from(([127, 0, 0, 1], 9470)));
        Self { listen, producer_token, operator_token, max_body_bytes }
    }
}
