//! How the gate tells an operator's replay from a producer's claim to be one.
//!
//! A replay draws a key, commits it in the ledger, and signs each record with it. Producers cannot read the ledger.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The name of a [`ReplayKey`], which does not give the key away.
pub type ReplayKeyId = [u8; 8];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ReplayKey(String);

/// What a proof covers: a record's lineage header, key and value.
pub type Signed<'a> = [Option<&'a [u8]>; 3];

/// The value of a `dropgate.proof` header: the key's id and an HMAC-SHA-256, in hex.
pub struct Proof {
    pub key_id: ReplayKeyId,
    signature: [u8; 32],
}

impl Proof {
    pub fn parse(header: &[u8]) -> Option<Self> {
        let (key_id, signature) = header.split_at_checked(2 * size_of::<ReplayKeyId>())?;
        Some(Self { key_id: hex::FromHex::from_hex(key_id).ok()?, signature: hex::FromHex::from_hex(signature).ok()? })
    }
}

impl ReplayKey {
    pub fn random() -> Self {
        Self(hex::encode(rand::random::<[u8; 16]>()))
    }

    pub fn id(&self) -> ReplayKeyId {
        *Sha256::digest(&self.0).first_chunk().expect("a hash has 32 bytes")
    }

    /// The value of the proof's header.
    pub fn sign(&self, parts: Signed<'_>) -> String {
        hex::encode(self.id()) + &hex::encode(self.mac(parts).finalize().into_bytes())
    }

    pub fn has_signed(&self, parts: Signed<'_>, proof: &Proof) -> bool {
        self.mac(parts).verify_slice(&proof.signature).is_ok()
    }

    fn mac(&self, parts: Signed<'_>) -> Hmac<Sha256> {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.0.as_bytes()).expect("HMAC takes a key of any length");
        for part in parts {
            mac.update(&part.map_or(-1, |bytes| bytes.len() as i64).to_be_bytes());
            mac.update(part.unwrap_or_default());
        }
        mac
    }
}

#[test]
fn a_proof_holds_only_for_its_own_key_and_bytes() {
    let key = ReplayKey::random();
    let parts: Signed<'_> = [Some(b"lineage"), None, Some(b"value")];
    let proof = Proof::parse(key.sign(parts).as_bytes()).unwrap();
    assert!(proof.key_id == key.id() && key.has_signed(parts, &proof));
    assert!(!ReplayKey::random().has_signed(parts, &proof));
    let others: [Signed<'_>; 3] = [
        [Some(b"lineage"), Some(b""), Some(b"value")],
        [Some(b"lineagev"), None, Some(b"alue")],
        [Some(b"lineage"), None, Some(b"other")],
    ];
    assert!(others.into_iter().all(|other| !key.has_signed(other, &proof)));
}
