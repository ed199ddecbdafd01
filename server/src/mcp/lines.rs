//! MCP's framing on standard input: one message a line, of bounded size.

use std::io::{self, BufRead, BufReader, Read};

use axum::body::Bytes;
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, GetExtensions, RequestId};
use serde::Deserialize;

use super::arguments::{self, SplitMessage};
use crate::error::ApiError;

pub(super) enum Line {
    Message(Box<ClientJsonRpcMessage>),
    /// A line to answer with this error. Without the request's id, its client would wait for ever.
    Invalid {
        error: ErrorData,
        id: Option<RequestId>,
    },
}

#[derive(Deserialize)]
struct Identified {
    id: Option<RequestId>,
}

/// The next line that is not blank, or `None` at the end of the input.
pub(super) fn read(input: &mut impl BufRead, max_bytes: usize) -> io::Result<Option<Line>> {
    while !input.fill_buf()?.is_empty() {
        let mut rest = RestOfLine { input: &mut *input, has_ended: false };
        let mut text = Vec::new();
        rest.by_ref().take(max_bytes as u64 + 1).read_to_end(&mut text)?;
        if text.len() > max_bytes {
            let identified = serde_json::from_reader::<_, Identified>(BufReader::new(text.chain(&mut rest)));
            io::copy(&mut rest, &mut io::sink())?;
            let cause = ApiError::BodyTooLarge { max_bytes, setting: "http.max_body_bytes" };
            let error = ErrorData::invalid_request(cause.to_string(), None);
            return Ok(Some(Line::Invalid { error, id: identified.ok().and_then(|found| found.id) }));
        }
        if !text.trim_ascii().is_empty() {
            return Ok(Some(parse(&text.into())));
        }
    }
    Ok(None)
}

fn parse(text: &Bytes) -> Line {
    let invalid = |cause: String| match serde_json::from_slice::<Identified>(text) {
        Ok(Identified { id }) => Line::Invalid { error: ErrorData::invalid_request(cause, None), id },
        Err(_) => Line::Invalid { error: ErrorData::parse_error("the line is no JSON-RPC message", None), id: None },
    };
    let SplitMessage { envelope, arguments } = match arguments::split(text) {
        Ok(split) => split,
        Err(cause) => return invalid(cause.to_string()),
    };
    let Ok(mut message) = serde_json::from_slice(&envelope) else {
        return invalid("the line is no MCP message".into());
    };
    if let (ClientJsonRpcMessage::Request(call), Some(arguments)) = (&mut message, arguments) {
        call.request.extensions_mut().insert(arguments);
    }
    Line::Message(Box::new(message))
}

/// A reader that ends at the next newline, which it consumes.
struct RestOfLine<R> {
    input: R,
    has_ended: bool,
}

impl<R: BufRead> Read for RestOfLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let available = self.input.fill_buf()?;
        let available = &available[..available.len().min(buffer.len())];
        let newline = available.iter().position(|byte| *byte == b'\n');
        let length = newline.unwrap_or(available.len());
        buffer[..length].copy_from_slice(&available[..length]);
        self.has_ended = newline.is_some();
        self.input.consume(length + usize::from(self.has_ended));
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_line_is_answered_under_its_id_and_the_next_is_read() {
        let ping = r#"{"jsonrpc": "2.0", "method": "ping", "id": 1}"#;
        let large = format!(r#"{{"params": "{}", "id": 7}}"#, "a".repeat(100_000));
        let text = format!("{large}\n \r\n{}\n{{\"id\": 8}}\n{ping}\r\n{ping}", "x".repeat(200));
        let mut input = BufReader::new(text.as_bytes());
        let lines = std::iter::from_fn(|| read(&mut input, 100).unwrap()).map(|line| match line {
            Line::Message(_) => "message".into(),
            Line::Invalid { id, .. } => format!("invalid {}", serde_json::json!(id)),
        });
        assert_eq!(Vec::from_iter(lines), ["invalid 7", "invalid null", "invalid 8", "message", "message"]);
    }
}
