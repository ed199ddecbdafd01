//! The type check of a rule, which the `cel` crate does not have.
//!
//! It finds at load time what would otherwise be an error, or false, for every record.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op};
use cel::common::types::Kind;

use super::environment::{ENV, evaluate_constant, string_literal};
use super::types::{BOOL, STRING, Type, is_number};
use crate::avro::plan::{Node, NodeId, Plan};
use crate::did_you_mean;
use crate::suggest::listed;

/// The limit on nesting, since every pass over a rule recurses.
const MAX_DEPTH: usize = 64;

/// The suggestions for a misspelt function, since the crate cannot list its own.
const COMMON_FUNCTIONS: [&str; 16] = [
    "size",
    "matches",
    "startsWith",
    "endsWith",
    "contains",
    "duration",
    "timestamp",
    "string",
    "int",
    "double",
    "has",
    "all",
    "exists",
    "exists_one",
    "filter",
    "trim",
];

pub(super) fn check(ast: &IdedExpr, plan: &Plan, this: NodeId, stamp: Option<NodeId>) -> Result<(), String> {
    let mut variables = vec![
        Variable { name: "this", of_type: Type::Record(this) },
        Variable { name: "record", of_type: Type::KafkaRecord },
    ];
    if let Some(stamp) = stamp {
        variables.push(Variable { name: "stamp", of_type: Type::Record(stamp) });
    }
    let found = Checker { plan, variables, depth: 0 }.type_of(ast)?;
    if found.may_be(Kind::Boolean) { Ok(()) } else { Err(format!("must give true or false, but gives {found}")) }
}

struct Variable<'a> {
    name: &'a str,
    of_type: Type,
}

struct Checker<'a> {
    plan: &'a Plan,
    /// The variables in scope, innermost last. The first is `this`.
    variables: Vec<Variable<'a>>,
    depth: usize,
}

impl<'a> Checker<'a> {
    fn type_of(&mut self, ast: &'a IdedExpr) -> Result<Type, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} deep; split it"));
        }
        let found = match &ast.expr {
            Expr::Literal(literal) => Type::Plain(literal.to_val().get_type().kind()),
            // The name of a type, such as `int` or `google.protobuf.Timestamp`.
            _ if self.free_name(ast).is_some() && evaluate_constant(ast).is_ok() => Type::Dyn,
            Expr::Ident(name) => self.variable(name).cloned().ok_or_else(|| self.unknown_variable(name))?,
            Expr::Select(select) => {
                let from = self.type_of(&select.operand)?;
                let field = self.field(&from, &select.field)?;
                if select.test { BOOL } else { field }
            }
            Expr::Call(call) => self.call(ast, call)?,
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
            Expr::List(list) => Type::List(Type::one_of(self.types_of(&list.elements)?).into()),
            Expr::Map(map) => {
                let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some(entry),
                    _ => None,
                });
                let keys = self.types_of(entries.clone().map(|entry| &entry.key))?;
                let values = self.types_of(entries.map(|entry| &entry.value))?;
                Type::map(Type::one_of(keys), Type::one_of(values))
            }
            Expr::Struct(_) | Expr::Unspecified => return Err("builds a Protobuf message, and Avro has none".into()),
        };
        self.depth -= 1;
        Ok(found)
    }

    fn types_of(&mut self, asts: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Type>, String> {
        asts.into_iter().map(|ast| self.type_of(ast)).collect()
    }

    fn variable(&self, name: &str) -> Option<&Type> {
        self.variables.iter().rfind(|variable| variable.name == name).map(|variable| &variable.of_type)
    }

    /// A dotted name that does not start with a variable.
    fn free_name(&self, mut ast: &IdedExpr) -> Option<String> {
        let mut name = String::new();
        while let Expr::Select(select) = &ast.expr {
            name = format!(".{}{name}", select.field);
            ast = &select.operand;
        }
        match &ast.expr {
            Expr::Ident(root) if self.variable(root).is_none() => Some(format!("{root}{name}")),
            _ => None,
        }
    }

    fn unknown_variable(&self, name: &str) -> String {
        if self.field(&self.variables[0].of_type, name).is_ok() {
            return format!("`{name}` is not known; did you mean `this.{name}`?");
        }
        let names = self.variables.iter().map(|variable| variable.name).filter(|name| !name.starts_with(['@', '#']));
        let suggestion = did_you_mean(name, names.clone());
        if suggestion.is_empty() {
            format!("`{name}` is not known; a rule here can use {}", listed(names))
        } else {
            format!("`{name}` is not known{suggestion}")
        }
    }

    fn field(&self, from: &Type, name: &str) -> Result<Type, String> {
        let found = from.map_alternatives(|one| match one {
            Type::Record(node) => {
                let record = self.plan.record(*node)?;
                Some(Type::of(self.plan, record.fields[record.position(name)?].node))
            }
            Type::KafkaRecord => (name == "timestamp").then_some(Type::Plain(Kind::Timestamp)),
            Type::Map { value, .. } => Some((**value).clone()),
            _ => None,
        });
        found.ok_or_else(|| self.unknown_field(from, name))
    }

    fn unknown_field(&self, from: &Type, name: &str) -> String {
        let mut names = Vec::new();
        for one in from.alternatives() {
            match one {
                Type::Record(node) if let Some(record) = self.plan.record(*node) => names.extend(record.field_names()),
                Type::KafkaRecord => names.push("timestamp"),
                _ => {}
            }
        }
        let suggestion = did_you_mean(name, names.iter().copied());
        if names.is_empty() {
            format!("a value of type {from} has no field `{name}`")
        } else if suggestion.is_empty() {
            format!("there is no field `{name}`; there are: {}", listed(names))
        } else {
            format!("there is no field `{name}`{suggestion}")
        }
    }

    fn comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Result<Type, String> {
        let range = self.type_of(&comprehension.iter_range)?;
        let item = items(&range).ok_or_else(|| format!("a loop needs a list or a map, not {range}"))?;
        let start = self.type_of(&comprehension.accu_init)?;
        let outer = self.variables.len();
        self.variables.push(Variable { name: &comprehension.accu_var, of_type: start.clone() });
        if let Some(second) = &comprehension.iter_var2 {
            let (key, value) = keys_and_values(&range);
            self.variables.push(Variable { name: &comprehension.iter_var, of_type: key });
            self.variables.push(Variable { name: second, of_type: value });
        } else {
            self.variables.push(Variable { name: &comprehension.iter_var, of_type: item });
        }
        let step = self.type_of(&comprehension.loop_step)?;
        self.variables.truncate(outer);
        // `map` and `filter` start from an empty list. Merge it with the step's list, or the items' type would be unknown.
        let lists: Option<Vec<Type>> = [&start, &step]
            .iter()
            .flat_map(|one| one.alternatives())
            .map(|one| if let Type::List(item) = one { Some((**item).clone()) } else { None })
            .collect();
        let accumulated = lists.map_or(step, |items| Type::List(Type::one_of(items).into()));
        self.variables.push(Variable { name: &comprehension.accu_var, of_type: accumulated });
        let result = self.type_of(&comprehension.result);
        self.variables.pop();
        result
    }

    fn call(&mut self, ast: &IdedExpr, call: &'a CallExpr) -> Result<Type, String> {
        let namespaced = call
            .target
            .as_deref()
            .and_then(|target| self.free_name(target))
            .map(|space| format!("{space}.{}", call.func_name));
        let namespaced = namespaced.filter(|name| name.contains('@') || ENV.function(name).is_some());
        let target = call.target.as_deref().filter(|_| namespaced.is_none());
        let operands: Vec<&IdedExpr> = target.into_iter().chain(&call.args).collect();
        let types = self.types_of(operands.iter().copied())?;
        let name = namespaced.as_deref().unwrap_or(&call.func_name);
        self.check_literals(ast, name, &operands, &types)?;
        let found = match (name, &types[..]) {
            (op::INDEX | op::OPT_INDEX | op::OPT_SELECT, [from, index]) => {
                let found = match string_literal(operands[1]) {
                    Some(field) => Some(self.field(from, field)?),
                    None => from.map_alternatives(|one| match one {
                        Type::List(item) if index.may_equal(&Type::Plain(Kind::Int)) => Some((**item).clone()),
                        Type::Map { key, value } if index.may_equal(key) => Some((**value).clone()),
                        Type::Record(_) | Type::KafkaRecord => Some(Type::Dyn),
                        _ => None,
                    }),
                };
                found.map(|found| if name == op::INDEX { found } else { Type::Dyn })
            }
            (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT, _) => {
                types.iter().all(|one| one.may_be(Kind::Boolean)).then_some(BOOL)
            }
            (op::CONDITIONAL, [condition, branches @ ..]) => {
                condition.may_be(Kind::Boolean).then(|| Type::one_of(branches.to_vec()))
            }
            (op::EQUALS | op::NOT_EQUALS, [left, right]) => left.may_equal(right).then_some(BOOL),
            (op::IN, [wanted, among]) => items(among).filter(|item| item.may_equal(wanted)).map(|_| BOOL),
            (op::NEGATE, [operand]) => operand.map_alternatives(|one| {
                matches!(one.kind(), Kind::Int | Kind::Double | Kind::Duration).then(|| one.clone())
            }),
            (_, [left, right]) if name.starts_with('_') => {
                left.map_alternatives(|left| right.map_alternatives(|right| operator(name, left, right)))
            }
            _ if name.contains('@') => Some(Type::Dyn),
            _ => function(name, target.is_some(), &types)?,
        };
        found.ok_or_else(|| {
            let operands = types.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
            format!("`{}` does not apply to {operands}", name.trim_matches(['_', '@']))
        })
    }

    /// Refuses a pattern, a time or a symbol that can never work.
    fn check_literals(&self, ast: &IdedExpr, name: &str, operands: &[&IdedExpr], types: &[Type]) -> Result<(), String> {
        match (name, operands) {
            ("matches", [_, pattern]) => match string_literal(pattern).map(super::re2::compile) {
                Some(Err(cause)) => Err(format!("the pattern is not valid: {cause}")),
                _ => Ok(()),
            },
            ("duration" | "timestamp", [operand]) => match string_literal(operand) {
                Some(text) if evaluate_constant(ast).is_err() => {
                    let example = if name == "duration" { "1h30m" } else { "2026-01-31T12:00:00Z" };
                    Err(format!("'{text}' is not a {name}; write it like '{example}'"))
                }
                _ => Ok(()),
            },
            (op::EQUALS | op::NOT_EQUALS, [left, right]) => {
                self.check_symbol(&types[0], right).and(self.check_symbol(&types[1], left))
            }
            (op::IN, [_, IdedExpr { expr: Expr::List(list), .. }]) => {
                list.elements.iter().try_for_each(|element| self.check_symbol(&types[0], element))
            }
            _ => Ok(()),
        }
    }

    fn check_symbol(&self, compared: &Type, literal: &IdedExpr) -> Result<(), String> {
        let Expr::Literal(LiteralValue::String(text)) = &literal.expr else { return Ok(()) };
        let mut symbols = Vec::new();
        for one in compared.alternatives() {
            match one {
                Type::Symbol(node) if let Node::Enum(found) = self.plan.node(*node) => {
                    symbols.extend(found.labels.iter().map(String::as_str));
                }
                _ if one.may_be(Kind::String) => return Ok(()),
                _ => {}
            }
        }
        if symbols.is_empty() || symbols.contains(&text.inner()) {
            return Ok(());
        }
        let suggestion = did_you_mean(text.inner(), symbols.iter().copied());
        Err(format!("'{}' is none of the enum's symbols ({}){suggestion}", text.inner(), listed(symbols)))
    }
}

/// The type of the values that a loop over `range` visits, and that `in` searches.
fn items(range: &Type) -> Option<Type> {
    range.map_alternatives(|one| match one {
        Type::List(item) => Some((**item).clone()),
        Type::Map { key, .. } => Some((**key).clone()),
        Type::Record(_) | Type::KafkaRecord => Some(STRING),
        _ => None,
    })
}

/// The types of the two variables of a loop over `range`: an index or a key, and its value.
fn keys_and_values(range: &Type) -> (Type, Type) {
    let keys = range.map_alternatives(|one| match one {
        Type::List(_) => Some(Type::Plain(Kind::Int)),
        _ => items(one),
    });
    let values = range.map_alternatives(|one| match one {
        Type::List(value) | Type::Map { value, .. } => Some((**value).clone()),
        _ => items(one).map(|_| Type::Dyn),
    });
    (keys.unwrap_or(Type::Dyn), values.unwrap_or(Type::Dyn))
}

/// The result type of an ordering or arithmetic operator, or `None` if it does not apply.
fn operator(name: &str, left: &Type, right: &Type) -> Option<Type> {
    use Kind::{Boolean, Bytes, Double, Duration, Int, String, Timestamp, UInt};
    let kind = left.kind();
    let same = kind == right.kind();
    Some(Type::Plain(match (name, kind, right.kind()) {
        (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, _, other) => {
            let ordered = is_number(kind) && is_number(other)
                || same && matches!(kind, String | Bytes | Boolean | Timestamp | Duration);
            ordered.then_some(Boolean)?
        }
        (op::ADD, Kind::List, Kind::List) => {
            return Some(Type::List(Type::one_of([items(left)?, items(right)?]).into()));
        }
        (op::ADD | op::SUBSTRACT, Timestamp, Duration) | (op::ADD, Duration, Timestamp) => Timestamp,
        (op::SUBSTRACT, Timestamp, Timestamp) | (op::ADD | op::SUBSTRACT, Duration, Duration) => Duration,
        (op::ADD, String | Bytes, _) | (_, Int | UInt, _) if same => kind,
        (_, Double, Double) if name != op::MODULO => Double,
        _ => return None,
    }))
}

/// The result type of the overloads that the arguments may fit, by the crate's own declarations. `None` if none fits.
fn function(name: &str, is_member: bool, arguments: &[Type]) -> Result<Option<Type>, String> {
    let declared = ENV
        .function(name)
        .ok_or_else(|| format!("there is no function `{name}`{}", did_you_mean(name, COMMON_FUNCTIONS)))?;
    let fitting = declared.overloads().filter(|overload| {
        overload.is_member_function() == is_member
            && overload.arg_types().len() == arguments.len()
            && overload.arg_types().zip(arguments).all(|(wanted, given)| given.may_be(wanted.kind()))
    });
    let results: Vec<Type> = fitting.map(|overload| Type::declared(overload.result_type().kind())).collect();
    Ok((!results.is_empty()).then(|| Type::one_of(results)))
}
