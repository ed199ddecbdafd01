//! The types of all live contracts, each once, under the name that it has in every language.

use std::collections::{HashMap, HashSet};

use super::text::pascal;
use crate::avro::plan::{Node, NodeId, Plan, ROOT, short_name};
use crate::avro::shape;

use crate::{Contract, Contracts};

/// Names that generated code needs for itself.
const RESERVED: [&str; 9] = ["Box", "Contracts", "False", "None", "Option", "Self", "String", "True", "Vec"];

/// One contract, and the names of its types.
pub(super) struct Scope<'a> {
    pub contract: &'a Contract,
    pub plan: &'a Plan,
    pub is_newest: bool,
    /// The name of the root without its stamp.
    pub body: String,
    /// Its records and enums, each after those that it holds, and then its unions of several types.
    names: indexmap::IndexMap<NodeId, String>,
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
    /// The newest versions first.
    pub scopes: Vec<Scope<'a>>,
}

/// A type that wants a name, and how many newest versions use it.
struct Claim {
    scope: usize,
    wish: String,
    uses: usize,
}

impl<'a> Catalog<'a> {
    pub fn new(contracts: &'a Contracts) -> Self {
        let mut taken: HashSet<String> = RESERVED.map(Into::into).into();
        let live: Vec<&Contract> =
            contracts.iter().filter(|contract| !contract.retired).map(|contract| &**contract).collect();
        let is_newest = |at: usize| live.get(at + 1).is_none_or(|next| next.name != live[at].name);
        let mut order: Vec<usize> = (0..live.len()).collect();
        order.sort_by_key(|at| !is_newest(*at));
        let scope = |at: usize| {
            let (contract, name) = (live[at], pascal(&live[at].name));
            let body = claim(if is_newest(at) { name } else { format!("{name}V{}", contract.version) }, &mut taken);
            Scope { contract, plan: &contract.schema.plan, is_newest: is_newest(at), body, names: Default::default() }
        };
        let mut catalog = Self { contracts, scopes: order.into_iter().map(scope).collect() };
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

    /// The body that answers a contract.
    pub fn reply(&self, scope: &Scope<'_>) -> Option<&str> {
        let reply = self.contracts.find(scope.contract.reply.as_ref()?).ok()?;
        self.scopes.iter().find(|own| std::ptr::eq(own.contract, &**reply)).map(|own| own.body.as_str())
    }

    /// Of different types with one name, the one that most newest versions use keeps it.
    fn name_types(&mut self, taken: &mut HashSet<String>) {
        let mut claims = indexmap::IndexMap::<String, Claim>::new();
        let mut uses = Vec::new();
        for (at, scope) in self.scopes.iter().enumerate() {
            for id in inner_first(scope.plan) {
                let entry = claims.entry(identity(scope.plan, id));
                uses.push((at, id, entry.index()));
                let wish = pascal(short_name(scope.plan.node(id).branch_name()));
                entry.or_insert(Claim { scope: at, wish, uses: 0 }).uses += usize::from(scope.is_newest);
            }
        }
        let mut rivals = HashMap::<&str, Vec<usize>>::new();
        claims.values().for_each(|own| rivals.entry(&own.wish).or_default().push(own.uses));
        let name = |own: &Claim| {
            let (Claim { wish, .. }, scope) = (own, &self.scopes[own.scope]);
            let wins = rivals[wish.as_str()].iter().filter(|uses| **uses >= own.uses).count() == 1;
            let name = match () {
                () if wins && !taken.contains(wish) => wish.clone(),
                () if !scope.is_newest => format!("{wish}V{}", scope.contract.version),
                () if *wish == scope.body => format!("{wish}Record"),
                () => format!("{}{wish}", scope.body),
            };
            claim(name, taken)
        };
        let names: Vec<String> = claims.values().map(name).collect();
        for (scope, id, index) in uses {
            self.scopes[scope].names.insert(id, names[index].clone());
        }
    }

    /// A union is called after the field that holds it.
    fn name_unions(&mut self, taken: &mut HashSet<String>) {
        let mut names = HashMap::new();
        for scope in &mut self.scopes {
            for (id, record) in scope.plan.records() {
                let owner = if id == ROOT { scope.body.clone() } else { scope.name(id).to_owned() };
                for field in &record.fields {
                    let (mut pending, mut count) = (vec![field.node], 0);
                    while let Some(id) = pending.pop() {
                        let node = scope.plan.node(id);
                        if matches!(node, Node::Union(branches) if scope.plan.not_null(branches).count() != 1) {
                            let name =
                                || claim(format!("{owner}{}{}", pascal(&field.name), "Item".repeat(count)), taken);
                            scope.names.insert(
                                id,
                                names.entry((owner.clone(), &field.name, count)).or_insert_with(name).clone(),
                            );
                            count += 1;
                        }
                        pending
                            .extend(node.children().into_iter().filter(|(field, _)| field.is_none()).map(|(_, id)| id));
                    }
                }
            }
        }
    }
}

fn claim(wish: String, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{wish}{number}"));
    std::iter::once(wish.clone()).chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or(wish)
}

/// Every type that a value of `from` can hold, each after those that it holds. `from` is one only if it can hold itself.
pub(super) fn held_by(plan: &Plan, from: NodeId, follows: impl Fn(&Node) -> bool + Copy) -> Vec<NodeId> {
    fn visit(
        plan: &Plan,
        id: NodeId,
        follows: impl Fn(&Node) -> bool + Copy,
        seen: &mut HashSet<NodeId>,
        found: &mut Vec<NodeId>,
    ) {
        for (_, child) in plan.node(id).children() {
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

/// Equal for two types exactly when one definition serves for both.
fn identity(plan: &Plan, id: NodeId) -> String {
    let records = held_by(plan, id, |_| true).into_iter().chain([id]).filter_map(|id| plan.record(id));
    let fields: Vec<_> =
        records.flat_map(|record| &record.fields).map(|field| (&field.default, field.sensitive)).collect();
    format!("{} {fields:?}", shape::canonical(plan, id))
}
