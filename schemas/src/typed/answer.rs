//! Finding the one JSON value in a model's text.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;

use crate::{Code, Json, Limits, Violation};

const REASONING_TAGS: [&str; 3] = ["think", "thinking", "reasoning"];

/// The start of what is meant as JSON, even with its keys wrongly quoted. A brace in prose, as in `{name}`, is not.
static JSON_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\[\s*)?\{\s*(["'“}]|(?-u:\w)+\s*:)"#).expect("the pattern is valid"));

/// The JSON value that `text` is, or else the one that it holds.
pub(super) fn read_answer(text: &[u8]) -> Result<Json<'_>, Violation> {
    let text = str::from_utf8(text).map_err(|_| malformed("needs to be valid UTF-8"))?;
    let parse = |text| Json::parse(str::as_bytes(text), &Limits::default()).map_err(Violation::from);
    parse(text).or_else(|error| find_answer(text)?.map_or(Err(error), parse))
}

/// The part of `text` that holds its answer. `None` if nothing in it looks like JSON.
///
/// A value that is broken is given with all that follows it, and never one of the values inside it.
fn find_answer(text: &str) -> Result<Option<&str>, Violation> {
    let text =
        after_reasoning(text).ok_or_else(|| malformed("needs an answer after its reasoning, which has no end"))?;
    if let Some(block) = fenced(text) {
        return Ok(Some(block));
    }
    let Some(start) = JSON_START.find(text) else { return Ok(None) };
    let text = &text[start.start()..];
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if !matches!(values.next(), Some(Ok(_))) {
        return Ok(Some(text));
    }
    let (value, rest) = text.split_at(values.byte_offset());
    // What goes on like JSON means that the value has one closing brace too many.
    if JSON_START.is_match(rest)
        || rest.trim_start().strip_prefix(',').is_some_and(|rest| rest.trim_start().starts_with('"'))
    {
        return Err(malformed("needs one JSON value, and has more JSON after the first"));
    }
    Ok(Some(value))
}

fn malformed(message: &str) -> Violation {
    Violation::new(Code::Malformed, "", message)
}

/// `None` if the reasoning was cut off. It may hold drafts of the answer.
fn after_reasoning(text: &str) -> Option<&str> {
    for tag in REASONING_TAGS {
        let end = format!("</{tag}>");
        if text.trim_start().starts_with(&format!("<{tag}>")) {
            return text.split_once(&end).map(|(_, after)| after);
        }
        // Some servers put the opening tag in the prompt. No JSON string has a tag at the end of a line.
        let mut afters = text.rmatch_indices(&end).map(|(at, _)| &text[at + end.len()..]);
        if let Some(after) = afters.find(|after| after.starts_with(['\r', '\n'])) {
            return Some(after);
        }
    }
    Some(text)
}

/// The content of the only Markdown code block. Fences are found by line, since no line of JSON can start with one.
fn fenced(text: &str) -> Option<&str> {
    let mut fences = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        if line.trim_start().starts_with("```") {
            fences.push(start..end);
        }
        if fences.len() > 2 {
            return None;
        }
        start = end;
    }
    let [open, close] = &fences[..] else { return None };
    Some(&text[open.end..close.start])
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWER: &str = r#"{"text": "a } </think> {\"b\": 1}"}"#;

    #[test]
    fn the_answer_is_found_after_reasoning_and_amid_prose() {
        for text in [
            "<think>\nPerhaps {\"text\": \"draft\"}, or {\"text\n</think>\n\n@",
            "<think>\n```json\n{}\n```\n</think>\n```json\n@\n```",
            " <reasoning>short</reasoning>@",
            "Perhaps {\"text\": \"draft\"}.\n</think>\r\n@",
            "For {name}, see [1]: @. Anything else?",
            "Like {\"text\": \"this\"}:\n```\n@\n```",
        ] {
            let text = text.replace('@', ANSWER);
            assert_eq!(find_answer(&text).unwrap().map(str::trim), Some(ANSWER), "{text}");
        }
    }

    #[test]
    fn neither_a_draft_nor_a_part_of_a_value_is_taken_for_the_answer() {
        for text in ["<think>Perhaps {}", "Either @ or @", "So: @, \"more\": 1}"] {
            assert_eq!(find_answer(&text.replace('@', ANSWER)).unwrap_err().code, Code::Malformed, "{text}");
        }
        for broken in ["{\"inner\": @, \"cut", "[@, ", "{inner: @}", "{'inner': @}"] {
            let broken = broken.replace('@', ANSWER);
            assert_eq!(find_answer(&format!("So: {broken}")), Ok(Some(&*broken)));
        }
        assert_eq!(find_answer("I cannot help with {that}."), Ok(None));
    }
}
