//! Translating RE2's syntax to the `regex` crate's.
//!
//! A rule asks only whether there is a match, so captures and greediness are left out.

use std::mem;

use super::input::Input;
use super::{PatternError, Size, class, escape};

/// The most copies that a repetition may ask for, with those inside it.
const MAX_COPIES: usize = 1000;
const TOO_MANY_COPIES: PatternError = "it repeats something more than 1,000 times";

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multi_line: bool,
    dot_takes_newline: bool,
}

/// The cost of a part of the pattern.
#[derive(Clone, Copy, Default)]
struct Part {
    size: Size,
    /// The highest number of copies that its repetitions make of one item.
    copies: usize,
}

/// An open group, or the whole pattern.
#[derive(Default)]
struct Group {
    flags: Flags,
    /// The cost of all that comes before `last`.
    earlier: Part,
    /// The last item, which a repetition would apply to.
    last: Option<Part>,
}

impl Group {
    fn replace_last(&mut self, next: Option<Part>) {
        if let Some(last) = mem::replace(&mut self.last, next) {
            self.earlier =
                Part { size: self.earlier.size.plus(last.size), copies: self.earlier.copies.max(last.copies) };
        }
    }

    fn whole(mut self) -> Part {
        self.replace_last(None);
        Part { size: self.earlier.size.plus(Size::ONE_ITEM), copies: self.earlier.copies.max(1) }
    }
}

#[derive(Clone, Copy)]
struct Repetition {
    min: usize,
    max: Option<usize>,
}

struct Translator<'a> {
    input: Input<'a>,
    out: String,
    group: Group,
    outer_groups: Vec<Group>,
}

/// The pattern in the `regex` crate's syntax, and its size.
pub(super) fn translate(pattern: &str) -> Result<(String, Size), PatternError> {
    let mut translator = Translator {
        input: Input { rest: pattern },
        out: String::new(),
        group: Group::default(),
        outer_groups: Vec::new(),
    };
    let mut follows_repetition = false;
    while !translator.input.rest.is_empty() {
        let repetition = repetition(&mut translator.input);
        match repetition {
            Some(_) if follows_repetition => return Err("one repetition follows another; put the first in a group"),
            Some(repetition) => translator.repeat(repetition)?,
            None => translator.token()?,
        }
        follows_repetition = repetition.is_some();
    }
    if !translator.outer_groups.is_empty() {
        return Err("a `(` is not closed");
    }
    let mut text = translator.out;
    if text.contains(r"\B") {
        // An ASCII `\B` also holds between the bytes of one character, where no match may start.
        text = format!(r"\A(?s:.)*?(?:{text})");
    }
    Ok((text, translator.group.whole().size))
}

/// Reads a repetition, if one comes next. A `{` that starts none stands for itself.
fn repetition(input: &mut Input<'_>) -> Option<Repetition> {
    let mut ahead = *input;
    let repetition = match ahead.next()? {
        '*' => Repetition { min: 0, max: None },
        '+' => Repetition { min: 1, max: None },
        '?' => Repetition { min: 0, max: Some(1) },
        '{' => {
            let min = count(&mut ahead)?;
            let max = if !ahead.eat(",") {
                Some(min)
            } else if ahead.rest.starts_with('}') {
                None
            } else {
                Some(count(&mut ahead)?)
            };
            ahead.eat("}").then_some(Repetition { min, max })?
        }
        _ => return None,
    };
    // A lazy repetition matches the same texts as a greedy one.
    ahead.eat("?");
    *input = ahead;
    Some(repetition)
}

fn count(input: &mut Input<'_>) -> Option<usize> {
    let digits = input.digits(10, usize::MAX);
    let is_number = digits == "0" || !digits.is_empty() && !digits.starts_with('0');
    is_number.then(|| digits.parse().unwrap_or(usize::MAX))
}

impl Translator<'_> {
    fn token(&mut self) -> Result<(), PatternError> {
        if let Some(class) = class::named(&mut self.input)? {
            self.cased(&class.text, class.size);
            return Ok(());
        }
        let flags = self.group.flags;
        match self.input.next() {
            Some('(') => self.open_group()?,
            Some(')') => {
                let outer = self.outer_groups.pop().ok_or("a `)` closes no group")?;
                let closed = mem::replace(&mut self.group, outer);
                self.group.replace_last(Some(closed.whole()));
                self.out.push(')');
            }
            Some('|') => {
                self.group.replace_last(None);
                self.out.push('|');
            }
            Some('[') => {
                let class = class::bracketed(&mut self.input, flags.ignores_case)?;
                self.cased(&class.text, class.size);
            }
            Some('^') => self.item(if flags.is_multi_line { "(?m:^)" } else { r"\A" }, Size::ONE_ITEM),
            Some('$') => self.item(if flags.is_multi_line { "(?m:$)" } else { r"\z" }, Size::ONE_ITEM),
            Some('.') => self.item(if flags.dot_takes_newline { "(?s:.)" } else { "." }, Size::WIDE_CLASS),
            Some('\\') => self.escape()?,
            Some(letter) => self.literal(letter.into()),
            None => {}
        }
        Ok(())
    }

    fn escape(&mut self) -> Result<(), PatternError> {
        const ANCHORS: [(&str, &str); 4] = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, anchor)) = ANCHORS.into_iter().find(|(letter, _)| self.input.eat(letter)) {
            self.item(anchor, Size::ONE_ITEM);
        } else if self.input.eat("Q") {
            let quoted = self.input.until(r"\E").unwrap_or_else(|| mem::take(&mut self.input.rest));
            for letter in quoted.chars() {
                self.literal(letter.into());
            }
        } else {
            let point = escape::code_point(&mut self.input)?;
            self.literal(point);
        }
        Ok(())
    }

    /// Reads what follows a `(`.
    fn open_group(&mut self) -> Result<(), PatternError> {
        let mut flags = self.group.flags;
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.input.rest.starts_with(start)) {
            return Err("RE2 has no look-ahead or look-behind");
        } else if self.input.eat("?P<") || self.input.eat("?<") {
            let is_word = |name: &&str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            let name = self.input.until(">").filter(is_word).filter(|name| !name.is_empty());
            name.ok_or("a group's name needs ASCII letters, digits or `_`, and then a `>`")?;
        } else if self.input.eat("?") {
            flags = self.changed_flags().ok_or("the flags are `i`, `m`, `s` and `U`, as in `(?i)` or `(?s-i:…)`")?;
            if self.input.next() == Some(')') {
                self.group.flags = flags;
                return Ok(());
            }
        }
        self.outer_groups.push(mem::replace(&mut self.group, Group { flags, ..Group::default() }));
        self.out += "(?:";
        Ok(())
    }

    /// Reads flags, up to the `:` or `)` that ends them.
    fn changed_flags(&mut self) -> Option<Flags> {
        let (letters, rest) = self.input.rest.split_at(self.input.rest.find([':', ')'])?);
        self.input.rest = rest;
        let (set, cleared) = match letters.split_once('-') {
            Some((_, "")) => return None,
            halves => halves.unwrap_or((letters, "")),
        };
        let mut flags = self.group.flags;
        for (letters, value) in [(set, true), (cleared, false)] {
            for letter in letters.chars() {
                match letter {
                    'i' => flags.ignores_case = value,
                    'm' => flags.is_multi_line = value,
                    's' => flags.dot_takes_newline = value,
                    'U' => {}
                    _ => return None,
                }
            }
        }
        Some(flags)
    }

    fn repeat(&mut self, Repetition { min, max }: Repetition) -> Result<(), PatternError> {
        let last = self.group.last.as_mut().ok_or("a repetition has nothing before it")?;
        if max.is_some_and(|max| max < min) {
            return Err("a repetition's maximum is below its minimum");
        }
        let count = max.unwrap_or(min).max(1);
        last.copies = if max == Some(0) { 1 } else { last.copies.saturating_mul(count) };
        if last.copies > MAX_COPIES {
            return Err(TOO_MANY_COPIES);
        }
        last.size = last.size.times(count);
        self.out += &format!("{{{min},{}}}", max.map(|max| max.to_string()).unwrap_or_default());
        Ok(())
    }

    fn literal(&mut self, point: u32) {
        self.cased(&class::single(point), Size::ONE_ITEM);
    }

    /// Appends an item to which the flag `i` applies.
    fn cased(&mut self, text: &str, size: Size) {
        if self.group.flags.ignores_case {
            self.item(&format!("(?i:{text})"), size);
        } else {
            self.item(text, size);
        }
    }

    fn item(&mut self, text: &str, size: Size) {
        self.out += text;
        self.group.replace_last(Some(Part { size, copies: 1 }));
    }
}
