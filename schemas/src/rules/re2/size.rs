//! The cost of a pattern.

/// The size of a pattern once its repetitions are written out.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// Characters, classes, anchors and groups. A search may try each of them at each byte.
    pub items: usize,
    /// The time and memory that it takes to compile, where one ASCII character is 1.
    pub weight: usize,
}

impl Size {
    pub const ONE_ITEM: Self = Self { items: 1, weight: 1 };
    /// A class such as `.` or `[^a]`, whose characters take one to four bytes.
    pub const WIDE_CLASS: Self = Self { items: 1, weight: 10 };
    pub const UNICODE_CLASS: Self = Self { items: 1, weight: 250 };

    pub fn plus(self, other: Self) -> Self {
        Self { items: self.items.saturating_add(other.items), weight: self.weight.saturating_add(other.weight) }
    }

    pub fn times(self, count: usize) -> Self {
        Self { items: self.items.saturating_mul(count), weight: self.weight.saturating_mul(count) }
    }
}
