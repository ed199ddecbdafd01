//! The door's OpenAPI document: the fixed part from `openapi.json`, and a path for each live contract.

use dropgate_bus::Project;
use dropgate_schemas::codegen::json_schema;
use serde_json::{Value, json};

pub(super) fn document(project: &Project) -> Value {
    let mut document: Value = serde_json::from_str(include_str!("openapi.json")).expect("the document is JSON");
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    let template = document["paths"].as_object_mut().and_then(|paths| paths.shift_remove("/v1/drops/CONTRACT"));
    let template = template.expect("the document has the template of a contract's path");
    for route in project.config.routes.iter().filter(|route| !route.is_built_in()) {
        for contract in project.contracts_of(route).iter().filter(|contract| !contract.retired) {
            let location = format!("#/components/schemas/{contract}");
            document["components"]["schemas"][contract.to_string()] = json_schema(contract, &location, true);
            let mut path = template.clone();
            path["post"]["operationId"] = format!("publish_{contract}").replace(['.', '-'], "_").into();
            path["post"]["summary"] = format!("Publish {contract}").into();
            if let Value::Object(media_types) = &mut path["post"]["requestBody"]["content"] {
                for media_type in media_types.values_mut() {
                    media_type["schema"] = json!({"$ref": location});
                }
            }
            document["paths"][format!("/v1/drops/{contract}")] = path;
        }
    }
    document
}
