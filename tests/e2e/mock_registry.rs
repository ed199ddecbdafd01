//! A registry that fails in the ways that a real one cannot be made to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use std::time::Duration;

use dropgate_testkit::free_port;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mood {
    #[default]
    Well,
    RefusesConnections,
    Hangs,
    Answers(u16),
    /// Says "schema not found" to everything, as some do to a client without permission.
    HidesAll,
}

#[derive(Default)]
pub struct State {
    pub mood: Mood,
    pub schemas: HashMap<u32, Value>,
    pub requests: usize,
    /// An id that it lacks the next time that it is asked.
    pub late: Option<u32>,
    /// The status and error code for what it lacks, in place of Confluent's.
    pub not_found: Option<(u16, u32)>,
    /// The statuses with which it fails the next requests, the last one first.
    pub failures: Vec<u16>,
    /// The id of each subject's only version.
    pub subjects: HashMap<String, u32>,
}

pub struct MockRegistry {
    pub url: String,
    pub state: Arc<Mutex<State>>,
}

impl MockRegistry {
    pub fn start() -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let state = Arc::<Mutex<State>>::default();
        let url = format!("http://{address}");
        let alive = Arc::downgrade(&state);
        std::thread::spawn(move || {
            let mut listener = None;
            while let Some(state) = alive.upgrade() {
                if state.lock().mood == Mood::RefusesConnections {
                    listener = None;
                } else {
                    let listener = listener.get_or_insert_with(|| TcpListener::bind(&address).unwrap());
                    listener.set_nonblocking(true).unwrap();
                    if let Ok((stream, _)) = listener.accept() {
                        std::thread::spawn(move || answer(stream, &state));
                    }
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        Self { url, state }
    }

    pub fn add(&self, id: u32, entry: Value) {
        self.state.lock().schemas.insert(id, entry);
    }

    pub fn turn(&self, mood: Mood) {
        self.state.lock().mood = mood;
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    stream.set_nonblocking(false).ok()?;
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split([' ', '?']).nth(1)?;
    let mut state = state.lock();
    state.requests += 1;
    let id = path.strip_prefix("/schemas/ids/").and_then(|id| id.parse().ok());
    let schema = id.filter(|id| state.late.take_if(|late| late == id).is_none()).and_then(|id| state.schemas.get(&id));
    let found = schema.cloned().or_else(|| under_subject(&state, path));
    let mood = state.failures.pop().map_or(state.mood, Mood::Answers);
    let (status, body) = match (mood, found) {
        (Mood::Hangs | Mood::RefusesConnections, _) => {
            drop(state);
            // Until the client gives up.
            return BufReader::new(&stream).lines().next().map(drop);
        }
        (Mood::Answers(status), _) => (status, json!({"error_code": status, "message": "trouble"})),
        (Mood::Well, Some(found)) => (200, found),
        _ => {
            let (status, code) = state.not_found.unwrap_or((404, 40403));
            (status, json!({"error_code": code, "message": "Schema not found"}))
        }
    };
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.to_string().len()
    )
    .ok()
}

fn under_subject(state: &State, path: &str) -> Option<Value> {
    let (subject, version) = path.strip_prefix("/subjects/")?.split_once("/versions")?;
    let id = state.subjects.get(subject)?;
    Some(if version.is_empty() { json!([1]) } else { json!({"id": id, "schema": state.schemas[id]["schema"]}) })
}
