//! Finds the mistakes in a filter before it is used.

use std::sync::Arc;

use dropgate_records::Origin;
use dropgate_schemas::did_you_mean;

use super::letter_reader::LetterReader;
use super::sink_search::open_letters;
use super::{Filter, State};
use crate::context::RouteContext;
use crate::stages::{self, require_name};
use crate::{AdminError, RequestError};

/// A letter that a filter names by its id, but does not take.
#[derive(Debug)]
pub struct SkippedLetter {
    pub id: Origin,
    /// `None` if it has been purged.
    pub state: Option<State>,
}

pub(crate) fn check_names(context: &RouteContext, filter: &Filter) -> Result<(), AdminError> {
    let contracts = &context.project.contracts;
    for name in &filter.contracts {
        let by_name = Filter { contracts: vec![name.clone()], ..Filter::default() };
        if let Err(unknown) = contracts.require_known(&by_name.contracts)
            && !has_letter_of_either_kind(context, &by_name)?
        {
            return Err(RequestError::UnknownContract(unknown).into());
        }
    }
    let rules = || contracts.iter().flat_map(|contract| contract.stated_rules()).map(|(_, rule)| rule.name.as_str());
    for name in &filter.rules {
        let by_name = Filter { rules: vec![name.clone()], ..Filter::default() };
        if !rules().any(|rule| rule == name) && !has_letter_of_either_kind(context, &by_name)? {
            return Err(
                RequestError::UnknownRule { name: name.clone(), suggestion: did_you_mean(name, rules()) }.into()
            );
        }
    }
    for name in &filter.stages {
        if !has_letter(&context.for_stages(), &Filter { stages: vec![name.clone()], ..Filter::default() })? {
            require_name(&stages::list(&context.project, Some(&context.route))?, name)?;
        }
    }
    Ok(())
}

/// A gate's letter or a stage's, whichever kind `context` is for.
fn has_letter_of_either_kind(context: &RouteContext, filter: &Filter) -> Result<bool, AdminError> {
    Ok(has_letter(&RouteContext { is_for_stages: false, ..context.clone() }, filter)?
        || context.has_stage_letters()? && has_letter(&context.for_stages(), filter)?)
}

/// Letters outlive a contract, a rule or a stage that is renamed or removed.
fn has_letter(context: &RouteContext, filter: &Filter) -> Result<bool, AdminError> {
    let mut letters = LetterReader::with_ledger(context, filter, Arc::default())?.without_originals();
    Ok(letters.next()?.is_some())
}

pub(crate) fn check_filter(context: &RouteContext, filter: &Filter) -> Result<Vec<SkippedLetter>, AdminError> {
    check_names(context, filter)?;
    let mut skipped = Vec::new();
    if filter.ids.is_empty() {
        return Ok(skipped);
    }
    let by_id = Filter { ids: filter.ids.clone(), ..Filter::default() };
    // A filter that takes both states needs no search of the sink to tell them apart.
    let takes_both = filter.allows_state(State::Open) && filter.allows_state(State::Superseded);
    let letters =
        if takes_both { LetterReader::open_by_ledger(context, &by_id)? } else { open_letters(context, &by_id)? };
    let mut letters = letters.without_originals();
    while let Some(letter) = letters.next()? {
        let state = letter.state();
        if !filter.allows_state(state) {
            skipped.push(SkippedLetter { id: letter.id, state: Some(state) });
        }
    }
    letters.require_ids_known()?;
    skipped.extend(letters.unseen_ids.into_iter().map(|id| SkippedLetter { id, state: None }));
    Ok(skipped)
}
