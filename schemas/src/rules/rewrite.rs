//! Prepares a rule for the interpreter, by calling helpers where the standard behaviour will not do.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use regex::Regex;

use super::environment::{ENV, string_literal};
use super::helpers::{DISTINCT, HAS, MATCHES, ORDERED, PAIRED, SCANNED, SEARCHED, SIZED};
use super::re2;

/// By variable: the fields that a rule selects from it, or `None` if it uses the whole.
pub(super) type Reads = HashMap<String, Option<HashSet<String>>>;

#[derive(Debug, Default)]
pub(super) struct Rewritten {
    pub ast: IdedExpr,
    pub reads: Reads,
    /// Each variable with a field that is named, also where the whole is used too.
    pub selected: HashSet<(String, String)>,
    /// By the variable that stands for each.
    pub patterns: Vec<(String, Arc<Regex>)>,
    pub computes_patterns: bool,
    pairs: i64,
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

/// Functions and `+` may take time by the length of a text or a list. For a list, `size` does not.
fn charge_for_operands(invocation: &mut CallExpr) {
    let name = invocation.func_name.clone();
    if name == MATCHES
        || name == operators::ADD && invocation.args.iter().all(|operand| !is_accumulator(operand))
        || name.starts_with(char::is_alphabetic)
    {
        operands(invocation).for_each(|operand| wrap(if name == "size" { SIZED } else { SCANNED }, operand));
    }
}

/// The target, unless it is a namespace as in `math.ceil(x)`, and the arguments.
fn operands(invocation: &mut CallExpr) -> impl Iterator<Item = &mut IdedExpr> {
    let name = &invocation.func_name;
    let is_namespace =
        |ast: &IdedExpr| matches!(&ast.expr, Expr::Ident(space) if ENV.function(&format!("{space}.{name}")).is_some());
    invocation.target.as_deref_mut().filter(|target| !is_namespace(target)).into_iter().chain(&mut invocation.args)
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
                    self.selected.insert((name.clone(), select.field.clone()));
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
                self.charge_for_product(invocation);
                charge_for_operands(invocation);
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

    /// These take time or space by the product of two operands' sizes.
    fn charge_for_product(&mut self, invocation: &mut CallExpr) {
        let in_sets =
            matches!(invocation.target.as_deref(), Some(IdedExpr { expr: Expr::Ident(space), .. }) if space == "sets");
        let other = match invocation.func_name.strip_prefix("sets.").ok_or(&*invocation.func_name) {
            Ok(_) | Err("indexOf" | "lastIndexOf" | "join") => 1,
            Err("contains" | "equivalent" | "intersects") if in_sets => 1,
            Err("replace") => 2,
            Err(_) => return,
        };
        self.pairs += 1;
        for (_, operand) in operands(invocation).enumerate().filter(|(at, _)| [0, other].contains(at)) {
            let number = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(self.pairs.into())) };
            operand.expr = call(PAIRED, vec![mem::take(operand), number]);
        }
    }

    fn replace_call(&mut self, invocation: &mut CallExpr) {
        if invocation.func_name == "distinct" {
            invocation.args.extend(invocation.target.take().map(|list| *list));
            invocation.func_name = DISTINCT.into();
        }
        let Some(last) = invocation.args.last_mut() else { return };
        if invocation.func_name == operators::IN && !matches!(last.expr, Expr::List(_)) {
            wrap(SEARCHED, last);
        } else if invocation.func_name == "matches" {
            if let Some(Ok(pattern)) = string_literal(last).map(re2::compile) {
                let name = format!("@pattern{}", self.patterns.len());
                last.expr = Expr::Ident(name.clone());
                self.patterns.push((name, Arc::new(pattern)));
            } else {
                self.computes_patterns = true;
            }
            invocation.args.splice(0..0, invocation.target.take().map(|text| *text));
            invocation.func_name = MATCHES.into();
        }
    }
}
