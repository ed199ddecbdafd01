//! The schemas of Avro keys that need no contract. Their ids are fixed, so all gates and releases agree on them.

use std::sync::{Arc, LazyLock};

use dropgate_schemas::{Locked, Schema};
use uuid::Uuid;

/// No lock gives out these ids: old locks count from 1, and new ids start at 1,000,000.
const FIRST_ID: u32 = 999_001;
const GUID_NAMESPACE: Uuid = uuid::uuid!("0f6a3c1e-8b52-4d97-a4e0-5c27d9b1f863");

/// In the order of their ids. Append only.
const SCHEMAS: [&str; 8] = [
    r#""string""#,
    r#""long""#,
    r#""int""#,
    r#""bytes""#,
    r#""double""#,
    r#""float""#,
    r#""boolean""#,
    r#"{"type": "string", "logicalType": "uuid"}"#,
];

pub(super) static KEY_SCHEMAS: LazyLock<Vec<Locked>> = LazyLock::new(|| {
    let lock = |(id, text): (u32, &str)| Locked {
        id,
        guid: Uuid::new_v5(&GUID_NAMESPACE, text.as_bytes()),
        contract: String::new(),
        version: 1,
        schema: Arc::new(Schema::parse(text, &[]).expect("a primitive type is a schema")),
    };
    (FIRST_ID..).zip(SCHEMAS).map(lock).collect()
});
