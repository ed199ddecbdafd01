//! What `schemas pull` and `schemas import` print for one schema.

use dropgate_schemas::Adopted;
use serde::Serialize;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Adoption {
    Written {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        without: Vec<String>,
        written: String,
    },
    Present {
        present: String,
    },
    /// It is valid, and no contract by itself.
    Skipped {
        skipped: String,
    },
    LeftOut {
        error: String,
    },
}

impl From<Adopted> for Adoption {
    fn from(adopted: Adopted) -> Self {
        match adopted {
            Adopted::Written { path, left_out } => {
                Self::Written { written: path.display().to_string(), without: left_out }
            }
            Adopted::Present(present) => Self::Present { present },
        }
    }
}

impl Adoption {
    pub fn lines(&self, source: &str) -> Vec<String> {
        let (text, without) = match self {
            Self::Written { written, without } => (format!("written to {written}"), &without[..]),
            Self::Present { present } => (format!("there already, as {present}"), &[][..]),
            Self::Skipped { skipped } => (format!("no contract: {skipped}"), &[][..]),
            Self::LeftOut { error } => (format!("left out: {error}"), &[][..]),
        };
        let notes = without.iter().map(|note| format!("  without {note}"));
        [format!("{source}: {text}")].into_iter().chain(notes).collect()
    }
}
