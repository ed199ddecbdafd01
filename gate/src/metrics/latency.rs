//! A histogram that takes a whole batch in one step. A library's would cost each record an observation.

#[derive(Clone, Debug, Default)]
pub struct Latency {
    /// One for each bound, and one for what is slower still.
    pub buckets: [u64; Self::BOUNDS.len() + 1],
    pub seconds: f64,
}

impl Latency {
    /// In seconds.
    pub const BOUNDS: [f64; 16] =
        [0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0];

    pub(crate) fn add(&mut self, seconds: f64, records: u64) {
        self.buckets[Self::BOUNDS.partition_point(|bound| *bound < seconds)] += records;
        self.seconds += seconds * records as f64;
    }

    /// The quantile of the records since `earlier`, interpolated as Prometheus does. `None` if there were none.
    pub fn quantile_since(&self, earlier: &Self, quantile: f64) -> Option<f64> {
        let counts = self.buckets.iter().zip(earlier.buckets).map(|(now, then)| (now - then) as f64);
        let mut rank = quantile * counts.clone().sum::<f64>();
        let mut low = 0.0;
        for (count, high) in counts.zip(Self::BOUNDS.into_iter().map(Some).chain([None])) {
            let high = high.unwrap_or(low);
            if count > 0.0 && rank <= count {
                return Some(low + (high - low) * rank / count);
            }
            rank -= count;
            low = high;
        }
        None
    }
}

#[test]
fn a_quantile_covers_only_the_records_since_the_earlier_reading() {
    let mut latency = Latency::default();
    latency.add(9000.0, 50);
    let earlier = latency.clone();
    assert_eq!([&Latency::default(), &earlier].map(|then| latency.quantile_since(then, 0.5)), [Some(1800.0), None]);
    latency.add(0.6, 3);
    latency.add(2.0, 1);
    assert_eq!([0.375, 1.0].map(|quantile| latency.quantile_since(&earlier, quantile)), [Some(0.75), Some(2.5)]);
}
