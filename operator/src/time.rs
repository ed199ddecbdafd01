use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};

/// A time as an operator writes it: whole, as a day in UTC, or as a span ago.
pub fn parse_time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let day = || NaiveDate::parse_from_str(text, "%Y-%m-%d").ok().filter(|_| text.len() == 10);
    let ago = || Utc::now().checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    (text.parse().ok().or_else(|| Some(day()?.and_time(NaiveTime::MIN).and_utc())).or_else(ago))
        .ok_or("write 2026-01-31T14:30:00Z with its offset, 2026-01-31, or a time ago such as 2h")
}
