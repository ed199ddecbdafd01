//! Wakes an asyncio loop through a socket, so that no thread of ours ever takes the GIL.

use parking_lot::Mutex;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use pyo3::prelude::*;

struct Rope {
    rung: Mutex<Vec<u64>>,
    writer: UnixStream,
    reader: UnixStream,
}

struct Pull(Weak<Rope>, u64);

impl Wake for Pull {
    fn wake(self: Arc<Self>) {
        let Some(rope) = self.0.upgrade() else { return };
        let mut rung = rope.rung.lock();
        if rung.is_empty() {
            // The socket holds at most this byte, so it has room.
            (&rope.writer).write_all(&[0]).unwrap_or_default();
        }
        rung.push(self.1);
    }
}

#[pyclass(frozen, module = "dropgate._native")]
pub struct Bell(Arc<Rope>);

impl Bell {
    pub fn waker(&self, number: u64) -> Waker {
        Arc::new(Pull(Arc::downgrade(&self.0), number)).into()
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        let (writer, reader) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self(Arc::new(Rope { rung: Mutex::default(), writer, reader })))
    }

    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    fn rung(&self) -> Vec<u64> {
        let mut rung = self.0.rung.lock();
        (&self.0.reader).read_exact(&mut [0]).unwrap_or_default();
        std::mem::take(&mut rung)
    }
}
