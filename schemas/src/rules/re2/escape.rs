//! The escapes that stand for one character.

use super::input::{Input, PatternError};

const UNKNOWN: PatternError = "it has an escape that RE2 does not have";

/// Reads what follows a backslash, and gives its code point. That may be a surrogate, which no text holds.
pub(super) fn code_point(input: &mut Input<'_>) -> Result<u32, PatternError> {
    if input.rest.starts_with(|letter: char| letter.is_digit(8)) {
        let digits = input.digits(8, 3);
        if digits.len() == 1 && digits != "0" {
            return Err("RE2 has no backreferences");
        }
        return u32::from_str_radix(digits, 8).map_err(|_| UNKNOWN);
    }
    Ok(match input.next().ok_or("it ends with a backslash")? {
        'x' => hexadecimal(input).ok_or("`\\x` needs two hexadecimal digits, or a code point in braces")?,
        'a' => 0x07,
        't' => 0x09,
        'n' => 0x0a,
        'v' => 0x0b,
        'f' => 0x0c,
        'r' => 0x0d,
        mark if mark.is_ascii() && !mark.is_ascii_alphanumeric() => mark.into(),
        _ => return Err(UNKNOWN),
    })
}

fn hexadecimal(input: &mut Input<'_>) -> Option<u32> {
    let has_braces = input.eat("{");
    let digits = input.digits(16, if has_braces { usize::MAX } else { 2 });
    let is_complete = if has_braces { input.eat("}") } else { digits.len() == 2 };
    u32::from_str_radix(digits, 16).ok().filter(|point| is_complete && *point <= char::MAX.into())
}
