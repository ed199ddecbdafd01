//! A request's query. The filters have the names of the command line's.

use std::fmt::Display;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use dropgate_operator::dlq::{Cursor, Filter, State};
use dropgate_operator::{RouteAdmin, parse_time};
use dropgate_schemas::Sensitive;

use crate::error::ApiError;
use crate::state::AppState;

pub(super) struct Query(pub Vec<(String, String)>);

impl Query {
    pub fn one(&self, name: &str) -> Option<&str> {
        self.values(name).next()
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    fn read<T, E: Display, All: FromIterator<T>>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<All, ApiError> {
        self.values(name)
            .map(|text| parse(text).map_err(|why| ApiError::bad_request(format_args!("{name}: {why}"))))
            .collect()
    }

    pub fn all<T: FromStr<Err: Display>, All: FromIterator<T>>(&self, name: &str) -> Result<All, ApiError> {
        self.read(name, str::parse)
    }

    /// Of several, the earliest.
    pub fn time(&self, name: &str) -> Result<Option<DateTime<Utc>>, ApiError> {
        Ok(self.read::<_, _, Vec<_>>(name, parse_time)?.into_iter().min())
    }

    /// Places in the dead-letter topic, each `PARTITION:OFFSET`.
    fn places(&self, name: &str) -> Result<Vec<(i32, i64)>, ApiError> {
        let place = |text: &str| {
            text.split_once(':').and_then(|(partition, offset)| partition.parse().ok().zip(offset.parse().ok()))
        };
        self.read(name, |text| {
            place(text).filter(|(_, offset)| (0..i64::MAX).contains(offset)).ok_or("write PARTITION:OFFSET")
        })
    }

    pub fn cursor(&self) -> Result<Option<Cursor>, ApiError> {
        Ok(Some(Cursor::from_iter(self.places("before")?)).filter(|cursor| !cursor.is_empty()))
    }

    pub fn admin(&self, state: &AppState) -> Result<RouteAdmin, ApiError> {
        state
            .admin(self.one("route"), if self.one("reveal") == Some("1") { Sensitive::Reveal } else { Sensitive::Mask })
    }

    pub fn filter(&self) -> Result<Filter, ApiError> {
        let mut filter = Filter {
            reasons: self.all("reason")?,
            rules: self.all("rule")?,
            contracts: self.all("contract")?,
            agents: self.all("agent")?,
            runs: self.all("run")?,
            since: self.time("since")?,
            until: self.time("until")?,
            ids: self.all("id")?,
            states: match self.one("state") {
                None => vec![State::Open],
                Some("all") => Vec::new(),
                Some(_) => self.read("state", |word| serde_json::from_value(word.into()))?,
            },
            within: None,
            counted: None,
        };
        for (partition, offset) in self.places("at")? {
            let span = filter.within.get_or_insert_default().entry(partition).or_insert(offset..offset + 1);
            *span = span.start.min(offset)..span.end.max(offset + 1);
        }
        Ok(filter)
    }
}
