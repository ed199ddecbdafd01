//! Results go to stdout, as text or as JSON Lines. Everything else goes to stderr.

use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Result, anyhow};
use dropgate_schemas::Violation;
use serde::Serialize;

use crate::cli::{Command, DlqCommand, Format};
use crate::status::{ERROR_CODE, Status};

pub const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%SZ";

pub struct Output {
    format: Format,
    out: BufWriter<Stdout>,
}

/// Standard output, which takes nothing more after its first failure.
struct Stdout {
    /// Whether a failure ends the command. Otherwise the command does not notice it, and does all of its job.
    stops_command: bool,
    failure: Option<io::Error>,
}

impl Stdout {
    fn attempt(&mut self, write: impl FnOnce(&mut io::Stdout) -> io::Result<()>) -> io::Result<()> {
        if self.failure.is_none() {
            self.failure = write(&mut io::stdout()).err();
        }
        match &self.failure {
            Some(failure) if self.stops_command => Err(io::Error::new(failure.kind(), failure.to_string())),
            _ => Ok(()),
        }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|stdout| stdout.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush)
    }
}

/// Whether the command's only job is to print, perhaps for a long time.
fn only_prints(command: &Command) -> bool {
    match command {
        Command::Check(_) | Command::Tail(_) | Command::Trace(_) => true,
        Command::Dlq(command) => {
            matches!(**command, DlqCommand::Ls { .. } | DlqCommand::Show { .. } | DlqCommand::Export { .. })
        }
        _ => false,
    }
}

impl Output {
    pub fn new(format: Format, command: &Command) -> Self {
        let stdout = Stdout { stops_command: only_prints(command), failure: None };
        Self { format, out: BufWriter::with_capacity(1 << 16, stdout) }
    }

    /// Prints what is left, and returns the command's result with any failure of the output taken into account.
    pub fn finish(&mut self, status: Result<Status>) -> Result<Status> {
        // A failure is kept in `Stdout`.
        let _ = self.flush();
        let stdout = self.out.get_ref();
        let Some(failure) = &stdout.failure else { return status };
        // The reader, such as `head`, has had enough.
        let has_reader_left = failure.kind() == ErrorKind::BrokenPipe;
        match (stdout.stops_command, has_reader_left) {
            (true, true) => Ok(Status::Code(ERROR_CODE)),
            (true, false) => Err(anyhow!("cannot write the output: {failure}")),
            (false, true) => status,
            (false, false) => {
                status.and(Err(anyhow!("the command did its job, but its output is not whole: {failure}")))
            }
        }
    }

    pub fn always_json(&mut self) {
        self.format = Format::Json;
    }

    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    /// Prints one result: `json`, or the lines that `text` gives.
    pub fn result<Lines: IntoIterator<Item = String>>(
        &mut self,
        json: &impl Serialize,
        text: impl FnOnce() -> Lines,
    ) -> io::Result<()> {
        match self.format {
            Format::Json => serde_json::to_writer(&mut self.out, json)
                .map_err(io::Error::from)
                .and_then(|()| self.out.write_all(b"\n")),
            Format::Text => text().into_iter().try_for_each(|line| writeln!(self.out, "{}", printable(line))),
        }
    }

    pub fn raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Prints to stderr.
pub fn note(text: &str) {
    for line in text.lines() {
        // With stderr gone there is nobody left to tell.
        let _ = writeln!(io::stderr(), "{}", printable(line.into()));
    }
}

/// Escapes control characters. A record's keys and values must not drive the terminal, or forge a line.
fn printable(line: String) -> String {
    if !line.contains(char::is_control) {
        return line;
    }
    line.chars()
        .map(|character| if character.is_control() { format!("\\u{:04x}", character as u32) } else { character.into() })
        .collect()
}

/// A heading, with a line for each violation under it.
pub fn with_violations(heading: String, violations: &[Violation]) -> impl Iterator<Item = String> {
    std::iter::once(heading).chain(violations.iter().map(|violation| format!("  {violation}")))
}

/// "1 record", "2 records".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `NAME.vN`, or a placeholder for a record without a contract.
pub fn contract_label(name: Option<&str>, version: Option<u32>) -> String {
    name.zip(version).map_or("(no contract)".into(), |(name, version)| format!("{name}.v{version}"))
}

/// The line that names the operators who have changed a record, if any have.
pub fn mended_by_line(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("  mended by {}", names.join(", then ")))
}
