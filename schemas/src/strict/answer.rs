//! From the strict form to the JSON form. Whatever is neither stays as it is, for the judge to refuse.

use std::borrow::Cow;

use super::{KEY, VALUE};
use crate::avro::plan::{Node, NodeId, Plan, ROOT, Record};
use crate::json::{has_tag_of, needs_wrapper};
use crate::path::{Step, pointer};
use crate::{Code, Contract, Json, Limits, Violation};

type Entry<'j> = (Cow<'j, str>, Json<'j>);

/// The JSON form of an answer to a contract's strict schema. It has not been judged yet.
pub fn to_json_form<'j>(contract: &Contract, answer: Json<'j>) -> Result<Json<'j>, Violation> {
    Reader { plan: &contract.schema.plan, path: Vec::new() }.value(ROOT, answer)
}

/// A [`Step`] that does not borrow from the answer, which is taken apart as it is read.
enum OwnedStep<'p> {
    Other(Step<'p>),
    Key(String),
}

struct Reader<'p> {
    plan: &'p Plan,
    path: Vec<OwnedStep<'p>>,
}

impl<'p> Reader<'p> {
    fn value<'j>(&mut self, id: NodeId, json: Json<'j>) -> Result<Json<'j>, Violation> {
        if self.path.len() > Limits::CEILING.max_depth {
            return Ok(json);
        }
        Ok(match (self.plan.node(id), json) {
            (Node::Union(branches), json) => self.union(branches, json)?,
            (Node::Record(record), Json::Object(entries)) => self.record(record, entries)?,
            (Node::Record(record), Json::String(text)) if !self.path.is_empty() => match self.parse(&text)? {
                Json::Object(entries) => self.record(record, entries)?,
                other => other,
            },
            (Node::Json, Json::String(text)) => self.parse(&text)?,
            (Node::Array(item), Json::Array(items)) => {
                let read = |(index, json)| self.inside(OwnedStep::Other(Step::Index(index)), *item, json);
                Json::Array(items.into_iter().enumerate().map(read).collect::<Result<_, _>>()?)
            }
            (Node::Map(value), Json::Array(items)) => {
                let entries = items.into_iter().map(entry).collect::<Option<_>>().ok_or_else(|| {
                    self.violation(Code::InvalidValue, "needs each item to have a string `key`, a `value` and no more")
                })?;
                self.map(*value, entries)?
            }
            (Node::Map(value), Json::Object(entries)) => self.map(*value, entries)?,
            (_, json) => json,
        })
    }

    fn inside<'j>(&mut self, step: OwnedStep<'p>, id: NodeId, json: Json<'j>) -> Result<Json<'j>, Violation> {
        self.path.push(step);
        let read = self.value(id, json);
        self.path.pop();
        read
    }

    fn record<'j>(&mut self, record: &'p Record, entries: Vec<Entry<'j>>) -> Result<Json<'j>, Violation> {
        let read = |(name, json): Entry<'j>| match record.position(&name).map(|position| &record.fields[position]) {
            Some(field) => Ok((name, self.inside(OwnedStep::Other(field.step()), field.node, json)?)),
            None => Ok((name, json)),
        };
        entries.into_iter().map(read).collect::<Result<_, _>>().map(Json::Object)
    }

    fn map<'j>(&mut self, value: NodeId, entries: Vec<Entry<'j>>) -> Result<Json<'j>, Violation> {
        let read = |(key, json): Entry<'j>| {
            let json = self.inside(OwnedStep::Key(key.to_string()), value, json)?;
            Ok((key, json))
        };
        entries.into_iter().map(read).collect::<Result<_, _>>().map(Json::Object)
    }

    fn union<'j>(&mut self, branches: &[NodeId], json: Json<'j>) -> Result<Json<'j>, Violation> {
        let plan = self.plan;
        let has_rivals = plan.not_null(branches).count() > 1;
        let named = |name: &str| plan.not_null(branches).find(|branch| plan.node(*branch).branch_name() == name);
        let (branch, json) = match json {
            Json::Null => return Ok(Json::Null),
            Json::Object(mut entries)
                if has_rivals
                    && let [(name, _)] = &entries[..]
                    && let Some(branch) = named(name) =>
            {
                let (_, inner) = entries.remove(0);
                (branch, inner)
            }
            json => match plain_branch(plan, branches, &json) {
                Some(branch) => (branch, json),
                None => return Ok(json),
            },
        };
        let value = self.value(branch, json)?;
        if !needs_wrapper(plan, branches, branch) {
            return Ok(value);
        }
        Ok(Json::Object(vec![(plan.node(branch).branch_name().to_owned().into(), value)]))
    }

    fn parse(&self, text: &str) -> Result<Json<'static>, Violation> {
        Json::parse(text.as_bytes(), &Limits::default()).map(owned).map_err(|error| {
            let Violation { code, message, .. } = error.into();
            self.violation(code, &format!("holds JSON text, which {message}"))
        })
    }

    fn violation(&self, code: Code, message: &str) -> Violation {
        let steps = self.path.iter().map(|step| match step {
            OwnedStep::Other(step) => *step,
            OwnedStep::Key(key) => Step::Key(key),
        });
        Violation::new(code, pointer(steps), message)
    }
}

/// The branch of a value that has no wrapper. `None` if it is left to the judge, as a scalar among several is.
fn plain_branch(plan: &Plan, branches: &[NodeId], json: &Json<'_>) -> Option<NodeId> {
    let mut not_null = plan.not_null(branches);
    if not_null.clone().count() == 1 {
        return not_null.next();
    }
    not_null.find(|&branch| match (plan.node(branch), json) {
        (Node::Array(_), Json::Array(_)) => true,
        (Node::Record(_), Json::Object(_)) if !needs_wrapper(plan, branches, branch) => {
            plan.tag(branch).is_none() || has_tag_of(plan, branch, json)
        }
        _ => false,
    })
}

fn entry(item: Json<'_>) -> Option<Entry<'_>> {
    let Json::Object(mut parts) = item else { return None };
    parts.sort_by(|(one, _), (other, _)| one.cmp(other));
    match <[Entry<'_>; 2]>::try_from(parts).ok()? {
        [(first, Json::String(key)), (second, value)] if first == KEY && second == VALUE => Some((key, value)),
        _ => None,
    }
}

fn owned(json: Json<'_>) -> Json<'static> {
    match json {
        Json::Null => Json::Null,
        Json::Bool(value) => Json::Bool(value),
        Json::Int(value) => Json::Int(value),
        Json::Unsigned(value) => Json::Unsigned(value),
        Json::Float(value) => Json::Float(value),
        Json::String(text) => Json::String(text.into_owned().into()),
        Json::Array(items) => Json::Array(items.into_iter().map(owned).collect()),
        Json::Object(entries) => {
            Json::Object(entries.into_iter().map(|(key, value)| (key.into_owned().into(), owned(value))).collect())
        }
        Json::Misfit => Json::Misfit,
    }
}
