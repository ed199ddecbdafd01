//! The door's OpenAPI document: the fixed part from `openapi.json`, and a path for each live contract.

use dropgate_bus::Project;
use dropgate_schemas::codegen::json_schema;
use serde_json::{Value, json};

pub(super) fn document(project: &Project) -> Value {
    let mut document: Value = serde_json::from_str(include_str!("openapi.json")).expect("the document is JSON");
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    let template = document["paths"]
        .as_object_mut()
        .and_then(|paths| paths.shift_remove("/v1/drops/CONTRACT"))
        .unwrap_or_default();
    let routes = project.config.routes.iter().filter(|route| !route.is_built_in());
    for contract in
        routes.flat_map(|route| Vec::from_iter(project.contracts_of(route).iter().cloned())).filter(|own| !own.retired)
    {
        let location = format!("#/components/schemas/{contract}");
        document["components"]["schemas"][contract.to_string()] = json_schema(&contract, &location, true);
        let mut path = template.clone();
        path["post"]["operationId"] = format!("publish_{contract}").replace(['.', '-'], "_").into();
        path["post"]["summary"] = format!("Publish {contract}").into();
        for media in
            path["post"]["requestBody"]["content"].as_object_mut().into_iter().flat_map(|types| types.values_mut())
        {
            media["schema"] = json!({"$ref": location});
        }
        document["paths"][format!("/v1/drops/{contract}")] = path;
    }
    document
}
