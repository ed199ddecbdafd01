//! The types of all live contracts, each listed once, with the name that it has in every language.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::text::pascal;
use crate::avro::plan::{Child, Node, NodeId, Plan, ROOT, short_name};
use crate::avro::shape;
use crate::{Contract, Contracts};

/// The names that generated code needs for itself.
const RESERVED: [&str; 9] = ["Box", "Contracts", "False", "None", "Option", "Self", "String", "True", "Vec"];

/// One contract, and the names of its types.
pub(super) struct Scope<'a> {
    pub contract: &'a Contract,
    pub plan: &'a Plan,
    pub is_newest: bool,
    /// The name of the root without its stamp.
    pub body: String,
    /// The names of its records and enums, each after those that it holds, and then of its unions of several types.
    names: IndexMap<NodeId, String>,
}

impl<'a> Scope<'a> {
    pub fn name(&self, id: NodeId) -> &str {
        &self.names[&id]
    }

    pub fn named(&self) -> impl Iterator<Item = (NodeId, &str)> {
        self.names.iter().map(|(id, name)| (*id, name.as_str()))
    }

    pub fn stamp(&self) -> Option<&str> {
        self.contract.stamp.as_ref().map(|stamp| self.name(stamp.node))
    }
}

pub(super) struct Catalog<'a> {
    contracts: &'a Contracts,
    /// One scope for each live contract, with the newest versions first.
    pub scopes: Vec<Scope<'a>>,
}

/// A distinct record or enum that needs a name.
struct NameRequest {
    /// The index of the first scope that has the type.
    scope: usize,
    preferred: String,
    /// The number of newest versions that use the type.
    uses: usize,
}

/// One scope's use of a type.
struct TypeUse {
    scope: usize,
    node: NodeId,
    /// The index of the type's [`NameRequest`].
    request: usize,
}

impl<'a> Catalog<'a> {
    pub fn new(contracts: &'a Contracts) -> Self {
        let mut taken: HashSet<String> = RESERVED.map(Into::into).into();
        let live: Vec<&Contract> =
            contracts.iter().filter(|contract| !contract.retired).map(|contract| &**contract).collect();
        let is_newest = |index: usize| live.get(index + 1).is_none_or(|next| next.name != live[index].name);
        let mut order: Vec<usize> = (0..live.len()).collect();
        order.sort_by_key(|index| !is_newest(*index));
        let mut scopes = Vec::new();
        for index in order {
            let contract = live[index];
            let is_newest = is_newest(index);
            let name = pascal(&contract.name);
            let preferred = if is_newest { name } else { format!("{name}V{}", contract.version) };
            let body = take_name(preferred, &mut taken);
            scopes.push(Scope { contract, plan: &contract.schema.plan, is_newest, body, names: IndexMap::new() });
        }
        let mut catalog = Self { contracts, scopes };
        catalog.name_types(&mut taken);
        catalog.name_unions(&mut taken);
        catalog
    }

    /// Each type once, with the first contract that has it.
    pub fn definitions(&self) -> Vec<(&Scope<'a>, NodeId)> {
        let mut seen = HashSet::new();
        let all = self.scopes.iter().flat_map(|scope| scope.named().map(move |(id, name)| (scope, id, name)));
        all.filter(|(.., name)| seen.insert(*name)).map(|(scope, id, _)| (scope, id)).collect()
    }

    /// The name of the body that replies to a contract.
    pub fn reply(&self, scope: &Scope<'_>) -> Option<&str> {
        let reply = self.contracts.find(scope.contract.reply.as_ref()?).ok()?;
        self.scopes.iter().find(|other| std::ptr::eq(other.contract, &**reply)).map(|other| other.body.as_str())
    }

    /// Names the records and enums. Of different types with one name, the one that most newest versions use keeps it.
    fn name_types(&mut self, taken: &mut HashSet<String>) {
        let mut requests = IndexMap::<String, NameRequest>::new();
        let mut type_uses = Vec::new();
        for (index, scope) in self.scopes.iter().enumerate() {
            for node in inner_first(scope.plan) {
                let entry = requests.entry(identity(scope.plan, node));
                type_uses.push(TypeUse { scope: index, node, request: entry.index() });
                let preferred = pascal(short_name(scope.plan.node(node).branch_name()));
                let request = entry.or_insert(NameRequest { scope: index, preferred, uses: 0 });
                request.uses += usize::from(scope.is_newest);
            }
        }
        let mut uses_by_name = HashMap::<&str, Vec<usize>>::new();
        for request in requests.values() {
            uses_by_name.entry(&request.preferred).or_default().push(request.uses);
        }
        let mut names = Vec::new();
        for request in requests.values() {
            let preferred = &request.preferred;
            let scope = &self.scopes[request.scope];
            let is_most_used =
                uses_by_name[preferred.as_str()].iter().filter(|uses| **uses >= request.uses).count() == 1;
            let name = if is_most_used && !taken.contains(preferred) {
                preferred.clone()
            } else if !scope.is_newest {
                format!("{preferred}V{}", scope.contract.version)
            } else if *preferred == scope.body {
                format!("{preferred}Record")
            } else {
                format!("{}{preferred}", scope.body)
            };
            names.push(take_name(name, taken));
        }
        for TypeUse { scope, node, request } in type_uses {
            self.scopes[scope].names.insert(node, names[request].clone());
        }
    }

    /// Names each union after the field that holds it.
    fn name_unions(&mut self, taken: &mut HashSet<String>) {
        let mut names = HashMap::new();
        for scope in &mut self.scopes {
            for (id, record) in scope.plan.records() {
                let owner = if id == ROOT { scope.body.clone() } else { scope.name(id).to_owned() };
                for field in &record.fields {
                    for (index, union) in named_unions(scope.plan, field.node).into_iter().enumerate() {
                        let name = names.entry((owner.clone(), &field.name, index)).or_insert_with(|| {
                            take_name(format!("{owner}{}{}", pascal(&field.name), "Item".repeat(index)), taken)
                        });
                        scope.names.insert(union, name.clone());
                    }
                }
            }
        }
    }
}

/// The unions in a field's type that need a name, outermost first. An optional value needs none.
fn named_unions(plan: &Plan, field_type: NodeId) -> Vec<NodeId> {
    let mut unions = Vec::new();
    let mut pending = vec![field_type];
    while let Some(id) = pending.pop() {
        match plan.node(id) {
            Node::Array(inner) | Node::Map(inner) => pending.push(*inner),
            Node::Union(branches) => {
                if plan.not_null(branches).count() != 1 {
                    unions.push(id);
                }
                pending.extend(branches);
            }
            _ => {}
        }
    }
    unions
}

/// Takes the preferred name, or else the first free one with a number added.
fn take_name(preferred: String, taken: &mut HashSet<String>) -> String {
    let mut name = preferred.clone();
    let mut number = 1;
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{preferred}{number}");
    }
    name
}

/// Every type that a value of `from` can hold, each after those that it holds. That includes `from` only if it can hold
/// itself. The search enters only the types that `follows` accepts.
pub(super) fn held_by(plan: &Plan, from: NodeId, follows: impl Fn(&Node) -> bool + Copy) -> Vec<NodeId> {
    fn visit(
        plan: &Plan,
        id: NodeId,
        follows: impl Fn(&Node) -> bool + Copy,
        seen: &mut HashSet<NodeId>,
        found: &mut Vec<NodeId>,
    ) {
        for Child { node: child, .. } in plan.node(id).children() {
            if follows(plan.node(child)) && seen.insert(child) {
                visit(plan, child, follows, seen, found);
                found.push(child);
            }
        }
    }
    let mut found = Vec::new();
    visit(plan, from, follows, &mut HashSet::new(), &mut found);
    found
}

fn inner_first(plan: &Plan) -> impl Iterator<Item = NodeId> {
    held_by(plan, ROOT, |_| true).into_iter().filter(|id| matches!(plan.node(*id), Node::Record(_) | Node::Enum(_)))
}

/// A text that is equal for two types exactly when one definition serves for both.
fn identity(plan: &Plan, id: NodeId) -> String {
    let held = Vec::from_iter(held_by(plan, id, |_| true).into_iter().chain([id]));
    let records = held.iter().filter_map(|id| plan.record(*id));
    let fields: Vec<_> =
        records.flat_map(|record| &record.fields).map(|field| (&field.default, field.sensitive)).collect();
    let spellings = held.iter().map(|id| match plan.node(*id) {
        Node::Enum(symbols) => format!("{:?}", symbols.labels),
        Node::Record(record) => format!("{:?}", record.tag),
        node => matches!(node, Node::Json).to_string(),
    });
    format!("{} {fields:?} {:?}", shape::canonical(plan, id), Vec::from_iter(spellings))
}
