//! A contract as one text, in which form it leaves its folder: for a route's topic, or for generated code.

use std::sync::Arc;

use serde_json::Value;

use crate::Contract;

/// The attributes with which generated code names its contract's project and route.
const PROJECT_ATTRIBUTE: &str = "dropgate.project";
const ROUTE_ATTRIBUTE: &str = "dropgate.route";

impl Contract {
    /// The whole contract as one file that imports nothing. [`from_text`](Self::from_text) reads it back.
    pub fn to_text(&self) -> String {
        self.to_json().to_string()
    }

    /// A copy that names its route, for the generator.
    pub fn with_route(&self, route: &str) -> Arc<Self> {
        self.with_attribute(ROUTE_ATTRIBUTE, route)
    }

    /// The same for its project.
    pub fn with_project(&self, project: &str) -> Arc<Self> {
        self.with_attribute(PROJECT_ATTRIBUTE, project)
    }

    fn with_attribute(&self, name: &str, value: &str) -> Arc<Self> {
        let mut json = self.to_json();
        json[name] = value.into();
        self.compile_copy(&json)
    }

    /// A copy that can outlive this one.
    pub fn to_shared(&self) -> Arc<Self> {
        self.compile_copy(&self.to_json())
    }

    /// The route that generated code has named for this contract.
    pub fn route(&self) -> Option<String> {
        self.attribute(ROUTE_ATTRIBUTE)
    }

    /// The project that generated code has named for it.
    pub fn project(&self) -> Option<String> {
        self.attribute(PROJECT_ATTRIBUTE)
    }

    fn attribute(&self, name: &str) -> Option<String> {
        self.schema.self_contained()[name].as_str().map(Into::into)
    }

    fn to_json(&self) -> Value {
        let mut json = self.schema.self_contained();
        if self.retired {
            json["retired"] = true.into();
        }
        if let Some(reply) = &self.reply {
            json["reply"] = reply.as_str().into();
        }
        json
    }

    fn compile_copy(&self, json: &Value) -> Arc<Self> {
        let copy = Self::from_text(&format!("{self}.avsc"), &json.to_string());
        Arc::new(copy.expect("a contract's own text loads"))
    }
}

#[cfg(test)]
mod tests {
    use crate::Contracts;

    #[test]
    fn a_copy_has_the_same_hash_and_only_a_named_one_has_a_route() {
        let contracts = Contracts::from_files(&Contracts::REFERENCE_FILES).unwrap();
        let copies: Contracts = contracts.iter().map(|contract| contract.to_shared()).collect();
        assert_eq!(copies.hash(), contracts.hash());

        let contract = contracts.find("step_drop").unwrap();
        let named = contract.with_route("billing");
        assert_eq!(contract.route(), None);
        assert_eq!(named.to_shared().route().as_deref(), Some("billing"));
        assert_eq!(named.schema.shape(), contract.schema.shape());
    }
}
