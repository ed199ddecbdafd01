//! Running a rule on the `cel` crate's interpreter, which takes any valid CEL.

use cel::{Context, ExecutionError, IdedExpr};

use super::bind::bind_variables;
use super::budget::{spend, start_budget, steps_left};
use super::environment::{ENV, evaluate};
use super::helpers::{Pattern, clear_unpaired};
use super::rewrite::{self, Reads, Rewritten};
use super::subject::{Failure, Subject};

/// A rule that is ready for the interpreter.
#[derive(Debug)]
pub(super) struct Interpreted {
    rule: Rewritten,
}

impl Interpreted {
    pub fn new(ast: IdedExpr) -> Self {
        Self { rule: rewrite::rewrite(ast) }
    }

    pub fn reads(&self) -> &Reads {
        &self.rule.reads
    }

    pub fn computes_patterns(&self) -> bool {
        self.rule.computes_patterns
    }

    /// Whether the rule names this field of the variable.
    pub fn selects(&self, variable: &str, field: &str) -> bool {
        self.rule.selected.contains(&(variable.into(), field.into()))
    }

    pub fn run(&self, subject: &Subject<'_>, steps: &mut u64) -> Result<bool, Failure> {
        start_budget(*steps);
        clear_unpaired();
        // The interpreter polls this once for each iteration of a loop.
        let out_of_steps = || !spend(1);
        let mut context = Context::with_env(ENV.clone());
        context.set_interrupt(&out_of_steps);
        for (name, pattern) in &self.rule.patterns {
            context.add_variable_as_val(name, Box::new(Pattern(pattern.clone())));
        }
        bind_variables(&mut context, subject, &self.rule.reads).ok_or(Failure::OutOfSteps)?;
        let result = evaluate(&self.rule.ast, &context);
        *steps = steps_left().ok_or(Failure::OutOfSteps)?;
        match result {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err(Failure::Error("its result is not a boolean")),
            Err(error) => Err(failure(&error)),
        }
    }
}

/// A description of the error that quotes no value. The interpreter's own messages do, and a value may be sensitive.
fn failure(error: &ExecutionError) -> Failure {
    Failure::Error(match error {
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero",
        ExecutionError::Overflow(..) => "a result is out of range",
        ExecutionError::NoSuchKey(_) => "a key or field is absent",
        ExecutionError::IndexOutOfBounds(_) => "an index is past the end of a list",
        ExecutionError::FunctionError { .. } | ExecutionError::InternalError(_) => "a function refused its argument",
        _ => return Failure::WrongType,
    })
}
