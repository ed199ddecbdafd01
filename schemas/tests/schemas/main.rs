//! The judge, the JSON form and the loader, through the crate's public interface.

mod adopting;
mod allocation;
mod constraints;
mod digest;
mod edges;
mod evolution;
mod importing_avro;
mod importing_json_schema;
mod json_form;
mod loading;
mod lock;
mod lowering_properties;
mod paths;
mod patterns;
mod rules;
mod shapes;
mod spellings;
mod stamps;
mod strategies;
mod support;
mod walker_properties;
