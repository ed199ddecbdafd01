//! Splitting a stream of JSON into the texts of its records, in bounded memory.

use std::io::{self, BufRead};

use super::tree::BYTE_ORDER_MARK;
use crate::Limits;

/// A reader of one record, JSON Lines, an array of records, or records one after another as `jq` prints them.
///
/// It only finds where each record ends, and leaves all faults to the parser. So that a broken line spoils only one
/// record, a record also ends at a line break inside a string, and before a `{` that starts a line where no value is
/// expected.
pub struct JsonRecords<R> {
    input: R,
    max_bytes: usize,
    text: Vec<u8>,
    line: usize,
    /// Whether the records being read are the items of an array.
    in_array: bool,
    /// Whether the last record stood alone on its line.
    in_lines: bool,
}

/// The search for the end of one record.
#[derive(Default)]
struct Scanner {
    in_array: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings that was not white space.
    last: u8,
    lines: usize,
    at_line_start: bool,
    /// Whether this looks like JSON Lines, where no value continues on the next line.
    in_lines: bool,
}

impl Scanner {
    /// How many of `bytes` belong to the record, if it ends among them.
    fn scan(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            if self.in_string {
                match byte {
                    b'\n' => return Some(at),
                    _ if self.escaped => self.escaped = false,
                    b'\\' => self.escaped = true,
                    b'"' => self.in_string = false,
                    _ => {}
                }
                continue;
            }
            let at_line_start = std::mem::replace(&mut self.at_line_start, byte == b'\n');
            match byte {
                b'\n' if self.depth == 0 => return Some(at),
                b',' | b']' if self.depth == 0 && self.in_array => return Some(at),
                // Text that is not JSON at all runs to the end of its line.
                _ if self.depth == 0 && self.last != 0 => {}
                b'\n' => {
                    self.in_lines &= self.lines > 0 || !matches!(self.last, b'{');
                    self.lines += 1;
                }
                b'{' if at_line_start && !self.expects_value() => return Some(at),
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth <= 1 => return Some(at + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            if !byte.is_ascii_whitespace() {
                self.last = byte;
            }
        }
        None
    }

    fn expects_value(&self) -> bool {
        matches!(self.last, b':' | b'[' | b',') && !self.in_lines
    }
}

impl<R: BufRead> JsonRecords<R> {
    pub fn new(input: R, limits: &Limits) -> Self {
        Self { input, max_bytes: limits.max_json_bytes(), text: Vec::new(), line: 1, in_array: false, in_lines: false }
    }

    /// The next record's first line, and its text. A text past the limit is cut one byte after it.
    pub fn next_record(&mut self) -> io::Result<Option<(usize, &[u8])>> {
        if !self.skip_to_record()? {
            if std::mem::take(&mut self.in_array) {
                // The file was cut short. The parser will say so.
                return Ok(Some((self.line, b"[")));
            }
            return Ok(None);
        }
        let first_line = self.line;
        let mut scanner = Scanner { in_lines: self.in_lines, in_array: self.in_array, ..Scanner::default() };
        self.text.clear();
        loop {
            let bytes = self.input.fill_buf()?;
            let end = scanner.scan(bytes);
            let taken = end.unwrap_or(bytes.len());
            let at_end = end.is_some() || bytes.is_empty();
            let room = self.max_bytes + 1 - self.text.len();
            self.text.extend_from_slice(&bytes[..taken.min(room)]);
            self.input.consume(taken);
            if at_end {
                self.line += scanner.lines;
                self.in_lines = !self.in_array && (scanner.lines == 0 || scanner.in_lines);
                return Ok(Some((first_line, &self.text)));
            }
        }
    }

    /// Skips what separates records. False at the end of the input.
    fn skip_to_record(&mut self) -> io::Result<bool> {
        loop {
            let bytes = self.input.fill_buf()?;
            let skipped = match bytes.first() {
                None => return Ok(false),
                Some(_) if bytes.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
                Some(b'\n') => {
                    self.line += 1;
                    1
                }
                Some(b' ' | b'\t' | b'\r' | b',') => 1,
                Some(b'[') if !self.in_array => {
                    self.in_array = true;
                    1
                }
                Some(b']') if self.in_array => {
                    self.in_array = false;
                    1
                }
                Some(_) => return Ok(true),
            };
            self.input.consume(skipped);
        }
    }
}
