//! The process between the runner and the command.
//!
//! No code of the runner runs after SIGKILL, but its socket closes, and the reaper then stops the command.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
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
use crate::ending::Exit;

/// The first argument of a reaper process.
const REAPER_FLAG: &str = "--run-reaper";

/// A line from the reaper to the runner. The runner sends none: it shuts its side of the socket, which means "stop".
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
    let (runner_end, reaper_end) = UnixStream::pair()?;
    let socket = reaper_end.as_raw_fd();
    let mut reaper = Command::new(std::env::current_exe()?);
    reaper.args([REAPER_FLAG, &socket.to_string(), &grace.as_millis().to_string()]).args(command);
    prepare(&mut reaper)?;
    // SAFETY: both are plain system calls, and the socket is open until the reaper has started.
    unsafe {
        reaper.pre_exec(move || {
            // In a session of its own, it outlives a KILL to the runner's group.
            process::setsid()?;
            Ok(fcntl_setfd(BorrowedFd::borrow_raw(socket), FdFlags::empty())?)
        })
    };
    Ok((reaper.spawn()?, runner_end))
}

/// Acts as the reaper and exits, if this process was started as one.
///
/// A program that calls [`run`](crate::run) must call this first in its `main`, since the reaper is that program again.
pub fn serve_if_reaper() {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let [flag, socket, grace, program, rest @ ..] = &arguments[..]
        && flag == REAPER_FLAG
        && let Ok(socket @ 0..) = socket.to_string_lossy().parse::<RawFd>()
        && let Ok(grace) = grace.to_string_lossy().parse()
    {
        // SAFETY: `spawn` left this socket open for us alone.
        let socket = unsafe { UnixStream::from_raw_fd(socket) };
        let result = serve(&socket, Duration::from_millis(grace), Command::new(program).args(rest));
        std::process::exit(result.is_err().into());
    }
}

fn serve(mut socket: &UnixStream, grace: Duration, command: &mut Command) -> io::Result<()> {
    fcntl_setfd(socket, FdFlags::CLOEXEC)?;
    // A service manager signals every process, and the runner is the one to decide. So only CHLD has an effect.
    let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP])?;
    let signals_handle = signals.handle();
    let mut from_runner = socket.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        // The read ends when the runner shuts the socket or dies.
        let _ = from_runner.read_exact(&mut [0]);
        signals_handle.close();
    })?;
    let mut send = |message: ReaperMessage| {
        // The runner may be dead, and the work is then the same.
        let _ = writeln!(socket, "{}", serde_json::json!(message));
    };

    descendants::adopt_orphans();
    let leader = match in_new_session(command).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            send(ReaperMessage::NotStarted(error.to_string()));
            return Err(error);
        }
    };
    send(ReaperMessage::Started { group: leader.as_raw_pid() });

    let has_exited = Cell::new(false);
    let mut on_child_exit = |child: Pid, status: WaitStatus| {
        let exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
        // A later process may get the leader's id.
        if child == leader
            && !has_exited.get()
            && let Some(exit) = exit
        {
            has_exited.set(true);
            send(ReaperMessage::Exited(exit));
        }
    };
    for _signal in signals.forever() {
        let has_children = descendants::reap(&mut on_child_exit);
        if !has_children || has_exited.get() {
            break;
        }
    }
    let all_are_gone = descendants::stop_all(leader, grace, &mut on_child_exit);
    send(ReaperMessage::Finished { all_are_gone });
    Ok(())
}

fn in_new_session(command: &mut Command) -> &mut Command {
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
