//! Takes a tool's arguments out of a message before the SDK reads it.
//!
//! The SDK's tree would keep only the last of a repeated field, stop at 128 levels, and ignore `limits.max_items`.
//! So the judge gets the text as it was sent, as it does at the HTTP door.

use axum::body::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::ApiError;

const MAX_ENVELOPE_BYTES: usize = 256 << 10;

/// The JSON text of a call's arguments.
#[derive(Clone)]
pub(super) struct Arguments(pub Bytes);

pub(super) struct SplitMessage {
    /// The message, with `{}` for the arguments.
    pub envelope: Vec<u8>,
    pub arguments: Option<Arguments>,
}

#[derive(Deserialize)]
struct Call<'a> {
    method: String,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
}

/// Any message but a well-formed call stays whole, for the SDK to serve or to refuse.
pub(super) fn split(message: &Bytes) -> Result<SplitMessage, ApiError> {
    let call = serde_json::from_slice::<Call<'_>>(message).ok().filter(|call| call.method == "tools/call");
    let text = call.map(|call| call.params.arguments.get()).filter(|text| text.starts_with('{'));
    if message.len() - text.map_or(0, str::len) > MAX_ENVELOPE_BYTES {
        return Err(ApiError::EnvelopeTooLarge { max_bytes: MAX_ENVELOPE_BYTES });
    }
    let Some(text) = text else { return Ok(SplitMessage { envelope: message.to_vec(), arguments: None }) };
    let start = text.as_ptr().addr() - message.as_ptr().addr();
    let end = start + text.len();
    Ok(SplitMessage {
        envelope: [&message[..start], b"{}", &message[end..]].concat(),
        arguments: Some(Arguments(message.slice(start..end))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(arguments: &str) -> Bytes {
        format!(r#"{{"method": "tools/call", "params": {{"arguments": {arguments} , "name": "t"}}, "id": 1}}"#).into()
    }

    #[test]
    fn the_arguments_stay_exactly_as_they_were_sent() {
        let deep = format!("{{\"a\": {}{}}}", "[".repeat(200_000), "]".repeat(200_000));
        for text in [r#"{"a": 1, "a": 123456789012345678901234567890.10}"#, &deep] {
            let SplitMessage { envelope, arguments } = split(&call(text)).unwrap();
            assert_eq!(arguments.unwrap().0, text.as_bytes());
            assert_eq!(envelope, call("{}"));
        }
    }

    #[test]
    fn any_other_message_stays_whole_if_it_is_small() {
        for message in [call("[1]"), call("{"), call(r#"{}, "arguments": {}"#), r#"{"method": "ping"}"#.into()] {
            let SplitMessage { envelope, arguments } = split(&message).unwrap();
            assert!(arguments.is_none());
            assert_eq!(envelope, message);
        }
        assert!(split(&call(&format!("[{}0]", "0,".repeat(MAX_ENVELOPE_BYTES)))).is_err());
    }
}
