//! `dropgate._native`: the door, the judge, the reader and the stage, for the Python package.
//!
//! No call here waits for long with the GIL, and the long waits take a time limit. The package loops over them, which
//! lets Python handle its signals in between.

mod client;
mod door;
mod fork;
mod from_python;
mod given;
mod handle;
mod opening;
mod pipeline;
mod place;
mod reader;
mod results;
mod shape;
mod shape_methods;
mod stage;
mod to_python;
mod wakeup_socket;

// The command in the wheel needs this. With it here too, the two share their builds.
use tracing_subscriber as _;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        client::Client,
        door::{Door, Flush},
        fork::{after_fork, before_fork},
        handle::Handle,
        pipeline::Pipeline,
        reader::Reader,
        shape::Shape,
        stage::{Stage, Task},
        wakeup_socket::WakeupSocket,
    };

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::fork::count_forks();
        Ok(())
    }
}
