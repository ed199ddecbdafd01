//! The thread that gives one login's tokens to all of a process's clients.
//!
//! librdkafka asks for a token only while its client is polled, and each client for its own. Here one request serves
//! them all, the idle ones too.

use std::ffi::{CString, c_char};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rdkafka::bindings as c;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;

use crate::clock::now_millis;
use crate::login::{Login, Token};

const MIN_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(8);
/// The wall clock may jump, as when a machine has been asleep.
const MAX_SLEEP_MILLIS: i64 = 10_000;

/// They stay for the life of the process, so that a token outlasts the clients that have used it.
static RENEWERS: Mutex<Vec<Arc<Renewer>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq)]
struct NativeClient(*mut c::rd_kafka_t);

// SAFETY: librdkafka's clients are thread-safe.
unsafe impl Send for NativeClient {}

struct Renewer {
    login: Login,
    /// A forked child has its parent's renewers, but not their threads.
    process: u32,
    state: Mutex<State>,
    clients_left: Condvar,
}

#[derive(Default)]
struct State {
    clients: Vec<NativeClient>,
    token: Option<Token>,
    /// The failure of the last request.
    problem: Option<String>,
    has_thread: bool,
}

impl State {
    fn valid_token(&self) -> Option<&Token> {
        self.token.as_ref().filter(|token| token.expires_at > now_millis())
    }
}

/// A client gets tokens until this is dropped.
pub(super) struct Subscription {
    renewer: Arc<Renewer>,
    client: usize,
}

impl Subscription {
    /// # Safety
    /// `client` outlives the result.
    pub unsafe fn new(login: Login, client: *mut c::rd_kafka_t) -> std::io::Result<Self> {
        let renewer = Renewer::of(login);
        let mut state = renewer.state.lock();
        if !state.has_thread {
            let running = renewer.clone();
            std::thread::Builder::new().name("tokens".into()).spawn(move || running.run())?;
            state.has_thread = true;
        }
        state.clients.push(NativeClient(client));
        if let Some(token) = state.valid_token()
            && let Err(cause) = renewer.hand_over(token, NativeClient(client))
        {
            state.problem = Some(cause);
        }
        drop(state);
        Ok(Self { renewer, client: client.addr() })
    }

    /// The reason why there is no valid token.
    pub fn problem(&self) -> Option<String> {
        let state = self.renewer.state.lock();
        state.problem.clone().filter(|_| state.valid_token().is_none())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.renewer.state.lock();
        state.clients.retain(|NativeClient(client)| client.addr() != self.client);
        if state.clients.is_empty() {
            self.renewer.clients_left.notify_all();
        }
    }
}

impl Renewer {
    fn of(login: Login) -> Arc<Self> {
        let process = std::process::id();
        let mut all = RENEWERS.lock();
        if let Some(known) = all.iter().find(|known| known.process == process && known.login == login) {
            return known.clone();
        }
        let renewer = Arc::new(Self { login, process, state: Mutex::default(), clients_left: Condvar::new() });
        all.push(renewer.clone());
        renewer
    }

    /// Returns once no client is left.
    fn run(&self) {
        let mut retry_delay = MIN_RETRY_DELAY;
        let mut state = self.state.lock();
        while !state.clients.is_empty() {
            let millis_left = state.token.as_ref().map_or(0, |token| token.renew_at - now_millis());
            let pause = if millis_left > 0 {
                Duration::from_millis(millis_left.min(MAX_SLEEP_MILLIS) as u64)
            } else if let Err(cause) = self.renew(&mut state) {
                if state.problem.as_ref() != Some(&cause) {
                    tracing::warn!(cause, "cannot log in to Kafka; trying again");
                }
                state.problem = Some(cause);
                retry_delay = (2 * retry_delay).min(MAX_RETRY_DELAY);
                retry_delay
            } else {
                retry_delay = MIN_RETRY_DELAY;
                retry_delay
            };
            self.clients_left.wait_for(&mut state, pause);
        }
        state.has_thread = false;
    }

    fn renew(&self, state: &mut MutexGuard<'_, State>) -> Result<(), String> {
        let token = MutexGuard::unlocked(state, || self.login.request_token()).map_err(|error| error.to_string())?;
        state.clients.iter().try_for_each(|client| self.hand_over(&token, *client))?;
        state.token = Some(token);
        state.problem = None;
        Ok(())
    }

    /// The caller holds the lock on the state, which keeps the client alive.
    fn hand_over(&self, token: &Token, NativeClient(client): NativeClient) -> Result<(), String> {
        let refused = |cause: String| format!("the token cannot be used: {cause}");
        let text = |text: &String| CString::new(text.as_str()).map_err(|_| refused("it has a NUL".into()));
        let value = text(&token.value)?;
        let extensions = self.login.extensions().iter().flat_map(|(name, value)| [text(name), text(value)]);
        let extensions: Vec<_> = extensions.collect::<Result<_, _>>()?;
        let mut pointers = Vec::from_iter(extensions.iter().map(|text| text.as_ptr()));
        let mut cause: [c_char; 256] = [0; 256];
        // SAFETY: the client is live, and copies the texts. `cause` ends with a NUL.
        unsafe {
            let outcome = c::rd_kafka_oauthbearer_set_token(
                client,
                value.as_ptr(),
                token.expires_at,
                c"dropgate".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                cause.as_mut_ptr(),
                cause.len(),
            );
            if outcome == OK { Ok(()) } else { Err(refused(super::ffi::to_string(cause.as_ptr()))) }
        }
    }
}
