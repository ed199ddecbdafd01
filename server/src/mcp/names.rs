//! The names of the tools that publish.
//!
//! A name depends only on what it stands for, so it never moves to another contract when the folder changes.

use uuid::Uuid;

pub(super) const PREFIX: &str = "publish_";
/// The limit of the models' APIs, which take only letters, digits, `_` and `-`.
const MAX_LENGTH: usize = 64;
const HASH_DIGITS: usize = 8;
/// Changing it would rename tools.
const HASH_NAMESPACE: Uuid = uuid::uuid!("0f5b8d1e-7c42-4a93-b6e0-3d29c8a71f54");

/// `publish_CONTRACT[_vN][_on_ROUTE]`. If that is too long, or could stand for something else, it ends in a hash.
pub(super) fn tool_name(contract: &str, version: Option<u32>, route: Option<&str>) -> String {
    let version = version.map(|version| format!("_v{version}")).unwrap_or_default();
    let on_route = route.map(|route| format!("_on_{route}")).unwrap_or_default();
    let mut name = format!("{PREFIX}{contract}{version}{on_route}");
    if name.len() <= MAX_LENGTH && name.chars().all(is_legal) && !has_marker(contract) {
        return name;
    }
    name = name.replace(|character| !is_legal(character), "_");
    name.truncate(MAX_LENGTH - HASH_DIGITS - 1);
    let hash = Uuid::new_v5(&HASH_NAMESPACE, format!("{contract}/{version}/{on_route}").as_bytes());
    format!("{name}_{}", &hash.simple().to_string()[..HASH_DIGITS])
}

fn is_legal(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Whether a part of a contract's name could be read as a version, or as the start of a route.
fn has_marker(contract: &str) -> bool {
    let is_version = |word: &str| word.strip_prefix('v').is_some_and(|digits| digits.parse::<u32>().is_ok());
    contract.split('_').skip(1).any(|word| word == "on" || is_version(word))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn an_ordinary_name_is_plain() {
        assert_eq!(tool_name("step_drop", None, None), "publish_step_drop");
        assert_eq!(tool_name("step-drop", Some(2), Some("eu")), "publish_step-drop_v2_on_eu");
    }

    #[test]
    fn names_that_look_alike_stay_legal_and_apart() {
        let long = "a".repeat(127);
        let contracts = ["a", "a.b", "a_b", "a_v1", "a_on", "a_on_eu", &format!("{long}1"), &format!("{long}2")];
        let mut names = HashSet::new();
        for contract in contracts {
            for version in [None, Some(1), Some(u32::MAX)] {
                for route in [None, Some("eu"), Some("on_eu"), Some("e.u"), Some("e_u"), Some("é")] {
                    let name = tool_name(contract, version, route);
                    assert!(name.len() <= MAX_LENGTH && name.chars().all(is_legal), "{name}");
                    assert!(names.insert(name.clone()), "{name}");
                }
            }
        }
    }
}
