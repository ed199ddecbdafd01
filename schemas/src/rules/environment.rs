//! The CEL environment, with the libraries and helpers that rules may call, and parsing and evaluation in it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{Expr, LiteralValue};
use cel::common::types::{DYN_TYPE, Type};
use cel::{Context, Env, ExecutionError, IdedExpr, extensions};

use super::helpers::HELPERS;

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
        extensions::two_var_comprehensions,
    ];
    for library in libraries {
        env.add_extension(library).expect("the extensions do not clash");
    }
    for helper in HELPERS {
        let arguments: Vec<Type> = (0..helper.arity).map(|_| DYN_TYPE).collect();
        env.add_overload(helper.name, helper.name, arguments, helper.function).expect("no CEL function starts with @");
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
            let Some(first) = errors.errors.first() else { return Err("is not valid CEL".into()) };
            let (_line, column) = first.pos;
            Err(format!("is not valid CEL at column {column}: {}", first.msg))
        }
        Err(_) => Err("is not valid CEL".into()),
    }
}

/// The value of an expression that names no variable.
pub(super) fn evaluate_constant(ast: &IdedExpr) -> Result<cel::Value, ExecutionError> {
    evaluate(ast, &Context::with_env(ENV.clone()))
}

pub(super) fn evaluate(ast: &IdedExpr, context: &Context<'_, '_>) -> Result<cel::Value, ExecutionError> {
    // The crate's date arithmetic can panic on extreme values.
    catch_unwind(AssertUnwindSafe(|| context.resolve(ast))).unwrap_or(Err(ExecutionError::InternalError(String::new())))
}

pub(super) fn string_literal(ast: &IdedExpr) -> Option<&str> {
    match &ast.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
