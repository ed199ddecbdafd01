//! The seam: the types that the planner and the researcher both import, generated from the contracts.

include!(concat!(env!("OUT_DIR"), "/contracts.rs"));
