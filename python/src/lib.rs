//! `dropgate._native`: the door, the judge and the reader, for the Python package.
//!
//! No call here waits for long with the GIL, and the long waits take a time limit. The package loops over them, which
//! lets Python handle its signals in between.

mod bell;
mod client;
mod door;
mod fork;
mod from_python;
mod opening;
mod pipeline;
mod reader;
mod results;
mod shape;
mod ticket;
mod to_python;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        bell::Bell,
        client::Client,
        door::{Door, Flush},
        fork::{after_fork, before_fork},
        pipeline::Pipeline,
        reader::Reader,
        shape::Shape,
        ticket::Ticket,
    };
}
