//! The process between the runner and the command. No code of the runner runs after SIGKILL, but its socket closes.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, WaitStatus};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::descendants;

const ROLE: &str = "--keep-a-run";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// What the reaper tells the runner, a line each. The runner's only word is to shut its side, which means "stop".
#[derive(Debug, Serialize, Deserialize)]
pub enum ReaperMessage {
    Started { group: i32 },
    NotStarted(String),
    Exited(Exit),
    Finished { all_are_gone: bool },
}

/// Starts a reaper for `command`. `prepare` sets the environment and the streams that the command is to have.
pub fn spawn(
    command: &[OsString],
    grace: Duration,
    prepare: impl FnOnce(&mut Command) -> io::Result<()>,
) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let (mut reaper, socket) = (Command::new(std::env::current_exe()?), theirs.as_raw_fd());
    prepare(reaper.args([ROLE, &socket.to_string(), &grace.as_millis().to_string()]).args(command))?;
    // SAFETY: both are plain system calls, and the socket is open until the reaper has started.
    unsafe {
        reaper.pre_exec(move || {
            // In a session of its own, it outlives a KILL to the runner's group.
            process::setsid()?;
            Ok(fcntl_setfd(BorrowedFd::borrow_raw(socket), FdFlags::empty())?)
        })
    };
    Ok((reaper.spawn()?, ours))
}

/// A program that calls [`run`](crate::run) calls this first in its `main`: the reaper is that program again.
pub fn serve_if_reaper() {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let [role, socket, grace, program, rest @ ..] = &arguments[..]
        && role == ROLE
        && let [Some(socket), Some(grace)] = [socket, grace].map(|number| number.to_str()?.parse::<u64>().ok())
    {
        // SAFETY: `spawn` left this socket open for us alone.
        let socket = unsafe { UnixStream::from_raw_fd(socket as i32) };
        let kept = keep(&socket, Duration::from_millis(grace), Command::new(program).args(rest));
        std::process::exit(kept.is_err().into());
    }
}

fn keep(mut socket: &UnixStream, grace: Duration, command: &mut Command) -> io::Result<()> {
    fcntl_setfd(socket, FdFlags::CLOEXEC)?;
    // A service manager signals every process, and the runner is the one to decide.
    let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP])?;
    let (mut orders, waiting) = (socket.try_clone()?, signals.handle());
    std::thread::Builder::new().spawn(move || {
        orders.read_exact(&mut [0]).unwrap_or_default();
        waiting.close();
    })?;
    // The runner may be dead, and the work is then the same.
    let mut tell = |messages: ReaperMessage| writeln!(socket, "{}", serde_json::json!(messages)).unwrap_or_default();
    descendants::adopt_orphans();
    let leader = match detach(command).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            tell(ReaperMessage::NotStarted(error.to_string()));
            return Err(error);
        }
    };
    tell(ReaperMessage::Started { group: leader.as_raw_pid() });
    let has_exited = std::cell::Cell::new(false);
    let mut ended = |child: Pid, status: WaitStatus| {
        let exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
        if let Some(exit) = exit.filter(|_| child == leader && !has_exited.replace(true)) {
            tell(ReaperMessage::Exited(exit));
        }
    };
    signals.forever().find(|_| !descendants::reap(&mut ended) || has_exited.get());
    let all_are_gone = descendants::stop_all(leader, grace, &mut ended);
    tell(ReaperMessage::Finished { all_are_gone });
    Ok(())
}

fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: both are plain system calls.
    unsafe {
        command.pre_exec(|| {
            // A mere process group would be stopped when it reads the terminal.
            process::setsid()?;
            #[cfg(target_os = "linux")]
            process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
            Ok(())
        })
    }
}
