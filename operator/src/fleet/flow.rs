//! What the drops of one edge have in common.

/// An agent and a contract that it publishes. Either is `None` where a record does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Flow {
    pub agent: Option<String>,
    pub contract: Option<String>,
}
