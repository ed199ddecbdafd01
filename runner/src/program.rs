//! The part of a program's name that may be published. A mistyped command line can put a secret there.

use std::ffi::OsStr;
use std::path::Path;

/// The agent's name where none is given.
pub fn default_agent(program: &OsStr) -> String {
    let shown = safe_part(program);
    let name = Path::new(&shown).file_name().unwrap_or_default().to_string_lossy();
    if name.trim().is_empty() { "unnamed".into() } else { name.into() }
}

/// The start of the reason for a command that could not be started.
pub fn cannot_start(program: &OsStr) -> String {
    let whole = program.to_string_lossy();
    let shown = safe_part(program);
    let rest = match whole[shown.len()..].chars().next() {
        None => "",
        Some('=') => "=… (to set a variable, write `env NAME=VALUE` before the program)",
        Some(' ') => " … (give the program and each argument as words of their own, or use `sh -c`)",
        Some(_) => "…",
    };
    format!("cannot start {shown}{rest}")
}

/// All of `program` if it names a file. Otherwise only as much as looks like a plain path.
fn safe_part(program: &OsStr) -> String {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let is_file = Path::new(program).is_file()
        || std::env::split_paths(&search_path).any(|folder| folder.join(program).is_file());
    let is_plain = |character: &char| character.is_alphanumeric() || "/._-+~".contains(*character);
    program.to_string_lossy().chars().take_while(|character| is_file || is_plain(character)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_after_a_plain_path_is_published() {
        for program in ["TOKEN=secret", "missing-tool --token secret", "missing-tool:secret"] {
            assert!(!default_agent(program.as_ref()).contains("secret"));
            assert!(!cannot_start(program.as_ref()).contains("secret"));
        }
        assert_eq!(default_agent("./missing/crawl.sh".as_ref()), "crawl.sh");
        assert_eq!(default_agent("=".as_ref()), "unnamed");
    }
}
