//! Rates over the last half minute. It does no I/O, and times are milliseconds since 1970.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::flow::Flow;

pub(super) const WINDOW_MILLIS: i64 = 30_000;

/// The records that a topic gained in one period.
struct Period {
    from: i64,
    until: i64,
    records: HashMap<Flow, f64>,
}

/// The rate of each flow in one topic.
#[derive(Default)]
pub(super) struct FlowRates {
    periods: VecDeque<Period>,
}

impl FlowRates {
    pub fn add(&mut self, from: i64, until: i64, records: HashMap<Flow, f64>) {
        self.periods.retain(|period| period.until > until - WINDOW_MILLIS);
        self.periods.push_back(Period { from: from.min(until - 1), until, records });
    }

    /// Records a second, in the window that ends with the last period.
    pub fn per_second(&self) -> HashMap<Flow, f64> {
        let start = self.periods.back().map_or(0, |last| last.until) - WINDOW_MILLIS;
        let overlap = |period: &Period| (period.until - period.from.max(start)) as f64;
        let seconds = self.periods.iter().map(overlap).sum::<f64>() / 1000.0;
        let mut rates = HashMap::default();
        for period in &self.periods {
            let share = overlap(period) / (period.until - period.from) as f64;
            for (flow, records) in &period.records {
                *rates.entry(flow.clone()).or_default() += records * share / seconds;
            }
        }
        rates
    }
}

#[derive(Clone, Copy)]
struct Reading {
    at: i64,
    value: i64,
}

/// The readings of one counter.
#[derive(Default)]
pub(super) struct CounterRate {
    readings: VecDeque<Reading>,
}

impl CounterRate {
    /// A reading after a long pause starts the window anew.
    pub fn add(&mut self, at: i64, value: i64) {
        match self.readings.back() {
            Some(last) if at <= last.at => return,
            Some(last) if at - last.at > 4 * WINDOW_MILLIS => self.readings.clear(),
            _ => {}
        }
        self.readings.push_back(Reading { at, value });
        while self.readings.len() > 2 && self.readings[0].at < at - WINDOW_MILLIS {
            self.readings.pop_front();
        }
    }

    /// `None` until there are two readings. A step back, as at a restart, counts as no step.
    pub fn per_second(&self) -> Option<f64> {
        let millis = self.readings.back()?.at - self.readings.front()?.at;
        let steps = self.readings.iter().zip(self.readings.iter().skip(1));
        let gained: i64 = steps.map(|(before, after)| (after.value - before.value).max(0)).sum();
        (millis > 0).then(|| 1000.0 * gained as f64 / millis as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_counts_as_far_as_it_lies_in_the_window() {
        let records = |count| HashMap::from_iter([(Flow::default(), count)]);
        let mut rates = FlowRates::default();
        rates.add(0, 20_000, records(200.0));
        assert_eq!(rates.per_second()[&Flow::default()], 10.0);
        rates.add(20_000, 40_000, records(50.0));
        assert_eq!(rates.per_second()[&Flow::default()], 5.0);
        rates.add(40_000, 70_000, HashMap::default());
        assert!(rates.per_second().is_empty());
    }

    #[test]
    fn a_counter_needs_two_readings_and_survives_a_restart() {
        let mut counter = CounterRate::default();
        counter.add(0, 1000);
        counter.add(0, 1000);
        assert_eq!(counter.per_second(), None);
        for (at, value) in [(5000, 1050), (10_000, 0), (15_000, 100)] {
            counter.add(at, value);
        }
        assert_eq!(counter.per_second(), Some(10.0));
        counter.add(1_000_000, 200);
        assert_eq!(counter.per_second(), None);
    }
}
