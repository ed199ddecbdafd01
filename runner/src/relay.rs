//! Passes the command's output on, so that the ending can have the last line to itself.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::Command;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::fstat;

/// Whether stdout and stderr are one file, as on a terminal or after `2>&1`.
pub fn streams_are_one() -> bool {
    matches!((fstat(io::stdout()), fstat(io::stderr())), (Ok(a), Ok(b)) if (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino))
}

pub struct Relay {
    inlet: PipeWriter,
    /// Closing it tells the thread to finish.
    is_wanted: PipeWriter,
    thread: JoinHandle<bool>,
}

impl Relay {
    pub fn start() -> io::Result<Self> {
        let ((outlet, inlet), (told, is_wanted)) = (io::pipe()?, io::pipe()?);
        Ok(Self { inlet, is_wanted, thread: std::thread::Builder::new().spawn(move || pass_on(outlet, &told))? })
    }

    pub fn connect(&self, command: &mut Command) -> io::Result<()> {
        if streams_are_one() {
            command.stderr(self.inlet.try_clone()?);
        }
        command.stdout(self.inlet.try_clone()?);
        Ok(())
    }

    /// Passes on what has been written so far, whoever still holds the pipe. Tells whether that left a line open.
    pub fn finish(self) -> bool {
        drop(self.is_wanted);
        self.thread.join().unwrap_or(true)
    }
}

fn pass_on(mut outlet: PipeReader, told: &PipeReader) -> bool {
    let (mut buffer, mut line_is_open, mut left) = (vec![0; 1 << 16], false, u64::MAX);
    let mut is_finishing = false;
    while left > 0 {
        if !is_finishing {
            let mut ready = [&outlet, told].map(|pipe| PollFd::new(pipe, PollFlags::IN));
            if poll(&mut ready, None).is_err() {
                continue;
            }
            if !ready[1].revents().is_empty() {
                (is_finishing, left) = (true, rustix::io::ioctl_fionread(&outlet).unwrap_or(0));
                continue;
            }
        }
        let Ok(count @ 1..) = (&mut outlet).take(left).read(&mut buffer) else { break };
        (left, line_is_open) = (left - count as u64, buffer[count - 1] != b'\n');
        // A reader that has gone is no reason to end hours of work.
        write_out(&buffer[..count]);
    }
    line_is_open
}

/// Unbuffered, and patient with a stdout that another program has made non-blocking.
pub fn write_out(mut bytes: &[u8]) {
    let stdout = io::stdout();
    while !bytes.is_empty() {
        match rustix::io::write(&stdout, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {
                poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None).unwrap_or_default();
            }
            Err(_) => return,
        }
    }
}

/// A remark for people. It would be the last line where the streams are one, so it is left out there.
pub fn remark(text: &str) {
    if !streams_are_one() {
        writeln!(io::stderr(), "dropgate: {text}").unwrap_or_default();
    }
}
