//! A wire on loopback that can be cut, or made long.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The bytes that may be on their way in one direction of a connection are at most this many reads.
const READS_UNDER_WAY: usize = 256;

#[derive(Default)]
struct Wire {
    is_cut: AtomicBool,
    loses_answers: AtomicBool,
    delay: Mutex<Duration>,
    /// The topic whose next batch the broker is to turn away.
    turns_away: Mutex<Option<String>>,
    streams: Mutex<Vec<Weak<TcpStream>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Answers,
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
                    pump(client.clone(), server.clone(), wire.clone(), Direction::Requests);
                    pump(server, client, wire.clone(), Direction::Answers);
                }
            }
        });
        Self { address, wire }
    }

    /// Connections that are opened from now on take this long in each direction.
    pub fn set_delay(&self, each_way: Duration) {
        *self.wire.delay.lock() = each_way;
    }

    /// Makes a Kafka broker answer the topic's next batch as one does that does not know the partition yet.
    pub fn turn_away_next_batch(&self, topic: &str) {
        *self.wire.turns_away.lock() = Some(topic.into());
    }

    pub fn has_turned_away(&self) -> bool {
        self.wire.turns_away.lock().is_none()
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

/// If `bytes` begin a Produce request for the topic, gives it a partition that does not exist, and is true.
fn misdirect(bytes: &mut [u8], topic: &str) -> bool {
    let is_produce = bytes.get(4..6) == Some(&[0, 0]);
    // The name is followed by the number of partitions, which is 1, as a compact length.
    let pattern = [topic.as_bytes(), &[2]].concat();
    let found = bytes.windows(pattern.len()).take(400).position(|window| window == pattern).filter(|_| is_produce);
    found.map(|at| bytes[at + pattern.len()..][..4].copy_from_slice(&999_999_i32.to_be_bytes())).is_some()
}

fn pump(from: Arc<TcpStream>, to: Arc<TcpStream>, wire: Arc<Wire>, direction: Direction) {
    // The other side may have closed it already.
    let _ = to.set_nodelay(true);
    std::thread::spawn(move || {
        let delay = *wire.delay.lock();
        let line = (!delay.is_zero()).then(|| DelayLine::to(to.clone(), delay));
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&*from).read(&mut buffer) {
            let bytes = &mut buffer[..length];
            match direction {
                Direction::Answers if wire.loses_answers.load(SeqCst) => continue,
                Direction::Answers => {}
                Direction::Requests => _ = wire.turns_away.lock().take_if(|topic| misdirect(bytes, topic)),
            }
            let is_passed = line.as_ref().map_or_else(|| (&*to).write_all(bytes).is_ok(), |line| line.pass(bytes));
            if !is_passed {
                break;
            }
        }
        if let Some(line) = line {
            line.finish();
        }
        for stream in [from, to] {
            // The other side may have closed it already.
            let _ = stream.shutdown(Shutdown::Both);
        }
    });
}

/// A thread that writes bytes a fixed time after it gets them.
struct DelayLine {
    delay: Duration,
    sender: mpsc::SyncSender<(Instant, Vec<u8>)>,
    thread: std::thread::JoinHandle<()>,
}

impl DelayLine {
    fn to(stream: Arc<TcpStream>, delay: Duration) -> Self {
        let (sender, receiver) = mpsc::sync_channel::<(Instant, Vec<u8>)>(READS_UNDER_WAY);
        let thread = std::thread::spawn(move || {
            for (due, bytes) in receiver {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                if (&*stream).write_all(&bytes).is_err() {
                    return;
                }
            }
        });
        Self { delay, sender, thread }
    }

    /// False once the other side has closed the stream.
    fn pass(&self, bytes: &[u8]) -> bool {
        self.sender.send((Instant::now() + self.delay, bytes.to_vec())).is_ok()
    }

    fn finish(self) {
        drop(self.sender);
        self.thread.join().unwrap();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        // The listener ends at its next connection.
        self.wire = Arc::default();
        drop(TcpStream::connect(&self.address));
    }
}
