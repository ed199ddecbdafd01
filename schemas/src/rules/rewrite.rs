//! Rewriting a rule for the interpreter, so that it calls our helpers where the standard behaviour is not wanted.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use regex::Regex;

use super::environment::{ENV, string_literal};
use super::helpers::{DISTINCT, HAS, MATCHES, ORDERED, ORDERED_ENTRIES, PAIRED, SCANNED, SEARCHED, SIZED};
use super::re2;

/// The start of the name of a variable that holds a compiled pattern.
const PATTERN_VARIABLE: &str = "@pattern";

/// The variables that a rule reads, each with the fields that it selects, or `None` if it uses the whole value.
pub(super) type Reads = HashMap<String, Option<HashSet<String>>>;

#[derive(Debug, Default)]
pub(super) struct Rewritten {
    pub ast: IdedExpr,
    pub reads: Reads,
    /// Each variable and field that the rule selects, even if it also uses the whole variable.
    pub selected: HashSet<(String, String)>,
    /// The literal patterns, each with the name of the variable that replaces it.
    pub patterns: Vec<(String, Arc<Regex>)>,
    pub computes_patterns: bool,
    /// The number of calls so far whose operands are [`PAIRED`].
    paired_calls: i64,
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

/// Charges for the operands of functions and of `+`, whose time may grow with the length of a text or a list.
fn charge_for_operands(invocation: &mut CallExpr) {
    let name = &invocation.func_name;
    let is_function = name == MATCHES || name.starts_with(char::is_alphabetic);
    if (is_function || name == operators::ADD) && !invocation.args.iter().any(is_accumulator) {
        // The size of a list takes constant time.
        let helper = if name == "size" { SIZED } else { SCANNED };
        for operand in operands(invocation) {
            wrap(helper, operand);
        }
    }
}

/// The target, unless it is a namespace as in `math.ceil(x)`, and the arguments.
fn operands(invocation: &mut CallExpr) -> impl Iterator<Item = &mut IdedExpr> {
    let name = &invocation.func_name;
    let is_namespace =
        |ast: &IdedExpr| matches!(&ast.expr, Expr::Ident(space) if ENV.function(&format!("{space}.{name}")).is_some());
    invocation.target.as_deref_mut().filter(|target| !is_namespace(target)).into_iter().chain(&mut invocation.args)
}

/// Whether `ast` is a loop's accumulator. It must not be wrapped, or the interpreter would not append to it in place.
fn is_accumulator(ast: &IdedExpr) -> bool {
    matches!(&ast.expr, Expr::Ident(name) if name.starts_with('@') && !name.starts_with(PATTERN_VARIABLE))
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
                    if let Some(fields) = fields {
                        fields.insert(select.field.clone());
                    }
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
                if let Some(target) = &mut invocation.target {
                    self.visit(target);
                }
                for argument in &mut invocation.args {
                    self.visit(argument);
                }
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
                wrap(if parts.iter_var2.is_some() { ORDERED_ENTRIES } else { ORDERED }, &mut parts.iter_range);
            }
            Expr::List(list) => {
                for element in &mut list.elements {
                    self.visit(element);
                }
            }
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

    /// Charges for the functions whose time or space grows with the product of two operands' sizes.
    fn charge_for_product(&mut self, invocation: &mut CallExpr) {
        let in_sets =
            matches!(invocation.target.as_deref(), Some(IdedExpr { expr: Expr::Ident(space), .. }) if space == "sets");
        let paired_operands = match invocation.func_name.as_str() {
            "indexOf" | "lastIndexOf" | "join" => [0, 1],
            "contains" | "equivalent" | "intersects" if in_sets => [0, 1],
            name if name.starts_with("sets.") => [0, 1],
            "replace" => [0, 2],
            _ => return,
        };
        self.paired_calls += 1;
        for (_, operand) in operands(invocation).enumerate().filter(|(index, _)| paired_operands.contains(index)) {
            let number = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(self.paired_calls.into())) };
            operand.expr = call(PAIRED, vec![mem::take(operand), number]);
        }
    }

    fn replace_call(&mut self, invocation: &mut CallExpr) {
        if invocation.func_name == "distinct" {
            if let Some(list) = invocation.target.take() {
                invocation.args.push(*list);
            }
            invocation.func_name = DISTINCT.into();
        }
        let Some(last) = invocation.args.last_mut() else { return };
        if invocation.func_name == operators::IN && !matches!(last.expr, Expr::List(_)) {
            wrap(SEARCHED, last);
        } else if invocation.func_name == "matches" {
            if let Some(Ok(pattern)) = string_literal(last).map(re2::compile) {
                let name = format!("{PATTERN_VARIABLE}{}", self.patterns.len());
                last.expr = Expr::Ident(name.clone());
                self.patterns.push((name, Arc::new(pattern)));
            } else {
                self.computes_patterns = true;
            }
            if let Some(text) = invocation.target.take() {
                invocation.args.insert(0, *text);
            }
            invocation.func_name = MATCHES.into();
        }
    }
}
