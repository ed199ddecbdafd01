//! The runner's handle on a command that runs under a reaper.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use rustix::process::Pid;

use crate::descendants;
use crate::ending::{Cause, Exit};
use crate::reaper::{self, ReaperMessage};
use crate::signals::Cancellation;

const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct Supervised {
    reaper: Child,
    socket: Arc<UnixStream>,
    messages: Receiver<ReaperMessage>,
    /// The command's process group, unless the reaper died before it could say.
    group: Option<Pid>,
    grace: Duration,
    exit: Option<Exit>,
}

pub struct Stopped {
    /// The command's exit status, if the reaper lived to report it.
    pub exit: Option<Exit>,
    pub all_are_gone: bool,
}

impl Supervised {
    /// Fails only if the command surely has not started.
    pub fn start(
        command: &[OsString],
        grace: Duration,
        prepare: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> io::Result<Self> {
        descendants::adopt_orphans();
        // The thread starts first, since nothing may fail once the command runs.
        let (message_sender, messages) = mpsc::channel();
        let (socket_sender, socket_receiver) = mpsc::channel::<Arc<UnixStream>>();
        std::thread::Builder::new().spawn(move || {
            if let Ok(socket) = socket_receiver.recv() {
                forward_messages(&socket, &message_sender);
            }
        })?;
        let (mut reaper, socket) = reaper::spawn(command, grace, prepare)?;
        let socket = Arc::new(socket);
        // Without the thread, the channel is closed and the reaper counts as dead.
        let _ = socket_sender.send(socket.clone());
        let group = match messages.recv() {
            Ok(ReaperMessage::Started { group }) => Pid::from_raw(group),
            Ok(ReaperMessage::NotStarted(cause)) => {
                reaper.wait()?;
                return Err(io::Error::other(cause));
            }
            _ => None,
        };
        Ok(Self { reaper, socket, messages, group, grace, exit: None })
    }

    /// Waits for the exit, the timeout or a signal. `on_tick` is called many times a second.
    pub fn wait(&mut self, timeout: Option<Duration>, cancellation: &Cancellation, mut on_tick: impl FnMut()) -> Cause {
        let began = Instant::now();
        loop {
            let message = self.messages.recv_timeout(SIGNAL_CHECK_INTERVAL);
            if let Ok(ReaperMessage::Exited(exit)) = message {
                self.exit = Some(exit);
            }
            if let Some(cause) = Cause::of(self.exit, cancellation.signal()) {
                return cause;
            }
            if matches!(message, Err(RecvTimeoutError::Disconnected)) {
                return Cause::ReaperDied;
            }
            if let Some(timeout) = timeout.filter(|timeout| began.elapsed() >= *timeout) {
                return Cause::TimedOut(timeout);
            }
            on_tick();
        }
    }

    /// Stops every process that is left.
    pub fn stop(mut self) -> Stopped {
        // This fails only if the reaper is gone already.
        let _ = self.socket.shutdown(Shutdown::Write);
        let mut reported_gone = None;
        for message in &self.messages {
            match message {
                ReaperMessage::Exited(exit) => self.exit = Some(exit),
                ReaperMessage::Finished { all_are_gone } => reported_gone = Some(all_are_gone),
                ReaperMessage::Started { .. } | ReaperMessage::NotStarted(_) => {}
            }
        }
        let group = self.group.unwrap_or(Pid::from_child(&self.reaper));
        // The reaper's own status adds nothing to its messages.
        let _ = self.reaper.wait();
        // If the reaper was killed, its descendants have become the runner's.
        let all_are_gone = reported_gone.unwrap_or_else(|| descendants::stop_all(group, self.grace, |_, _| {}));
        Stopped { exit: self.exit, all_are_gone }
    }
}

fn forward_messages(socket: &UnixStream, sender: &Sender<ReaperMessage>) {
    for line in BufReader::new(socket).lines().map_while(Result::ok) {
        let Ok(message) = serde_json::from_str(&line) else { return };
        if sender.send(message).is_err() {
            return;
        }
    }
}
