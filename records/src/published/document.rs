//! Published texts. Each is compiled when it is first needed, so a large set costs a program only what it uses.

use std::sync::{Arc, OnceLock};

use dropgate_schemas::{Contract, Locked, Schema};

use super::entry::ClaimedId;

#[derive(Debug)]
pub struct ContractDocument {
    file_name: String,
    text: String,
    compiled: OnceLock<Option<Arc<Contract>>>,
}

impl ContractDocument {
    pub(super) fn new(contract: &str, version: u32, text: String) -> Self {
        Self { file_name: format!("{contract}.v{version}.avsc"), text, compiled: OnceLock::new() }
    }

    /// `None` if it does not load, as when it needs a later release.
    pub fn contract(&self) -> Option<&Arc<Contract>> {
        self.compiled.get_or_init(|| Contract::from_text(&self.file_name, &self.text).ok().map(Arc::new)).as_ref()
    }
}

#[derive(Debug)]
pub(super) struct SchemaDocument {
    text: String,
    compiled: OnceLock<Option<Arc<Schema>>>,
}

impl SchemaDocument {
    pub fn new(text: String) -> Self {
        Self { text, compiled: OnceLock::new() }
    }
}

/// What an id stands for on a route.
#[derive(Clone, Debug)]
pub struct PublishedSchema {
    pub claim: ClaimedId,
    pub(super) schema: Option<Arc<SchemaDocument>>,
    pub(super) document: Option<Arc<ContractDocument>>,
}

impl PublishedSchema {
    /// The id as an entry of a lock. `None` if its schema is not in the topic, or does not parse.
    pub fn locked(&self) -> Option<Locked> {
        let SchemaDocument { text, compiled } = self.schema.as_deref()?;
        let schema = compiled.get_or_init(|| Schema::parse(text, &[]).ok().map(Arc::new)).clone()?;
        let ClaimedId { id, guid, contract, version, .. } = self.claim.clone();
        Some(Locked { id, guid, contract, version, schema })
    }

    /// The last contract of this shape that a gate has published.
    pub fn contract(&self) -> Option<&Arc<Contract>> {
        self.document.as_ref()?.contract()
    }
}
