//! Wakes an asyncio loop through a socket, so that no thread of ours ever takes the GIL.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use parking_lot::Mutex;
use pyo3::prelude::*;

struct Inner {
    /// The ids of the waiters that were woken. The socket holds one byte while this is not empty.
    woken: Mutex<Vec<u64>>,
    writer: UnixStream,
    reader: UnixStream,
}

struct SocketWaker {
    socket: Weak<Inner>,
    waiter_id: u64,
}

impl Wake for SocketWaker {
    fn wake(self: Arc<Self>) {
        let Some(socket) = self.socket.upgrade() else { return };
        let mut woken = socket.woken.lock();
        if woken.is_empty() {
            // The socket is empty and both ends are open, so this cannot fail.
            let _ = (&socket.writer).write_all(&[0]);
        }
        woken.push(self.waiter_id);
    }
}

/// A socket that becomes readable when one of its wakers is woken.
#[pyclass(frozen, module = "dropgate._native")]
pub struct WakeupSocket(Arc<Inner>);

impl WakeupSocket {
    pub fn waker(&self, waiter_id: u64) -> Waker {
        Arc::new(SocketWaker { socket: Arc::downgrade(&self.0), waiter_id }).into()
    }
}

#[pymethods]
impl WakeupSocket {
    #[new]
    fn new() -> PyResult<Self> {
        let (writer, reader) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self(Arc::new(Inner { woken: Mutex::default(), writer, reader })))
    }

    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    /// The ids of the waiters that were woken since the last call.
    fn take_woken(&self) -> Vec<u64> {
        let mut woken = self.0.woken.lock();
        // There is no byte to read if the loop has called without a cause.
        let _ = (&self.0.reader).read_exact(&mut [0]);
        std::mem::take(&mut woken)
    }
}
