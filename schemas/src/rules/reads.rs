//! The fields that a rule reads, so that its violation can point at them.

use cel::IdedExpr;
use cel::common::ast::{ComprehensionExpr, EntryExpr, Expr, operators};

use super::environment::string_literal;
use super::subject::Subject;
use crate::avro::plan::Node;
use crate::avro::tape::{CellId, Decoded};

/// The most fields that a violation names.
const MAX_FIELDS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Field(String),
    /// Any item of an array, or value of a map.
    Item,
}

/// A chain of selections, such as `this.card.title`.
#[derive(Clone, Debug, PartialEq)]
struct Chain {
    starts_at_stamp: bool,
    steps: Vec<Step>,
    /// True inside `has()`, where null is no error.
    is_tested: bool,
}

/// The chains in one rule, in the order of its text.
#[derive(Debug)]
pub(super) struct FieldsRead(Vec<Chain>);

impl FieldsRead {
    pub fn of(ast: &IdedExpr) -> Self {
        let root = |starts_at_stamp| Some(Chain { starts_at_stamp, steps: Vec::new(), is_tested: false });
        let mut finder = Finder { variables: vec![("this", root(false)), ("stamp", root(true))], found: Vec::new() };
        finder.visit(ast);
        Self(finder.found)
    }

    /// The JSON Pointer of each field, which stops at an array, a map or a null.
    pub fn pointers(&self, subject: &Subject<'_>) -> Vec<String> {
        let mut pointers = Vec::new();
        for chain in &self.0 {
            let mut cell = chain.start(subject);
            for step in &chain.steps {
                let Some(inner) = field(subject.drop, cell, step) else { break };
                cell = inner;
            }
            if cell == subject.this {
                continue;
            }
            let pointer = subject.drop.path(cell);
            if pointers.len() < MAX_FIELDS && !pointers.contains(&pointer) {
                pointers.push(pointer);
            }
        }
        pointers
    }

    /// The names of the fields that the rule uses and that are null in this drop.
    pub fn nulls(&self, subject: &Subject<'_>) -> Vec<&str> {
        let mut names = Vec::new();
        for chain in self.0.iter().filter(|chain| !chain.is_tested) {
            if let Some(name) = first_null(subject.drop, chain.start(subject), &chain.steps)
                && !names.contains(&name)
            {
                names.push(name);
            }
        }
        names
    }
}

impl Chain {
    fn start(&self, subject: &Subject<'_>) -> CellId {
        if self.starts_at_stamp { subject.stamp } else { subject.this }
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}

fn field(drop: Decoded<'_>, record: CellId, step: &Step) -> Option<CellId> {
    let (Node::Record(fields), Step::Field(name)) = (drop.node(record), step) else { return None };
    Some(drop.field(record, fields.position(name)?))
}

fn first_null<'c>(drop: Decoded<'_>, cell: CellId, steps: &'c [Step]) -> Option<&'c str> {
    let (step, rest) = steps.split_first()?;
    match (drop.node(cell), step) {
        (Node::Array(_), Step::Item) => drop.items(cell).find_map(|item| first_null(drop, item, rest)),
        (Node::Map(_), Step::Item) => drop.items(cell).find_map(|key| first_null(drop, key + 1, rest)),
        (_, Step::Item) => None,
        (_, Step::Field(name)) => {
            let inner = field(drop, cell, step)?;
            if matches!(drop.node(inner), Node::Null) { Some(name) } else { first_null(drop, inner, rest) }
        }
    }
}

struct Finder<'a> {
    /// The variables in scope, innermost last, each with the chain that it stands for.
    variables: Vec<(&'a str, Option<Chain>)>,
    found: Vec<Chain>,
}

impl<'a> Finder<'a> {
    fn visit(&mut self, ast: &'a IdedExpr) {
        let chain = self.chain(ast);
        self.add(chain);
    }

    fn add(&mut self, chain: Option<Chain>) {
        if let Some(chain) = chain.filter(|chain| !self.found.contains(chain)) {
            self.found.push(chain);
        }
    }

    /// The chain that `ast` is. Those inside it are added.
    fn chain(&mut self, ast: &'a IdedExpr) -> Option<Chain> {
        match &ast.expr {
            Expr::Ident(name) => return self.variables.iter().rfind(|(known, _)| known == name)?.1.clone(),
            Expr::Select(select) => {
                let chain = self.chain(&select.operand)?.then(Step::Field(select.field.clone()));
                return Some(Chain { is_tested: select.test, ..chain });
            }
            Expr::Call(call)
                if call.func_name == operators::INDEX
                    && let [from, index] = &call.args[..] =>
            {
                let chain = self.chain(from);
                self.visit(index);
                return Some(chain?.then(string_literal(index).map_or(Step::Item, |name| Step::Field(name.into()))));
            }
            Expr::Call(call) => self.visit_all(call.target.as_deref().into_iter().chain(&call.args)),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => self.visit_all(&list.elements),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit_all([&entry.key, &entry.value]);
                    }
                }
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
        None
    }

    fn visit_all(&mut self, asts: impl IntoIterator<Item = &'a IdedExpr>) {
        for ast in asts {
            self.visit(ast);
        }
    }

    fn comprehension(&mut self, comprehension: &'a ComprehensionExpr) {
        let range = self.chain(&comprehension.iter_range);
        // `cel.bind` gives its value to the accumulator.
        let bound = self.chain(&comprehension.accu_init);
        self.add(range.clone());
        let item = range.map(|range| range.then(Step::Item));
        let outer = self.variables.len();
        self.variables.push((&comprehension.accu_var, bound));
        match &comprehension.iter_var2 {
            Some(value) => self.variables.extend([(comprehension.iter_var.as_str(), None), (value, item)]),
            None => self.variables.push((&comprehension.iter_var, item)),
        }
        // A step that is only a variable passes it on, and does not read it.
        self.chain(&comprehension.loop_step);
        self.visit(&comprehension.result);
        self.variables.truncate(outer);
    }
}
