//! Rules on the `cel` crate's interpreter, which takes any valid CEL.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{Expr, LiteralValue};
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelList, CelMap, CelNull, CelString, DYN_TYPE, Kind, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{Context, Env, ExecutionError, IdedExpr, extensions};
use regex::Regex;

use super::bind::bind_variables;
use super::rewrite::{self, Rewritten};
use super::{BYTES_A_STEP, Failure, Subject};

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
    let helpers: [(&str, usize, Function); 5] = [
        (rewrite::HAS, 2, has),
        (rewrite::MATCHES, 2, matches),
        (rewrite::SEARCHED, 1, searched),
        (rewrite::SCANNED, 1, scanned),
        (rewrite::ORDERED, 1, ordered),
    ];
    libraries.into_iter().try_for_each(|library| env.add_extension(library)).expect("the extensions do not clash");
    for (name, arity, function) in helpers {
        let arguments: Vec<Type> = (0..arity).map(|_| DYN_TYPE).collect();
        env.add_overload(name, name, arguments, function).expect("no CEL function starts with @");
    }
    Arc::new(env)
});

thread_local! {
    /// The steps that the running rule has left; `None` once it has asked for too many.
    /// The interpreter's functions take no state, so it cannot travel with the call.
    static STEPS: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Whether the budget still holds after `steps` more.
pub(super) fn spend(steps: usize) -> bool {
    STEPS.set(STEPS.get().and_then(|left| left.checked_sub(steps as u64)));
    STEPS.get().is_some()
}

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

    pub fn run(&self, subject: &Subject<'_>, steps: &mut u64) -> Result<bool, Failure> {
        STEPS.set(Some(*steps));
        // The interpreter polls this once for each iteration of a loop.
        let out_of_steps = || !spend(1);
        let mut context = Context::with_env(ENV.clone());
        context.set_interrupt(&out_of_steps);
        for (name, pattern) in &self.0.patterns {
            context.add_variable_as_val(name, Box::new(Pattern(pattern.clone())));
        }
        bind_variables(&mut context, subject, &self.0.reads).ok_or(Failure::OutOfSteps)?;
        let result = evaluate(&self.0.ast, &context);
        *steps = STEPS.get().ok_or(Failure::OutOfSteps)?;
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

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Returned<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

fn wrong_type() -> ExecutionError {
    ExecutionError::MissingArgumentOrTarget
}

fn has<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let is_null = |value: &dyn Val| value.get_type().kind() == Kind::NullType;
    let holder = &*arguments[0];
    let holder = match holder.downcast_ref::<cel::common::types::CelOptional<'_>>() {
        Some(optional) => optional.inner().unwrap_or(&CelNull),
        None => holder,
    };
    let present = match holder.downcast_ref::<CelMap<'_>>().and_then(Val::as_indexer) {
        Some(fields) => fields.get(&*arguments[1]).is_ok_and(|value| !is_null(&*value)),
        None if is_null(holder) => false,
        None => return Err(wrong_type()),
    };
    Ok(CowVal::owned(CelBool::from(present)))
}

fn matches<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let (text, pattern) = (arguments[0].downcast_ref::<CelString<'_>>(), arguments[1].downcast_ref::<Pattern>());
    let (text, pattern) = text.zip(pattern).ok_or_else(wrong_type)?;
    Ok(CowVal::owned(CelBool::from(pattern.0.is_match(text.inner()))))
}

fn searched<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    pay(arguments[0].downcast_ref::<CelList<'_>>().map_or(0, |list| list.len()), arguments)
}

fn scanned<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    pay(arguments[0].downcast_ref::<CelString<'_>>().map_or(0, |text| text.len() / BYTES_A_STEP), arguments)
}

/// Gives back the one argument, if the budget holds.
fn pay<'b, 'v>(steps: usize, mut arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    if spend(steps) { Ok(arguments.swap_remove(0)) } else { Err(ExecutionError::Interrupted) }
}

fn ordered<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let Some(map) = arguments[0].downcast_ref::<CelMap<'_>>() else { return Ok(arguments.swap_remove(0)) };
    // A loop that stops early pays for few of the keys that are sorted here.
    if !spend(map.len() / 8) {
        return Err(ExecutionError::Interrupted);
    }
    let mut keys: Vec<_> = map.keys().collect();
    keys.sort();
    Ok(CowVal::owned(CelList::from(keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect::<Vec<_>>())))
}

/// A literal pattern, compiled once. The standard `matches` would compile it on every call.
#[derive(Debug)]
struct Pattern(Arc<Regex>);

static PATTERN_TYPE: Type = Type::new_unspecified_type("pattern");

impl StaticVal for Pattern {}

impl Val for Pattern {
    fn get_type(&self) -> &Type {
        &PATTERN_TYPE
    }

    fn cel_type() -> &'static Type {
        &PATTERN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(Self(self.0.clone()))
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
