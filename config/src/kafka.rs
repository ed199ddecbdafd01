//! The `[kafka]` table.

use std::collections::BTreeMap;
use std::path::Path;

use crate::section::Section;

pub(crate) const BROKERS: &str = "bootstrap.servers";

/// librdkafka properties, by name.
pub type KafkaProperties = BTreeMap<String, String>;

/// The Kafka client's opinion of the user's properties. Each `Err` is the rest of a sentence about the setting.
pub trait KafkaCheck {
    fn check_property(&self, key: &str, value: &str) -> Result<(), String>;
    /// Finds what is wrong only when the properties are taken together.
    fn check_together(&self, properties: &KafkaProperties) -> Result<(), String>;
}

/// Paths in the properties are relative to `folder`.
pub(crate) fn parse(mut section: Section<'_>, folder: &Path, check: &dyn KafkaCheck) -> KafkaProperties {
    let mut properties = section.take_all_as_text();
    for (key, value) in &mut properties {
        if (key.starts_with("ssl.") || key.starts_with("https.")) && key.ends_with(".location") && value != "probe" {
            let path = folder.join(&value);
            if let Err(error) = path.metadata() {
                section.problem(key, format!("names {}: {error}", path.display()));
            }
            *value = path.to_string_lossy().into();
        }
        if let Err(problem) = check.check_property(key, value) {
            section.problem(key, problem);
        }
    }
    if let Some(brokers) = properties.remove("metadata.broker.list") {
        properties.insert(BROKERS.into(), brokers);
    }
    // Without a protocol, librdkafka would ignore these and send everything in the clear.
    let has_protocol = properties.get("security.protocol").is_some_and(|name| !name.is_empty());
    for (part, needs) in [("ssl", "SSL or SASL_SSL"), ("sasl", "SASL_SSL or SASL_PLAINTEXT")] {
        if !has_protocol && properties.keys().any(|key| key.split('.').next() == Some(part)) {
            let problem = format!("is missing, so `{part}.*` would be ignored; set it to {needs}");
            section.problem("security.protocol", problem);
        }
    }
    properties.entry(BROKERS.into()).or_insert("localhost:9092".into());
    properties
}
