//! Prepares a rule for the interpreter, by calling helpers where the standard behaviour will not do.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use regex::Regex;

use super::interpreter::{ENV, string_literal};

/// `has()`, false for null.
pub(super) const HAS: &str = "@has";
/// `matches()` with a compiled pattern.
pub(super) const MATCHES: &str = "@matches";
/// The right side of `in`, whose items cost steps.
pub(super) const SEARCHED: &str = "@searched";
/// An operand of a function, whose text costs steps.
pub(super) const SCANNED: &str = "@scanned";
/// The range of a loop. A map's keys come sorted, so that a verdict never depends on hash order.
pub(super) const ORDERED: &str = "@ordered";

/// By variable: the fields that a rule selects from it, or `None` if it uses the whole.
pub(super) type Reads = HashMap<String, Option<HashSet<String>>>;

#[derive(Debug, Default)]
pub(super) struct Rewritten {
    pub ast: IdedExpr,
    pub reads: Reads,
    /// By the variable that stands for each.
    pub patterns: Vec<(String, Arc<Regex>)>,
}

pub(super) fn rewrite(mut ast: IdedExpr) -> Rewritten {
    let mut rewritten = Rewritten::default();
    rewritten.visit(&mut ast);
    Rewritten { ast, ..rewritten }
}

fn call(name: &str, args: Vec<IdedExpr>) -> Expr {
    Expr::Call(CallExpr { func_name: name.into(), target: None, args })
}

fn wrap(name: &str, ast: &mut IdedExpr) {
    ast.expr = call(name, vec![mem::take(ast)]);
}

/// Functions and `+` may take time by the length of a text.
fn charge_for_text(invocation: &mut CallExpr) {
    let name = &invocation.func_name;
    if name == MATCHES
        || name == operators::ADD && invocation.args.iter().all(|operand| !is_accumulator(operand))
        || name.starts_with(char::is_alphabetic)
    {
        // As in `math.ceil(x)`.
        let is_namespace = |ast: &IdedExpr| matches!(&ast.expr, Expr::Ident(space) if ENV.function(&format!("{space}.{name}")).is_some());
        let target = invocation.target.as_deref_mut().filter(|target| !is_namespace(target));
        target.into_iter().chain(&mut invocation.args).for_each(|operand| wrap(SCANNED, operand));
    }
}

/// The interpreter appends to it in place, but only if it recognises the step.
fn is_accumulator(ast: &IdedExpr) -> bool {
    matches!(&ast.expr, Expr::Ident(name) if name.starts_with('@'))
}

impl Rewritten {
    fn visit(&mut self, ast: &mut IdedExpr) {
        match &mut ast.expr {
            Expr::Ident(name) => {
                self.reads.insert(name.clone(), None);
            }
            Expr::Select(select) => {
                if let Expr::Ident(name) = &select.operand.expr {
                    let fields = self.reads.entry(name.clone()).or_insert(Some(HashSet::new()));
                    fields.iter_mut().for_each(|fields| fields.extend([select.field.clone()]));
                } else {
                    self.visit(&mut select.operand);
                }
                if select.test {
                    let field =
                        IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::String(select.field.clone().into())) };
                    ast.expr = call(HAS, vec![mem::take(&mut select.operand), field]);
                }
            }
            Expr::Call(invocation) => {
                invocation
                    .target
                    .as_deref_mut()
                    .into_iter()
                    .chain(&mut invocation.args)
                    .for_each(|operand| self.visit(operand));
                self.replace_call(invocation);
                charge_for_text(invocation);
            }
            Expr::Comprehension(parts) => {
                for part in [
                    &mut parts.iter_range,
                    &mut parts.accu_init,
                    &mut parts.loop_cond,
                    &mut parts.loop_step,
                    &mut parts.result,
                ] {
                    self.visit(part);
                }
                wrap(ORDERED, &mut parts.iter_range);
            }
            Expr::List(list) => list.elements.iter_mut().for_each(|element| self.visit(element)),
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit(&mut entry.key);
                        self.visit(&mut entry.value);
                    }
                }
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
    }

    fn replace_call(&mut self, invocation: &mut CallExpr) {
        let Some(last) = invocation.args.last_mut() else { return };
        if invocation.func_name == operators::IN && !matches!(last.expr, Expr::List(_)) {
            wrap(SEARCHED, last);
        } else if invocation.func_name == "matches"
            && let Some(Ok(pattern)) = string_literal(last).map(Regex::new)
        {
            let name = format!("@pattern{}", self.patterns.len());
            last.expr = Expr::Ident(name.clone());
            self.patterns.push((name, Arc::new(pattern)));
            invocation.args.splice(0..0, invocation.target.take().map(|text| *text));
            invocation.func_name = MATCHES.into();
        }
    }
}
