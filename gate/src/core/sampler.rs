//! The choice of the drops whose agent and run are counted, since counting each would slow the gate.

use std::hash::BuildHasher;

use dropgate_schemas::StampString;
use dropgate_schemas::binding::Decoded;

use crate::metrics::CountsByField;

/// A transaction's drops are all counted up to twice this number. After that, the gaps grow with its size.
const DROPS_PER_GAP: u64 = 256;
const MAX_GAP: u64 = 256;

/// The drops of one transaction by agent and by run.
#[derive(Default)]
pub(super) struct NameSamples {
    pub sampler: Sampler,
    counts: CountsByField,
}

impl NameSamples {
    /// Counts a sample. `fields` has the place of each name in its stamp.
    pub fn add(&mut self, drop: Decoded<'_>, fields: &[Option<StampString>], weight: u64) {
        for (counts, field) in self.counts.iter_mut().zip(fields) {
            if let Some(name) = field.and_then(|field| field.read(drop)) {
                counts.add(name, weight);
            }
        }
    }

    /// Gives the counts, and starts anew.
    pub fn take(&mut self) -> CountsByField {
        std::mem::take(self).counts
    }
}

#[derive(Default)]
pub(super) struct Sampler {
    /// The drops up to the last sample.
    covered: u64,
    /// The drops to pass over between the last sample and the next, and those that are left of them.
    gap: u64,
    remaining: u64,
}

impl Sampler {
    /// If the next drop is a sample: the number of drops that it stands for.
    #[inline]
    pub fn next_weight(&mut self) -> Option<u64> {
        if self.remaining > 0 {
            self.remaining -= 1;
            return None;
        }
        let weight = self.gap + 1;
        self.covered += weight;
        // The gaps vary, or of two agents that take turns only one might be seen.
        self.gap = scramble(self.covered) % (self.covered / DROPS_PER_GAP).clamp(1, MAX_GAP);
        self.remaining = self.gap;
        Some(weight)
    }
}

fn scramble(number: u64) -> u64 {
    foldhash::quality::FixedState::default().hash_one(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_transaction_is_counted_exactly() {
        let mut sampler = Sampler::default();
        assert!((0..500).all(|_| sampler.next_weight() == Some(1)));
    }

    #[test]
    fn a_large_one_is_estimated_from_few_samples_even_if_its_agents_take_turns() {
        let mut sampler = Sampler::default();
        let mut estimates = [0; 4];
        let mut samples = 0;
        for number in 0..400_000 {
            if let Some(weight) = sampler.next_weight() {
                estimates[number % 4] += weight;
                samples += 1;
            }
        }
        assert!(samples < 8000, "{samples}");
        assert!(estimates.iter().all(|estimate| (85_000..115_000).contains(estimate)), "{estimates:?}");
    }
}
