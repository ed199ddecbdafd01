//! Pages of dead letters, and single ones. Records go to the page as text, since JavaScript would round long numbers.

use dropgate_operator::dlq::{DeadLetter, Difference, Filter, MergedPage, mark_lines};
use dropgate_operator::{Content, RouteAdmin};
use dropgate_schemas::Violation;
use serde_json::{Value, json};

use super::request::Request;
use crate::error::ApiError;

const LETTERS_PER_PAGE: usize = 50;

pub(super) fn page(request: &Request) -> Result<Value, ApiError> {
    let admin = request.admin()?;
    let filter = request.query.filter()?;
    let mut page = MergedPage::default();
    if !admin.route().observes {
        let surveys = &request.state.surveys;
        surveys.request_count(admin.route());
        page = admin.merged_page(
            surveys.index(&admin.route().name),
            &filter,
            request.query.cursor()?,
            LETTERS_PER_PAGE,
        )?;
    }
    Ok(json!({
        "letters": Value::from_iter(page.letters.into_iter().map(without_content)),
        "next": page.next,
        // With these two, a later request means the same letters, although a time such as `2h` has moved on.
        "times": {"since": filter.since, "until": filter.until},
        "ends": page.ends,
    }))
}

/// The client and the filter for the one letter that the query names.
fn named(request: &Request) -> Result<(RouteAdmin, Filter), ApiError> {
    let filter = Filter { states: Vec::new(), ..request.query.filter()? };
    if filter.ids.len() != 1 {
        return Err(ApiError::NeedsOneId);
    }
    Ok(request.admin()?.for_reading(&filter)?.swap_remove(0))
}

pub(super) fn one(request: &Request) -> Result<Value, ApiError> {
    let (admin, filter) = named(request)?;
    let index = request.state.surveys.index(&admin.route().name);
    let letter = admin.named_letters(index, &filter)?.pop().ok_or(ApiError::LetterPurged)?;
    let violations = letter.refusal.as_ref().map_or(&[][..], |refusal| &refusal.violations);
    let contract = letter.refusal.as_ref().and_then(|refusal| {
        admin.project().version_on(&admin.route().name, refusal.contract.as_ref()?, refusal.version?)
    });
    let checks =
        json!(Vec::from_iter(violations.iter().map(|violation| Some(&contract?.rule_of(violation)?.rule.check))));
    let (lines, undecoded) = match &letter.content {
        Content::Record(json) => (Some(lines_of(json.get(), violations)), None),
        // A producer may have sent plain JSON, or other text.
        Content::Undecoded(why) => (revealed_text(&letter).map(|text| lines_of(&text, &[])), Some(why.clone())),
    };
    let mut answer = without_content(letter);
    answer["checks"] = checks;
    answer["lines"] = json!(lines);
    answer["undecoded"] = json!(undecoded);
    Ok(answer)
}

fn lines_of(text: &str, violations: &[Violation]) -> Value {
    match serde_json::from_str(text) {
        Ok(record) => json!(mark_lines(&record, violations)),
        // It is no JSON, or is nested too deeply to be laid out.
        Err(_) => json!([{"text": text, "violations": violations}]),
    }
}

/// The revealed value, if it is printable UTF-8.
fn revealed_text(letter: &DeadLetter) -> Option<String> {
    let text = String::from_utf8(hex::decode(letter.hex.as_ref()?).ok()?).ok()?;
    let is_printable = !text.is_empty() && text.chars().all(|letter| !letter.is_control() || letter.is_whitespace());
    is_printable.then_some(text)
}

pub(super) fn fix(request: &Request) -> Result<Value, ApiError> {
    let (admin, filter) = named(request)?;
    Ok(json!({"diff": admin.applied_fix(&filter)?.as_deref().map(with_values_as_text)}))
}

pub(super) fn with_values_as_text(differences: &[Difference]) -> Value {
    let text = |value: &Option<Value>| value.as_ref().map(Value::to_string);
    let describe = |Difference { path, before, after }: &Difference| json!({"path": path, "before": text(before), "after": text(after)});
    differences.iter().map(describe).collect()
}

fn without_content(letter: DeadLetter) -> Value {
    // The record is replaced first, since it may be large, or nested too deeply for a `Value`.
    let mut fields = json!(DeadLetter { content: Content::Undecoded(String::new()), ..letter });
    if let Value::Object(fields) = &mut fields {
        fields.remove("undecoded");
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_number_reaches_the_page_as_text() {
        let diff = [Difference { path: "/id".into(), before: None, after: Some(i64::MAX.into()) }];
        assert_eq!(
            with_values_as_text(&diff),
            json!([{"path": "/id", "before": null, "after": "9223372036854775807"}])
        );
    }
}
