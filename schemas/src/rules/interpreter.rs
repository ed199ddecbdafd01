//! Rules on the `cel` crate's interpreter, which takes any valid CEL.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{Expr, LiteralValue};
use cel::common::types::{DYN_TYPE, Type};
use cel::{Context, Env, ExecutionError, IdedExpr, extensions};

use super::bind::bind_variables;
use super::helpers::{HELPERS, Pattern, spend, start_budget, steps_left};
use super::rewrite::{self, Reads, Rewritten};
use super::{Failure, Subject};

const MAX_RULE_BYTES: usize = 16 << 10;

pub(super) static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    let libraries = [
        extensions::strings,
        extensions::math,
        extensions::lists,
        extensions::sets,
        extensions::encoders,
        extensions::bindings,
        extensions::network,
    ];
    libraries.into_iter().try_for_each(|library| env.add_extension(library)).expect("the extensions do not clash");
    for (name, arity, function) in HELPERS {
        let arguments: Vec<Type> = (0..arity).map(|_| DYN_TYPE).collect();
        env.add_overload(name, name, arguments, function).expect("no CEL function starts with @");
    }
    Arc::new(env)
});

pub(super) fn parse(source: &str) -> Result<IdedExpr, String> {
    if source.len() > MAX_RULE_BYTES {
        return Err(format!("is longer than {MAX_RULE_BYTES} bytes; split it"));
    }
    match catch_unwind(AssertUnwindSafe(|| ENV.compile(source))) {
        Ok(Ok(program)) => Ok(program.expression().clone()),
        Ok(Err(errors)) => {
            let first = errors.errors.first().map(|error| format!(" at column {}: {}", error.pos.1, error.msg));
            Err(format!("is not valid CEL{}", first.unwrap_or_default()))
        }
        Err(_) => Err("is not valid CEL".into()),
    }
}

/// The value of an expression that names no variable.
pub(super) fn evaluate_constant(ast: &IdedExpr) -> Result<cel::Value, ExecutionError> {
    evaluate(ast, &Context::with_env(ENV.clone()))
}

fn evaluate(ast: &IdedExpr, context: &Context<'_, '_>) -> Result<cel::Value, ExecutionError> {
    // The crate's date arithmetic can panic on extreme values.
    catch_unwind(AssertUnwindSafe(|| context.resolve(ast))).unwrap_or(Err(ExecutionError::InternalError(String::new())))
}

pub(super) fn string_literal(ast: &IdedExpr) -> Option<&str> {
    match &ast.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

#[derive(Debug)]
pub(super) struct Interpreted(Rewritten);

impl Interpreted {
    pub fn new(ast: IdedExpr) -> Self {
        Self(rewrite::rewrite(ast))
    }

    pub fn reads(&self) -> &Reads {
        &self.0.reads
    }

    pub fn computes_patterns(&self) -> bool {
        self.0.computes_patterns
    }

    /// Whether it names this field of the variable.
    pub fn selects(&self, variable: &str, field: &str) -> bool {
        self.0.selected.contains(&(variable.into(), field.into()))
    }

    pub fn run(&self, subject: &Subject<'_>, steps: &mut u64) -> Result<bool, Failure> {
        start_budget(*steps);
        // The interpreter polls this once for each iteration of a loop.
        let out_of_steps = || !spend(1);
        let mut context = Context::with_env(ENV.clone());
        context.set_interrupt(&out_of_steps);
        for (name, pattern) in &self.0.patterns {
            context.add_variable_as_val(name, Box::new(Pattern(pattern.clone())));
        }
        bind_variables(&mut context, subject, &self.0.reads).ok_or(Failure::OutOfSteps)?;
        let result = evaluate(&self.0.ast, &context);
        *steps = steps_left().ok_or(Failure::OutOfSteps)?;
        match result {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err(Failure::Error("its result is not a boolean")),
            Err(error) => Err(Failure::Error(cause(&error))),
        }
    }
}

/// The interpreter's own messages quote values, which may be sensitive.
fn cause(error: &ExecutionError) -> &'static str {
    match error {
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero",
        ExecutionError::Overflow(..) => "a result is out of range",
        ExecutionError::NoSuchKey(_) => "a key or field is absent",
        ExecutionError::IndexOutOfBounds(_) => "an index is past the end of a list",
        ExecutionError::FunctionError { .. } | ExecutionError::InternalError(_) => "a function refused its argument",
        _ => "a value is null or of another type than the rule expects",
    }
}
