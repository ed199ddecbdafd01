//! The counts that show that the simulator's runs are not too gentle.

/// How often the runs have met each case that they are there for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub kills: usize,
    pub crash_letters: usize,
    pub fenced_commits: usize,
    pub commits_in_doubt: usize,
    pub pauses: usize,
    pub outages: usize,
    pub replays: usize,
}
