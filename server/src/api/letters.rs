//! Records go to the page as text, since JavaScript would round their long numbers.

use axum::http::StatusCode;
use dropgate_operator::Content;
use dropgate_operator::dlq::{Cursor, DeadLetter, Filter, mark_lines};
use serde_json::{Value, json};

use super::{Answer, Query};
use crate::error::ApiError;
use crate::state::AppState;

const PAGE: usize = 50;

pub(super) fn page(state: &AppState, query: &Query) -> Answer {
    let (admin, filter) = (query.admin(state)?, query.filter()?);
    if admin.route.observes {
        return Ok(json!({"letters": [], "next": null, "times": {}, "ends": []}));
    }
    let page = state.index(&admin).page(&admin, &filter, query.cursor()?, PAGE)?;
    let places =
        |cursor: Cursor| Vec::from_iter(cursor.iter().map(|(partition, offset)| format!("{partition}:{offset}")));
    Ok(json!({
        "letters": Value::from_iter(page.letters.into_iter().map(|letter| split(letter).0)),
        "next": page.next.map(places),
        // With these two, a later request means the same letters, although a time such as `2h` has moved on.
        "times": {"since": filter.since, "until": filter.until},
        "ends": places(page.ends),
    }))
}

pub(super) fn one(state: &AppState, query: &Query) -> Answer {
    let (admin, filter) = (query.admin(state)?, Filter { states: Vec::new(), ..query.filter()? });
    if filter.ids.len() != 1 {
        return Err(ApiError::bad_request("name one letter by its id"));
    }
    let letter = admin
        .letters(&filter)?
        .next_letter()?
        .ok_or(ApiError(StatusCode::NOT_FOUND, "this letter has been purged".into()))?;
    let violations = letter.refusal.as_ref().map(|refusal| refusal.violations.clone()).unwrap_or_default();
    let (mut shown, content) = split(letter);
    match content {
        Content::Undecoded(why) => shown["undecoded"] = why.into(),
        Content::Record(text) => match serde_json::from_str(text.get()) {
            Ok(record) => shown["lines"] = json!(mark_lines(&record, &violations)),
            // It is nested too deeply to be laid out.
            Err(_) => shown["lines"] = json!([{"text": text.get(), "violations": violations}]),
        },
    }
    Ok(shown)
}

/// All but the record, and the record.
fn split(mut letter: DeadLetter) -> (Value, Content) {
    let content = std::mem::replace(&mut letter.content, Content::Undecoded(String::new()));
    let mut shown = json!(letter);
    shown.as_object_mut().map(|fields| fields.remove("undecoded"));
    (shown, content)
}
