//! Lowering: compiling the common forms of CEL's syntax tree to a faster tree of our own.

use std::cmp::Ordering::{Equal, Greater, Less};

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr as Ast, LiteralValue, SelectExpr, operators as op};

use super::environment::{evaluate_constant, string_literal};
use super::lowered::{Arithmetic, Expr, IntOperand, Matches, SLOTS, STAMP, Select, THIS};
use super::re2;
use super::value::Value;
use crate::avro::logical::nanos_of;
use crate::avro::plan::{Node, NodeId, Plan, Record};

/// The lowered rule, or `None` if any part of it has no lowered form.
pub(super) fn lower(ast: &IdedExpr, plan: &Plan, this: NodeId, stamp: Option<NodeId>) -> Option<Expr> {
    let variables = vec![Variable { name: "this", node: Some(this) }, Variable { name: "stamp", node: stamp }];
    Lowering { plan, variables }.expr(ast)
}

struct Variable<'a> {
    name: &'a str,
    /// Its type, if that is known.
    node: Option<NodeId>,
}

struct Lowering<'a> {
    plan: &'a Plan,
    /// The variables in scope, by slot.
    variables: Vec<Variable<'a>>,
}

impl<'a> Lowering<'a> {
    fn expr(&mut self, ast: &'a IdedExpr) -> Option<Expr> {
        match &ast.expr {
            Ast::Literal(literal) => Some(match literal {
                LiteralValue::Null => Expr::Constant(Value::Null),
                LiteralValue::Boolean(value) => Expr::Constant(Value::Bool(*value.inner())),
                LiteralValue::Int(value) => Expr::Constant(Value::Int(*value.inner())),
                LiteralValue::Double(value) => Expr::Constant(Value::Double(*value.inner())),
                LiteralValue::String(value) => Expr::String(value.inner().as_bytes().into()),
                LiteralValue::Bytes(value) => Expr::Bytes(value.inner().into()),
                LiteralValue::UInt(_) => return None,
            }),
            Ast::Ident(name) => self.slot(name).map(Expr::Variable),
            Ast::Select(select) => self.select(select),
            Ast::Call(call) if matches!(call.func_name.as_str(), "duration" | "timestamp") => {
                match evaluate_constant(ast).ok()? {
                    cel::Value::Duration(span) => Some(Expr::Constant(Value::Duration(span.num_nanoseconds()?.into()))),
                    cel::Value::Timestamp(time) => Some(Expr::Constant(Value::Timestamp(nanos_of(&time)))),
                    _ => None,
                }
            }
            Ast::Call(call) => self.call(call),
            Ast::Comprehension(comprehension) => self.comprehension(comprehension),
            _ => None,
        }
    }

    fn slot(&self, name: &str) -> Option<usize> {
        self.variables.iter().rposition(|variable| variable.name == name)
    }

    /// The record type of the variable in `slot`, if it is known to have one.
    fn record_in(&self, slot: usize) -> Option<&'a Record> {
        self.plan.record(self.variables[slot].node?)
    }

    fn declared_type(&self, expr: &Expr) -> Option<&'a Node> {
        let Expr::Field { slot, position } = expr else { return None };
        let field = &self.record_in(*slot)?.fields[*position];
        Some(self.plan.node(field.node))
    }

    fn int_operand(&self, expr: &Expr) -> Option<IntOperand> {
        match *expr {
            Expr::Constant(Value::Int(value)) => Some(IntOperand::Constant(value)),
            Expr::Field { slot, position } if matches!(self.declared_type(expr), Some(Node::Int | Node::Long)) => {
                Some(IntOperand::Field { slot, position })
            }
            _ => None,
        }
    }

    fn select(&mut self, select: &'a SelectExpr) -> Option<Expr> {
        if let Ast::Ident(name) = &select.operand.expr
            && !select.test
        {
            let position = |slot: usize| self.record_in(slot)?.position(&select.field);
            match self.slot(name) {
                Some(slot) if let Some(position) = position(slot) => return Some(Expr::Field { slot, position }),
                Some(THIS | STAMP) => return None,
                None if name == "record" => return Some(Expr::StagedAt),
                _ => {}
            }
        }
        let mut positions = vec![None; self.plan.nodes.len()];
        for (node, record) in self.plan.records() {
            if let Some(position) = record.position(&select.field) {
                positions[node as usize] = Some(u16::try_from(position).ok()?);
            }
        }
        let from = self.expr(&select.operand)?;
        let lowered = Box::new(Select { from, name: select.field.clone(), positions: positions.into() });
        Some(if select.test { Expr::Has(lowered) } else { Expr::Select(lowered) })
    }

    fn all<const N: usize>(&mut self, operands: [&'a IdedExpr; N]) -> Option<Box<[Expr; N]>> {
        let lowered: Box<[Expr]> = operands.into_iter().map(|operand| self.expr(operand)).collect::<Option<_>>()?;
        lowered.try_into().ok()
    }

    fn call(&mut self, call: &'a CallExpr) -> Option<Expr> {
        let operands: Vec<&IdedExpr> = call.target.as_deref().into_iter().chain(&call.args).collect();
        Some(match (call.func_name.as_str(), &operands[..]) {
            (op::LOGICAL_NOT, [operand]) => Expr::Not(self.expr(operand)?.into()),
            ("size", [operand]) => Expr::Size(self.expr(operand)?.into()),
            (op::CONDITIONAL, &[condition, then, otherwise]) => {
                Expr::Conditional(self.all([condition, then, otherwise])?)
            }
            ("matches", [text, pattern]) => {
                let text = self.expr(text)?;
                let regex = re2::compile(string_literal(pattern)?).ok()?;
                Expr::Matches(Box::new(Matches { text, regex }))
            }
            (op::IN, [wanted, IdedExpr { expr: Ast::List(list), .. }]) => {
                if !list.elements.iter().all(|element| matches!(element.expr, Ast::Literal(_))) {
                    return None;
                }
                let constants = list.elements.iter().map(|element| self.expr(element)).collect::<Option<_>>()?;
                Expr::InConstants(self.expr(wanted)?.into(), constants)
            }
            (name, &[left, right]) => match binary(name, self.all([left, right])?)? {
                Expr::Order(wanted, operands)
                    if let [Some(left), Some(right)] = operands.each_ref().map(|operand| self.int_operand(operand)) =>
                {
                    Expr::IntOrder(wanted, [left, right])
                }
                other => other,
            },
            _ => return None,
        })
    }

    /// Lowers the loops that the macros `all` and `exists` expand to.
    fn comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Option<Expr> {
        let is_accumulator = |ast: &IdedExpr| matches!(&ast.expr, Ast::Ident(name) if *name == comprehension.accu_var);
        let Ast::Call(step) = &comprehension.loop_step.expr else { return None };
        let Ast::Literal(LiteralValue::Boolean(start)) = &comprehension.accu_init.expr else { return None };
        let stops_at = !*start.inner();
        let [accumulator, predicate] = &step.args[..] else { return None };
        let operator = if stops_at { op::LOGICAL_OR } else { op::LOGICAL_AND };
        let is_all_or_exists =
            step.func_name == operator && is_accumulator(accumulator) && is_accumulator(&comprehension.result);
        let slot = self.variables.len();
        let has_key = comprehension.iter_var2.is_some();
        if !is_all_or_exists || slot + usize::from(has_key) >= SLOTS {
            return None;
        }
        let range = self.expr(&comprehension.iter_range)?;
        let item = if let Some(Node::Array(item)) = self.declared_type(&range) { Some(*item) } else { None };
        if has_key {
            self.variables.push(Variable { name: &comprehension.iter_var, node: None });
        }
        let name = comprehension.iter_var2.as_ref().unwrap_or(&comprehension.iter_var);
        self.variables.push(Variable { name, node: item });
        let predicate = self.expr(predicate)?;
        self.variables.truncate(slot);
        Some(Expr::Loop { stops_at, has_key, slot, parts: Box::new([range, predicate]) })
    }
}

fn binary(name: &str, operands: Box<[Expr; 2]>) -> Option<Expr> {
    Some(match name {
        op::LOGICAL_AND => Expr::And(operands),
        op::LOGICAL_OR => Expr::Or(operands),
        op::EQUALS => Expr::Equal(operands),
        op::NOT_EQUALS => Expr::Not(Expr::Equal(operands).into()),
        op::LESS => Expr::Order([Less, Less], operands),
        op::LESS_EQUALS => Expr::Order([Less, Equal], operands),
        op::GREATER => Expr::Order([Greater, Greater], operands),
        op::GREATER_EQUALS => Expr::Order([Greater, Equal], operands),
        op::ADD => Expr::Arithmetic(Arithmetic::Add, operands),
        op::SUBSTRACT => Expr::Arithmetic(Arithmetic::Subtract, operands),
        op::MULTIPLY => Expr::Arithmetic(Arithmetic::Multiply, operands),
        op::DIVIDE => Expr::Arithmetic(Arithmetic::Divide, operands),
        op::MODULO => Expr::Arithmetic(Arithmetic::Remainder, operands),
        op::INDEX => Expr::Index(operands),
        op::IN => Expr::In(operands),
        "startsWith" => Expr::Text(|text, part| text.starts_with(part), operands),
        "endsWith" => Expr::Text(|text, part| text.ends_with(part), operands),
        "contains" => Expr::Text(|text, part| text.contains(part), operands),
        _ => return None,
    })
}
