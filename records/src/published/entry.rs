//! The stored format of the contracts topic: one JSON object for each record, with `v` and `kind`.

use std::fmt;

use dropgate_schemas::{Contract, Limits, Locked, Schema};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

const FORMAT: u32 = 1;

/// The first 128 bits of a text's SHA-256, in hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        Self(hex::encode(&Sha256::digest(text)[..16]))
    }

    pub fn of_shape(schema: &Schema) -> Self {
        Self::of(schema.shape())
    }
}

impl From<&str> for Fingerprint {
    fn from(hex: &str) -> Self {
        Self(hex.into())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One record of the topic. Schemas and contracts have records of their own, so a change repeats only what changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    /// The plain Avro of a shape.
    Schema {
        shape: Fingerprint,
        text: String,
    },
    /// A contract's file, with its rules and sensitive fields.
    Contract {
        contract: String,
        version: u32,
        text: String,
    },
    /// A request for ids. It counts whole, or not at all if an earlier claim has one of them for another shape.
    Claim {
        nonce: Uuid,
        ids: Vec<ClaimedId>,
    },
    Set(ContractSet),
    Gate(Presence),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimedId {
    pub id: u32,
    pub guid: Uuid,
    pub contract: String,
    pub version: u32,
    pub shape: Fingerprint,
}

impl ClaimedId {
    pub fn new(id: u32, contract: &Contract) -> Self {
        Self {
            id,
            guid: Locked::guid_of(contract),
            contract: contract.name.clone(),
            version: contract.version,
            shape: Fingerprint::of_shape(&contract.schema),
        }
    }
}

impl From<&Locked> for ClaimedId {
    fn from(locked: &Locked) -> Self {
        Self {
            id: locked.id,
            guid: locked.guid,
            contract: locked.contract.clone(),
            version: locked.version,
            shape: Fingerprint::of_shape(&locked.schema),
        }
    }
}

/// What one gate's folder and config say about the route.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContractSet {
    pub project: Option<String>,
    pub route: String,
    pub staging: String,
    pub sink: String,
    pub verdicts: String,
    pub reports: Option<Reports>,
    pub limits: Limits,
    pub is_embedded: bool,
    /// The hash of the folder, as the gate's health shows it.
    pub hash: String,
    pub contracts: Vec<SetMember>,
}

impl ContractSet {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&serde_json::to_string(self).expect("a set is plain data"))
    }

    /// The contract of this shape: the live one, or else the newest retired one.
    pub fn member(&self, shape: &Fingerprint) -> Option<&SetMember> {
        self.contracts.iter().filter(|member| member.shape == *shape).max_by_key(|member| !member.retired)
    }
}

/// The topic and the schema id with which doors report their refusals.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reports {
    pub staging: String,
    pub id: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetMember {
    pub contract: String,
    pub version: u32,
    pub retired: bool,
    pub shape: Fingerprint,
    /// That of its [`Entry::Contract`].
    pub document: Fingerprint,
    /// `None` until an external registry has given it.
    pub id: Option<u32>,
}

impl SetMember {
    pub fn new(contract: &Contract, id: Option<u32>) -> Self {
        Self {
            contract: contract.name.clone(),
            version: contract.version,
            retired: contract.retired,
            shape: Fingerprint::of_shape(&contract.schema),
            document: document_fingerprint(&contract.name, contract.version, &contract.to_text()),
            id,
        }
    }
}

pub(super) fn document_fingerprint(contract: &str, version: u32, text: &str) -> Fingerprint {
    Fingerprint::of(&format!("{contract}.v{version} {text}"))
}

/// A gate's heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub gate: String,
    /// The set of its own folder.
    pub set: Fingerprint,
    /// The time at which it took that set up, in milliseconds.
    pub since: i64,
    /// The sets of other gates whose contracts it judges too.
    pub borrows: Vec<Fingerprint>,
    /// The number of ids that the route had, by which a reader of the topic notices that it has missed some.
    pub ids: usize,
    pub stopped: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<E> {
    v: u32,
    #[serde(flatten)]
    entry: E,
}

impl Entry {
    pub fn of_schema(schema: &Schema) -> Self {
        Self::Schema { shape: Fingerprint::of_shape(schema), text: schema.plain_avro().to_string() }
    }

    pub fn of_contract(contract: &Contract) -> Self {
        Self::Contract { contract: contract.name.clone(), version: contract.version, text: contract.to_text() }
    }

    /// `None` for a record of a later format, or of none.
    pub fn parse(value: &[u8]) -> Option<Self> {
        let stored: Versioned<Self> = serde_json::from_slice(value).ok()?;
        (stored.v == FORMAT).then_some(stored.entry)
    }

    pub fn to_value(&self) -> Vec<u8> {
        serde_json::to_vec(&Versioned { v: FORMAT, entry: self }).expect("an entry is plain data")
    }

    /// Each claim has a key of its own, so that compaction never changes which one came first.
    pub fn key(&self) -> String {
        match self {
            Self::Schema { shape, .. } => format!("schema/{shape}"),
            Self::Contract { contract, version, text } => {
                format!("contract/{}", document_fingerprint(contract, *version, text))
            }
            Self::Claim { nonce, .. } => format!("claim/{nonce}"),
            Self::Set(set) => format!("{SET_KEY}{}", set.fingerprint()),
            Self::Gate(presence) => Self::gate_key(&presence.gate),
        }
    }

    pub fn gate_key(gate: &str) -> String {
        format!("{GATE_KEY}{gate}")
    }
}

pub(super) const GATE_KEY: &str = "gate/";
pub(super) const SET_KEY: &str = "set/";
