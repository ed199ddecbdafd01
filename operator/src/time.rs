//! Times as an operator writes them.

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("write 2026-01-31T14:30:00Z with its offset, 2026-01-31, or a time ago such as 2h")]
pub struct InvalidTime;

/// Parses a full time, a day in UTC, or a duration before now.
pub fn parse_time(text: &str) -> Result<DateTime<Utc>, InvalidTime> {
    parse_time_at(text, Utc::now())
}

fn parse_time_at(text: &str, now: DateTime<Utc>) -> Result<DateTime<Utc>, InvalidTime> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    // chrono would also take a year of two digits.
    if text.len() == "2026-01-31".len()
        && let Ok(day) = NaiveDate::parse_from_str(text, "%Y-%m-%d")
    {
        return Ok(day.and_time(NaiveTime::MIN).and_utc());
    }
    let ago = humantime::parse_duration(text).map_err(|_| InvalidTime)?;
    TimeDelta::from_std(ago).ok().and_then(|ago| now.checked_sub_signed(ago)).ok_or(InvalidTime)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, InvalidTime> {
        parse_time_at(text, "2026-02-01T12:00:00Z".parse().unwrap()).map(|time| time.to_rfc3339())
    }

    #[test]
    fn each_form_gives_a_time_in_utc() {
        assert_eq!(parse("2026-01-31T14:30:00+02:00").unwrap(), "2026-01-31T12:30:00+00:00");
        assert_eq!(parse("2026-01-31").unwrap(), "2026-01-31T00:00:00+00:00");
        assert_eq!(parse("2h").unwrap(), "2026-02-01T10:00:00+00:00");
    }

    #[test]
    fn an_ambiguous_or_impossible_time_is_refused() {
        for text in ["", "26-01-31", "2026-01-31T14:30:00", "7", "900000years"] {
            assert_eq!(parse(text), Err(InvalidTime), "{text}");
        }
    }
}
