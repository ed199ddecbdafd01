//! From CEL's syntax tree to a lowered rule, for the forms that have one.

use std::cmp::Ordering::{Equal, Greater, Less};

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr as Ast, LiteralValue, SelectExpr, operators as op};

use super::environment::{evaluate_constant, string_literal};
use super::lowered::{Arithmetic, Expr, SLOTS, STAMP, Selector, THIS, Whole};
use super::re2;
use super::value::Value;
use crate::avro::logical::nanos_of;
use crate::avro::plan::{Node, NodeId, Plan};

/// `None` if any part of the rule has no lowered form.
pub(super) fn lower(ast: &IdedExpr, plan: &Plan, this: NodeId, stamp: Option<NodeId>) -> Option<Expr> {
    Lowering { plan, variables: vec![("this", Some(this)), ("stamp", stamp)] }.expr(ast)
}

struct Lowering<'a> {
    plan: &'a Plan,
    /// By slot, each with its type if that is known.
    variables: Vec<(&'a str, Option<NodeId>)>,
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
        self.variables.iter().rposition(|(variable, _)| *variable == name)
    }

    fn declared(&self, expr: &Expr) -> Option<&'a Node> {
        let Expr::Field { slot, position } = expr else { return None };
        Some(self.plan.node(self.plan.record(self.variables[*slot].1?)?.fields[*position].node))
    }

    fn whole(&self, expr: &Expr) -> Option<Whole> {
        match (expr, self.declared(expr)) {
            (Expr::Constant(Value::Int(value)), _) => Some(Whole::Constant(*value)),
            (&Expr::Field { slot, position }, Some(Node::Int | Node::Long)) => Some(Whole::Field { slot, position }),
            _ => None,
        }
    }

    fn select(&mut self, select: &'a SelectExpr) -> Option<Expr> {
        if let (Ast::Ident(name), false) = (&select.operand.expr, select.test) {
            let position = |slot: usize| self.plan.record(self.variables[slot].1?)?.position(&select.field);
            match self.slot(name) {
                Some(slot) if let Some(position) = position(slot) => return Some(Expr::Field { slot, position }),
                Some(THIS | STAMP) => return None,
                None if name == "record" => return Some(Expr::StagedAt),
                _ => {}
            }
        }
        let mut positions = vec![None; self.plan.nodes.len()];
        for (node, record) in self.plan.records() {
            positions[node as usize] = record.position(&select.field).map(u16::try_from).transpose().ok()?;
        }
        let parts = Box::new((
            self.expr(&select.operand)?,
            Selector { name: select.field.clone(), positions: positions.into() },
        ));
        Some(if select.test { Expr::Has(parts) } else { Expr::Select(parts) })
    }

    fn all<const N: usize>(&mut self, operands: [&'a IdedExpr; N]) -> Option<Box<[Expr; N]>> {
        operands.into_iter().map(|operand| self.expr(operand)).collect::<Option<Box<[Expr]>>>()?.try_into().ok()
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
                Expr::Matches(Box::new((self.expr(text)?, re2::compile(string_literal(pattern)?).ok()?)))
            }
            (op::IN, [wanted, IdedExpr { expr: Ast::List(list), .. }]) => {
                let constant = |element: &'a IdedExpr| matches!(element.expr, Ast::Literal(_)).then_some(element);
                let constants =
                    list.elements.iter().map(|element| self.expr(constant(element)?)).collect::<Option<_>>()?;
                Expr::InConstants(self.expr(wanted)?.into(), constants)
            }
            (name, &[left, right]) => match binary(name, self.all([left, right])?)? {
                Expr::Order(wanted, operands)
                    if let [Some(left), Some(right)] = operands.each_ref().map(|one| self.whole(one)) =>
                {
                    Expr::WholeOrder(wanted, [left, right])
                }
                other => other,
            },
            _ => return None,
        })
    }

    /// `all` and `exists`, as their macros expand.
    fn comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Option<Expr> {
        let is_accumulator = |ast: &IdedExpr| matches!(&ast.expr, Ast::Ident(name) if *name == comprehension.accu_var);
        let (Ast::Call(step), Ast::Literal(LiteralValue::Boolean(start))) =
            (&comprehension.loop_step.expr, &comprehension.accu_init.expr)
        else {
            return None;
        };
        let stops_at = !*start.inner();
        let [accumulator, predicate] = &step.args[..] else { return None };
        let folds = step.func_name == if stops_at { op::LOGICAL_OR } else { op::LOGICAL_AND };
        let slot = self.variables.len();
        if !folds || !is_accumulator(accumulator) || !is_accumulator(&comprehension.result) || slot == SLOTS {
            return None;
        }
        let range = self.expr(&comprehension.iter_range)?;
        let item = if let Some(Node::Array(item)) = self.declared(&range) { Some(*item) } else { None };
        self.variables.push((&comprehension.iter_var, item));
        let predicate = self.expr(predicate)?;
        self.variables.pop();
        Some(Expr::Loop { stops_at, slot, parts: Box::new([range, predicate]) })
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
