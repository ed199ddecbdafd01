//! The two sides of a file that has git's conflict markers.

/// The whole file as each side has it.
pub(crate) struct Sides {
    /// The side that others share, as far as the markers tell.
    pub upstream: String,
    pub branch: String,
}

#[derive(Clone, Copy)]
enum Section {
    Common,
    Ours,
    Base,
    Theirs,
}

/// `None` if the text has no conflict.
pub(crate) fn sides(text: &str) -> Option<Sides> {
    let mut ours = String::new();
    let mut theirs = String::new();
    let mut their_label = None;
    let mut section = Section::Common;
    for line in text.split_inclusive('\n') {
        match (line.get(..7), section) {
            (Some("<<<<<<<"), _) => section = Section::Ours,
            (Some("|||||||"), Section::Ours) => section = Section::Base,
            (Some("======="), Section::Ours | Section::Base) => section = Section::Theirs,
            (Some(">>>>>>>"), Section::Theirs) => {
                their_label = Some(line.trim_start_matches('>').trim());
                section = Section::Common;
            }
            (_, Section::Common) => {
                ours.push_str(line);
                theirs.push_str(line);
            }
            (_, Section::Ours) => ours.push_str(line),
            (_, Section::Theirs) => theirs.push_str(line),
            (_, Section::Base) => {}
        }
    }
    if is_upstream(their_label?) {
        Some(Sides { upstream: theirs, branch: ours })
    } else {
        Some(Sides { upstream: ours, branch: theirs })
    }
}

/// Whether the label of the merged side is that of a default branch, or the bare commit that `git pull` writes.
fn is_upstream(label: &str) -> bool {
    let is_commit = label.len() >= 40 && label.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_commit || matches!(label.rsplit('/').next(), Some("main" | "master"))
}
