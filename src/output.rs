//! Results go to stdout, as text or as JSON Lines. Everything else goes to stderr.

use std::io::{self, BufWriter, Stdout, Write};

use dropgate_schemas::Violation;
use serde::Serialize;

use crate::cli::Format;

pub const TIME: &str = "%Y-%m-%dT%H:%M:%SZ";

pub struct Output {
    format: Format,
    out: BufWriter<Stdout>,
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self { format, out: BufWriter::with_capacity(1 << 16, io::stdout()) }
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

pub fn note(text: &str) {
    // With stderr gone there is nobody left to tell.
    text.lines().try_for_each(|line| writeln!(io::stderr(), "{}", printable(line.into()))).unwrap_or_default();
}

/// A record's keys and values must not drive the terminal, or forge a line.
fn printable(line: String) -> String {
    if !line.contains(char::is_control) {
        return line;
    }
    line.chars()
        .map(|letter| if letter.is_control() { format!("\\u{:04x}", letter as u32) } else { letter.into() })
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
