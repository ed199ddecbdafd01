//! Following a topic from one look to the next.

use dropgate_bus::Extent;

/// The offsets that a topic has gained since it held `earlier`. A partition that is new, or shorter, has gained all.
pub(super) fn offsets_after(stored: &Extent, earlier: &Extent) -> Extent {
    let mut new = stored.clone();
    for (partition, offsets) in &mut new {
        if let Some(earlier) = earlier.get(partition).filter(|earlier| earlier.end <= offsets.end) {
            offsets.start = offsets.start.max(earlier.end);
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_offsets_are_read_unless_the_topic_was_replaced() {
        let earlier = Extent::from([(0, 0..10), (1, 0..10), (2, 0..10)]);
        let stored = Extent::from([(0, 0..15), (1, 12..20), (2, 0..4), (3, 0..2)]);
        assert_eq!(offsets_after(&stored, &earlier), Extent::from([(0, 10..15), (1, 12..20), (2, 0..4), (3, 0..2)]));
    }
}
