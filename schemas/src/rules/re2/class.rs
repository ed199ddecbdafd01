//! Character classes.

use regex_syntax::ast::ClassAsciiKind;

use super::input::Input;
use super::{PatternError, Size, escape};

const NOTHING: &str = r"[^\x00-\x{10FFFF}]";
const UNCLOSED: PatternError = "a `[` is not closed";

/// A class in the `regex` crate's syntax. It may stand alone, or inside brackets.
pub(super) struct Class {
    pub text: String,
    pub size: Size,
}

/// Reads what follows a `[`.
pub(super) fn bracketed(input: &mut Input<'_>, ignores_case: bool) -> Result<Class, PatternError> {
    let is_negated = input.eat("^");
    let mut size = if is_negated { Size::WIDE_CLASS } else { Size::ONE_ITEM };
    let mut text = String::from(if is_negated { "[^" } else { "[" });
    let mut has_table = false;
    // A `]` in the first place stands for itself.
    loop {
        let member = if let Some(class) = posix(input)? {
            class
        } else if let Some(class) = named(input)? {
            class
        } else {
            range(input, ignores_case)?
        };
        text += &member.text;
        // The compiler merges the Unicode tables in a class, so only the first costs its whole weight.
        let is_table = member.size.weight == Size::UNICODE_CLASS.weight;
        size.weight += if is_table && has_table { member.size.weight / 10 } else { member.size.weight };
        has_table |= is_table;
        if input.eat("]") {
            return Ok(Class { text: text + "]", size });
        }
    }
}

/// Reads a class such as `\d` or `\p{Greek}`, if one comes next.
pub(super) fn named(input: &mut Input<'_>) -> Result<Option<Class>, PatternError> {
    const PERL: [(&str, &str); 6] = [
        (r"\d", "[0-9]"),
        (r"\D", "[^0-9]"),
        (r"\s", r"[\t\n\f\r ]"),
        (r"\S", r"[^\t\n\f\r ]"),
        (r"\w", "[0-9A-Za-z_]"),
        (r"\W", "[^0-9A-Za-z_]"),
    ];
    if let Some((_, text)) = PERL.into_iter().find(|(escape, _)| input.eat(escape)) {
        return Ok(Some(ascii(text.into())));
    }
    let is_negated = input.eat(r"\P");
    if !is_negated && !input.eat(r"\p") {
        return Ok(None);
    }
    unicode(input, is_negated)
        .map(Some)
        .ok_or("`\\p` needs a Unicode category or script, such as `\\pL` or `\\p{Greek}`")
}

/// One character, alone or inside brackets.
pub(super) fn single(point: u32) -> String {
    match char::from_u32(point) {
        Some(_) => format!(r"\x{{{point:x}}}"),
        None => NOTHING.into(),
    }
}

/// A class of ASCII characters, or of all the others.
fn ascii(text: String) -> Class {
    let size = if text.contains('^') { Size::WIDE_CLASS } else { Size::ONE_ITEM };
    Class { text, size }
}

fn unicode(input: &mut Input<'_>, is_negated: bool) -> Option<Class> {
    let written = if input.eat("{") { input.until("}")?.to_owned() } else { input.next()?.to_string() };
    let name = written.strip_prefix('^').unwrap_or(&written);
    let is_negated = is_negated != written.starts_with('^');
    if !name.chars().all(|letter| letter.is_ascii_alphabetic() || "_- ".contains(letter)) {
        return None;
    }
    let members = if ["Cs", "Surrogate"].iter().any(|surrogates| surrogates.eq_ignore_ascii_case(name)) {
        NOTHING.into()
    } else {
        // RE2 has general categories and scripts, and no other property.
        let candidates = ["gc", "sc"].map(|property| format!(r"\p{{{property}={name}}}"));
        candidates.into_iter().find(|candidate| regex_syntax::parse(candidate).is_ok())?
    };
    let text = if is_negated { format!("[^{members}]") } else { members };
    Some(Class { text, size: Size::UNICODE_CLASS })
}

/// Reads a class such as `[:alpha:]`, if one comes next.
fn posix(input: &mut Input<'_>) -> Result<Option<Class>, PatternError> {
    let mut ahead = *input;
    if !ahead.eat("[:") {
        return Ok(None);
    }
    let Some(name) = ahead.until(":]") else { return Ok(None) };
    ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name)).ok_or("it names an unknown `[:class:]`")?;
    *input = ahead;
    Ok(Some(ascii(format!("[:{name}:]"))))
}

/// Reads one character, or a range of them.
fn range(input: &mut Input<'_>, ignores_case: bool) -> Result<Class, PatternError> {
    const SURROGATES: std::ops::Range<u32> = 0xd800..0xe000;
    let first = member(input)?;
    let last = if !input.rest.starts_with("-]") && input.eat("-") { member(input)? } else { first };
    if last < first {
        return Err("a range ends before it starts");
    }
    let first = if SURROGATES.contains(&first) { SURROGATES.end } else { first };
    let last = if SURROGATES.contains(&last) { SURROGATES.start - 1 } else { last };
    if last < first {
        return Ok(Class { text: NOTHING.into(), size: Size::ONE_ITEM });
    }
    let mut size = if last < 0x80 { Size::ONE_ITEM } else { Size::WIDE_CLASS };
    if ignores_case {
        // The compiler then looks up each character of the range.
        size.weight += (last - first) as usize / 100;
    }
    Ok(Class { text: format!("{}-{}", single(first), single(last)), size })
}

fn member(input: &mut Input<'_>) -> Result<u32, PatternError> {
    match input.next().ok_or(UNCLOSED)? {
        '\\' => escape::code_point(input),
        letter => Ok(letter.into()),
    }
}
