//! What may be said of a command's first word. It goes to the bus, and a mistyped command line can put a secret there.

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
    let (whole, shown) = (program.to_string_lossy(), safe_part(program));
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
    let is_plain = |letter: &char| letter.is_alphanumeric() || "/._-+~".contains(*letter);
    program.to_string_lossy().chars().take_while(|letter| is_file || is_plain(letter)).collect()
}
