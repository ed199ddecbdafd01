//! The runner's side of a kept command: it waits for the exit, the deadline or a signal, whichever comes first.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::descendants;
use crate::reaper::{self, Exit, ReaperMessage};

const SIGNAL_CHECK: Duration = Duration::from_millis(20);

/// The signal with which the run was cancelled, once there is one.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<AtomicUsize>);

impl Cancellation {
    pub fn catch(&self) -> io::Result<()> {
        // SAFETY: this only reads the action, into a zeroed C struct.
        let is_under_nohup = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGHUP, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        ([SIGTERM, SIGINT].into_iter().chain((!is_under_nohup).then_some(SIGHUP)))
            .try_for_each(|signal| signal_hook::flag::register_usize(signal, self.0.clone(), signal as usize).map(drop))
    }

    pub fn signal(&self) -> Option<i32> {
        Some(self.0.load(Ordering::SeqCst) as i32).filter(|signal| *signal != 0)
    }
}

pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), Into::into)
}

/// What ended the wait for a command.
#[derive(Clone, Copy)]
pub enum Cause {
    Exited(Exit),
    Deadline,
    Cancelled(i32),
    ReaperDied,
}

pub struct Supervised {
    reaper: Child,
    socket: Arc<UnixStream>,
    messages: Receiver<ReaperMessage>,
    group: Option<Pid>,
    grace: Duration,
    exit: Option<Exit>,
}

impl Supervised {
    /// Fails only if the command surely has not started.
    pub fn start(
        command: &[OsString],
        grace: Duration,
        prepare: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> io::Result<Self> {
        descendants::adopt_orphans();
        let ((heard, messages), (connect, connected)) = (mpsc::channel(), mpsc::channel::<Arc<UnixStream>>());
        std::thread::Builder::new().spawn(move || {
            let Ok(socket) = connected.recv() else { return false };
            let lines = BufReader::new(&*socket).lines();
            lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()).all(|messages| heard.send(messages).is_ok())
        })?;
        let (mut reaper, socket) =
            reaper::spawn(command, grace, prepare).map(|(reaper, socket)| (reaper, Arc::new(socket)))?;
        connect.send(socket.clone()).unwrap_or_default();
        let group = match messages.recv() {
            Ok(ReaperMessage::Started { group }) => Pid::from_raw(group),
            Ok(ReaperMessage::NotStarted(cause)) => return reaper.wait().and(Err(io::Error::other(cause))),
            _ => None,
        };
        Ok(Self { reaper, socket, messages, group, grace, exit: None })
    }

    /// `meanwhile` is called many times a second.
    pub fn wait(
        &mut self,
        timeout: Option<Duration>,
        cancellation: &Cancellation,
        mut meanwhile: impl FnMut(),
    ) -> Cause {
        let began = Instant::now();
        loop {
            let messages = self.messages.recv_timeout(SIGNAL_CHECK);
            if let Ok(ReaperMessage::Exited(exit)) = messages {
                self.exit = Some(exit);
            }
            // A service manager signals the command and the runner at once, and the command may be the quicker.
            return match (self.exit, cancellation.signal()) {
                (Some(exit @ Exit::Code(0)), _) | (Some(exit), None) => Cause::Exited(exit),
                (_, Some(signal)) => Cause::Cancelled(signal),
                _ if matches!(messages, Err(RecvTimeoutError::Disconnected)) => Cause::ReaperDied,
                _ if timeout.is_some_and(|timeout| began.elapsed() >= timeout) => Cause::Deadline,
                _ => {
                    meanwhile();
                    continue;
                }
            };
        }
    }

    /// Stops all that is left. Gives the command's exit, and whether every process is gone.
    pub fn stop(mut self) -> (Option<Exit>, bool) {
        self.socket.shutdown(Shutdown::Write).unwrap_or_default();
        let mut finished = None;
        for messages in &self.messages {
            match messages {
                ReaperMessage::Exited(exit) => self.exit = Some(exit),
                ReaperMessage::Finished { all_are_gone } => finished = Some(all_are_gone),
                ReaperMessage::Started { .. } | ReaperMessage::NotStarted(_) => {}
            }
        }
        let group = self.group.unwrap_or(Pid::from_child(&self.reaper));
        self.reaper.wait().unwrap_or_default();
        (self.exit, finished.unwrap_or_else(|| descendants::stop_all(group, self.grace, |_, _| {})))
    }
}
