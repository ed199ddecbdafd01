//! One table of the config, read key by key so that one fault hides no other.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::LazyLock;

use dropgate_schemas::did_you_mean;
use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

/// A table that is being read. When it is dropped, it reports the keys that were not taken.
pub(crate) struct Section<'p> {
    prefix: String,
    table: Table,
    known: Vec<&'static str>,
    problems: &'p RefCell<Vec<String>>,
}

impl<'p> Section<'p> {
    pub fn new(prefix: String, table: Table, problems: &'p RefCell<Vec<String>>) -> Self {
        Self { prefix, table, known: Vec::new(), problems }
    }

    pub fn problem(&self, key: &str, problem: impl Display) {
        self.problems.borrow_mut().push(format!("`{}{key}` {problem}", self.prefix));
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    pub fn skip(&mut self) {
        self.table.clear();
    }

    /// Passes over a key that is known, so that the variables in it need not be set.
    pub fn ignore(&mut self, key: &str) {
        self.table.remove(key);
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        self.known.push(key);
        let value = match self.table.remove(key)? {
            Value::String(text) => self.expand(key, &text)?.into(),
            other => other,
        };
        // The parser's message quotes the value.
        let is_secret = key.contains("token") || key.contains("secret") || key == "password";
        let problem = |error: toml::de::Error| {
            if is_secret { "must be a string, in quotes".into() } else { format!("has an {}", error.message()) }
        };
        value.try_into().map_err(|error| self.problem(key, problem(error))).ok()
    }

    pub fn take_parsed<T>(
        &mut self,
        key: &'static str,
        needs: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let parsed = parse(&self.take::<String>(key)?);
        if parsed.is_none() {
            self.problem(key, needs);
        }
        parsed
    }

    /// The items of an array of strings, or of one string that has commas between them.
    pub fn take_list(&mut self, key: &'static str) -> Option<Vec<String>> {
        let text = if self.table.get(key).is_some_and(Value::is_array) {
            let joined = self.take::<Vec<String>>(key)?.join(",");
            self.expand(key, &joined)?
        } else {
            self.take(key)?
        };
        Some(text.split(',').map(|item| item.trim().into()).collect())
    }

    /// Whether it is the second of the two words. The first is the default.
    pub fn take_choice(&mut self, key: &'static str, [first, second]: [&str; 2]) -> bool {
        let choose = |text: &str| (text == first || text == second).then_some(text == second);
        self.take_parsed(key, &format!("must be \"{first}\" or \"{second}\""), choose).unwrap_or(false)
    }

    pub fn section(&mut self, key: &'static str) -> Self {
        Self::new(format!("{}{key}.", self.prefix), self.take(key).unwrap_or_default(), self.problems)
    }

    pub fn sections(&mut self, key: &'static str) -> Vec<Self> {
        if self.table.get(key).is_some_and(Value::is_table) {
            self.table.remove(key);
            let parent = self.prefix.split_once('[').map_or(self.prefix.clone(), |(name, _)| format!("{name}."));
            self.problem(key, format!("is a list of tables: write [[{parent}{key}]], with two brackets"));
        }
        let tables: Vec<Table> = self.take(key).unwrap_or_default();
        tables
            .into_iter()
            .enumerate()
            .map(|(at, table)| Self::new(format!("{}{key}[{}].", self.prefix, at + 1), table, self.problems))
            .collect()
    }

    /// Every key with its value as text. TOML reads an unquoted `a.b` as a table, which is joined up again here.
    pub fn take_all_as_text(&mut self) -> BTreeMap<String, String> {
        let mut pending: Vec<(String, Value)> = std::mem::take(&mut self.table).into_iter().collect();
        let mut found = BTreeMap::new();
        while let Some((key, value)) = pending.pop() {
            match value {
                Value::Table(inner) => {
                    pending.extend(inner.into_iter().map(|(rest, value)| (format!("{key}.{rest}"), value)));
                }
                Value::String(text) => found.extend(self.expand(&key, &text).map(|text| (key, text))),
                Value::Array(_) => self.problem(&key, "takes one string; separate its items with commas"),
                other => found.extend([(key, other.to_string())]),
            }
        }
        found
    }

    /// Replaces each `${VAR}`. A lone `$` stays, as passwords have them.
    fn expand(&self, key: &str, text: &str) -> Option<String> {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("the pattern is valid"));
        let mut all_set = true;
        let expanded = VARIABLE.replace_all(text, |found: &Captures<'_>| {
            std::env::var(&found[1]).unwrap_or_else(|_| {
                self.problem(key, format!("needs the environment variable {}, which is not set", &found[1]));
                all_set = false;
                String::new()
            })
        });
        all_set.then(|| expanded.into_owned())
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        for key in self.table.keys() {
            self.problem(key, format!("is not a setting{}", did_you_mean(key, self.known.iter().copied())));
        }
    }
}
