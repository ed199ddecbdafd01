//! A request's query. The filters have the names of the command line's.

use std::fmt::Display;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use dropgate_operator::dlq::{ByTopic, Cursor, Filter, State, extent_around};
use dropgate_operator::parse_time;
use dropgate_schemas::Sensitive;

use crate::error::ApiError;

/// A name may come several times. An empty value counts as none.
pub(crate) struct Query {
    pub pairs: Vec<(String, String)>,
}

impl Query {
    pub fn first(&self, name: &str) -> Option<&str> {
        self.values(name).next()
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.pairs.iter().filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    pub fn parse_all<T, E: Display>(
        &self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>, ApiError> {
        let invalid = |cause: E| ApiError::InvalidParameter { name, cause: cause.to_string() };
        self.values(name).map(|text| parse(text).map_err(invalid)).collect()
    }

    pub fn all<T: FromStr<Err: Display>>(&self, name: &'static str) -> Result<Vec<T>, ApiError> {
        self.parse_all(name, str::parse)
    }

    /// The earliest of the times with this name.
    pub fn time(&self, name: &'static str) -> Result<Option<DateTime<Utc>>, ApiError> {
        Ok(self.parse_all(name, parse_time)?.into_iter().min())
    }

    /// Positions in the dead-letter topic, each written `PARTITION:OFFSET`.
    pub fn positions(&self, name: &'static str) -> Result<Vec<(i32, i64)>, ApiError> {
        let parse = |text: &str| {
            let (partition, offset) = text.split_once(':')?;
            let offset = offset.parse().ok().filter(|offset| (0..i64::MAX).contains(offset))?;
            Some((partition.parse().ok()?, offset))
        };
        self.parse_all(name, |text| parse(text).ok_or("write PARTITION:OFFSET"))
    }

    pub fn cursor(&self) -> Result<Option<ByTopic<Cursor>>, ApiError> {
        let parse = |text: &str| serde_json::from_str::<ByTopic<Cursor>>(text);
        Ok(self.parse_all("before", parse)?.pop())
    }

    pub fn sensitive(&self) -> Sensitive {
        if self.first("reveal") == Some("1") { Sensitive::Reveal } else { Sensitive::Mask }
    }

    /// The fields of the stamp that `run` and `drop` stand for, each with its value.
    pub fn stamp_ids(&self) -> Vec<(String, String)> {
        let given = |(field, name): (&str, _)| Some((field.into(), self.first(name)?.into()));
        [("run_id", "run"), ("drop_id", "drop")].into_iter().filter_map(given).collect()
    }

    pub fn filter(&self) -> Result<Filter, ApiError> {
        // The page knows where its letters are, which spares a search.
        let positions = self.positions("at")?;
        Ok(Filter {
            reasons: self.all("reason")?,
            rules: self.all("rule")?,
            rule_records: self.all("on")?,
            contracts: self.all("contract")?,
            agents: self.all("agent")?,
            runs: self.all("run")?,
            stages: self.all("stage")?,
            without: self.parse_all("without", |name| serde_json::from_value(name.into()))?,
            since: self.time("since")?,
            until: self.time("until")?,
            ids: self.all("id")?.into_iter().collect(),
            states: match self.first("state") {
                None => vec![State::Open],
                Some("all") => Vec::new(),
                Some(_) => self.parse_all("state", |name| serde_json::from_value(name.into()))?,
            },
            within: (!positions.is_empty()).then(|| extent_around(positions)),
            counted: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn query(text: &str) -> Query {
        let pairs = text.split('&').filter_map(|pair| pair.split_once('='));
        Query { pairs: pairs.map(|(name, value)| (name.into(), value.into())).collect() }
    }

    #[test]
    fn by_default_it_means_open_letters_with_their_fields_masked() {
        let query = query("agent=&state=&reveal=0");
        let filter = query.filter().unwrap();
        assert!(!filter.is_narrowed());
        assert_eq!(filter.states, [State::Open]);
        assert!(query.sensitive() == Sensitive::Mask);
        assert_eq!(query.cursor().unwrap(), None);
    }

    #[test]
    fn repeated_names_are_combined() {
        let filter =
            query("agent=a&agent=b&state=all&since=2026-02-01&since=2026-01-01&at=0:9&at=0:4&at=2:1").filter().unwrap();
        assert_eq!(filter.agents, ["a", "b"]);
        assert!(filter.states.is_empty());
        assert_eq!(filter.since, parse_time("2026-01-01").ok());
        assert_eq!(filter.within, Some([(0, 4..10), (2, 1..2)].into()));
    }

    #[test]
    fn an_invalid_value_is_refused_under_its_name() {
        for text in ["reason=x", "id=x", "state=x", "until=x", "at=0", "at=0:-1", "at=0:9223372036854775807"] {
            let result = query(text).filter();
            assert_matches!(result, Err(ApiError::InvalidParameter { name, .. }) if text.starts_with(name));
        }
    }
}
