use std::collections::HashSet;

/// Remembers at least the last `window` distinct ids, and at most twice as many.
pub(crate) struct Recent {
    window: usize,
    newer: HashSet<String>,
    older: HashSet<String>,
}

impl Recent {
    pub fn new(window: usize) -> Self {
        Self { window, newer: HashSet::new(), older: HashSet::new() }
    }

    /// Tells whether the id is new.
    pub fn insert(&mut self, id: String) -> bool {
        if self.newer.len() == self.window {
            self.older = std::mem::take(&mut self.newer);
        }
        !self.older.contains(&id) && self.newer.insert(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_remembered_for_its_window_and_then_forgotten() {
        let mut recent = Recent::new(10);
        for id in 0..100 {
            assert!(recent.insert(id.to_string()));
            assert!(!recent.insert((id - 9).max(0).to_string()));
        }
        assert!(recent.insert(70.to_string()));
    }
}
