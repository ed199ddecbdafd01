//! Passes the command's output on, so that the ending can have the last line to itself.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::Command;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::fstat;
use rustix::io::Errno;

const BUFFER_BYTES: usize = 1 << 16;

/// Whether stdout and stderr are one file, as on a terminal or after `2>&1`.
pub fn stdout_is_stderr() -> bool {
    let Ok(stdout) = fstat(io::stdout()) else { return false };
    fstat(io::stderr()).is_ok_and(|stderr| stdout.st_dev == stderr.st_dev && stdout.st_ino == stderr.st_ino)
}

pub struct Relay {
    output: PipeWriter,
    /// Closing it tells the thread to finish.
    stop: PipeWriter,
    thread: JoinHandle<bool>,
}

impl Relay {
    pub fn start() -> io::Result<Self> {
        let (output_reader, output) = io::pipe()?;
        let (stop_reader, stop) = io::pipe()?;
        let thread = std::thread::Builder::new().spawn(move || copy_to_stdout(output_reader, &stop_reader))?;
        Ok(Self { output, stop, thread })
    }

    pub fn connect(&self, command: &mut Command) -> io::Result<()> {
        if stdout_is_stderr() {
            command.stderr(self.output.try_clone()?);
        }
        command.stdout(self.output.try_clone()?);
        Ok(())
    }

    /// Passes on what has been written so far, whoever still holds the pipe.
    ///
    /// Returns whether its last line is unfinished.
    pub fn finish(self) -> bool {
        drop(self.stop);
        self.thread.join().unwrap_or(true)
    }
}

fn copy_to_stdout(mut output: PipeReader, stop: &PipeReader) -> bool {
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut is_line_unfinished = false;
    let mut is_stopping = false;
    let mut bytes_left = u64::MAX;
    while bytes_left > 0 {
        if !is_stopping {
            let mut polled = [&output, stop].map(|pipe| PollFd::new(pipe, PollFlags::IN));
            if poll(&mut polled, None).is_err() {
                continue;
            }
            let [_, polled_stop] = polled;
            if !polled_stop.revents().is_empty() {
                is_stopping = true;
                bytes_left = rustix::io::ioctl_fionread(&output).unwrap_or(0);
                continue;
            }
        }
        let Ok(count @ 1..) = (&mut output).take(bytes_left).read(&mut buffer) else { break };
        bytes_left -= count as u64;
        is_line_unfinished = buffer[count - 1] != b'\n';
        write_stdout(&buffer[..count]);
    }
    is_line_unfinished
}

/// Writes without a buffer, and waits for a stdout that another program has made non-blocking.
pub fn write_stdout(mut bytes: &[u8]) {
    let stdout = io::stdout();
    while !bytes.is_empty() {
        match rustix::io::write(&stdout, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => {
                // The next write shows any lasting failure.
                let _ = poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None);
            }
            // A reader that has gone is no reason to end hours of work.
            Err(_) => return,
        }
    }
}

/// Prints a warning after the ending. Where stdout is stderr it is left out, since it would be the last line.
pub fn warn(text: &str) {
    if !stdout_is_stderr() {
        // With stderr gone there is nobody left to tell.
        let _ = writeln!(io::stderr(), "dropgate: {text}");
    }
}
