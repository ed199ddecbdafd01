//! A wire on loopback that can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

#[derive(Default)]
struct Wire {
    is_cut: AtomicBool,
    loses_answers: AtomicBool,
    streams: Mutex<Vec<Weak<TcpStream>>>,
}

/// Passes connections on to a port, until it is dropped.
pub struct Relay {
    pub address: String,
    wire: Arc<Wire>,
}

impl Relay {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Arc::<Wire>::default();
        let address = listener.local_addr().unwrap().to_string();
        let alive = Arc::downgrade(&wire);
        std::thread::spawn(move || {
            for (client, wire) in listener.incoming().flatten().map_while(|client| Some((client, alive.upgrade()?))) {
                let mut streams = wire.streams.lock();
                if !wire.is_cut.load(SeqCst)
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", port))
                {
                    let [client, server] = [client, server].map(Arc::new);
                    streams.retain(|stream| stream.strong_count() > 0);
                    streams.push(Arc::downgrade(&client));
                    pump(client.clone(), server.clone(), None);
                    pump(server, client, Some(wire.clone()));
                }
            }
        });
        Self { address, wire }
    }

    /// Requests still arrive and take effect, but no client learns of it.
    pub fn lose_answers(&self) {
        self.wire.loses_answers.store(true, SeqCst);
    }

    /// Ends every connection, and each new one at once.
    pub fn cut(&self) {
        self.wire.is_cut.store(true, SeqCst);
        for stream in self.wire.streams.lock().drain(..).filter_map(|stream| stream.upgrade()) {
            // The other side may have closed it already.
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn mend(&self) {
        self.wire.loses_answers.store(false, SeqCst);
        self.wire.is_cut.store(false, SeqCst);
    }
}

fn pump(from: Arc<TcpStream>, to: Arc<TcpStream>, answers_on: Option<Arc<Wire>>) {
    // The other side may have closed it already.
    let _ = to.set_nodelay(true);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&*from).read(&mut buffer) {
            let is_lost = answers_on.as_ref().is_some_and(|wire| wire.loses_answers.load(SeqCst));
            if !is_lost && (&*to).write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        for stream in [from, to] {
            // The other side may have closed it already.
            let _ = stream.shutdown(Shutdown::Both);
        }
    });
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        // The listener ends at its next connection.
        self.wire = Arc::default();
        drop(TcpStream::connect(&self.address));
    }
}
