//! Pages of dead letters, and single ones. Records go to the page as text, since JavaScript would round long numbers.

use dropgate_operator::Content;
use dropgate_operator::dlq::{Cursor, DeadLetter, Filter, mark_lines};
use serde_json::{Value, json};

use super::query::Query;
use crate::error::ApiError;
use crate::state::AppState;

const LETTERS_PER_PAGE: usize = 50;

pub(super) fn page(state: &AppState, query: &Query) -> Result<Value, ApiError> {
    let admin = query.admin(state)?;
    let filter = query.filter()?;
    if admin.route().observes {
        return Ok(json!({"letters": [], "next": null, "times": {}, "ends": []}));
    }
    state.request_recount(&admin.route().name);
    let page = admin.page(state.index(&admin.route().name), &filter, query.cursor()?, LETTERS_PER_PAGE)?;
    let positions =
        |cursor: Cursor| Vec::from_iter(cursor.iter().map(|(partition, offset)| format!("{partition}:{offset}")));
    Ok(json!({
        "letters": Value::from_iter(page.letters.into_iter().map(without_content)),
        "next": page.next.map(positions),
        // With these two, a later request means the same letters, although a time such as `2h` has moved on.
        "times": {"since": filter.since, "until": filter.until},
        "ends": positions(page.ends),
    }))
}

pub(super) fn one(state: &AppState, query: &Query) -> Result<Value, ApiError> {
    let admin = query.admin(state)?;
    let filter = Filter { states: Vec::new(), ..query.filter()? };
    if filter.ids.len() != 1 {
        return Err(ApiError::NeedsOneId);
    }
    let letter = admin.named_letters(state.index(&admin.route().name), &filter)?.pop().ok_or(ApiError::LetterPurged)?;
    let violations = letter.refusal.as_ref().map_or(&[][..], |refusal| &refusal.violations);
    let (field, content) = match &letter.content {
        Content::Undecoded(why) => ("undecoded", json!(why)),
        Content::Record(text) if let Ok(record) = serde_json::from_str(text.get()) => {
            ("lines", json!(mark_lines(&record, violations)))
        }
        // It is nested too deeply to be laid out.
        Content::Record(text) => ("lines", json!([{"text": text.get(), "violations": violations}])),
    };
    let mut answer = without_content(letter);
    answer[field] = content;
    Ok(answer)
}

fn without_content(letter: DeadLetter) -> Value {
    // The record is replaced first, since it may be large, or nested too deeply for a `Value`.
    let mut fields = json!(DeadLetter { content: Content::Undecoded(String::new()), ..letter });
    if let Value::Object(fields) = &mut fields {
        fields.remove("undecoded");
    }
    fields
}
