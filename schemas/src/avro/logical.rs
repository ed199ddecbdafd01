//! Avro's logical types: the values that they allow, and their meaning.

use std::cmp::Ordering;
use std::f64::consts::LOG10_2;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use chrono::DateTime;
use num_bigint::BigInt;

use super::wire::Cursor;
use crate::json::value::JSON_NEEDS;

pub(crate) const NANOS_PER_SECOND: i128 = 1_000_000_000;
const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// The years 1 to 9999, in nanoseconds since 1970.
pub(crate) const CALENDAR: RangeInclusive<i128> = -719_162 * NANOS_PER_DAY..=2_932_897 * NANOS_PER_DAY - 1;

pub(crate) const UUID_NEEDS: &str = "needs a UUID of 36 characters, hyphens included";

#[inline]
pub(crate) fn parse_uuid(text: &[u8]) -> Option<uuid::Uuid> {
    if text.len() == 36 { uuid::Uuid::try_parse_ascii(text).ok() } else { None }
}

pub(crate) const BIG_DECIMAL_NEEDS: &str =
    "needs a big-decimal: the unscaled number as Avro `bytes`, and then the scale as an Avro `int`";

pub(crate) fn is_big_decimal(bytes: &[u8]) -> bool {
    let mut input = Cursor { bytes, at: 0 };
    input.sized().is_ok_and(|unscaled| !unscaled.is_empty()) && input.int().is_ok() && input.at == bytes.len()
}

/// Which of the values that a logical type forbids are violations. Malformed bytes always are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LogicalChecks {
    All,
    /// All but a big-decimal with a wrong layout.
    ExceptBigDecimal,
    None,
}

/// The logical type that forbids a value which is otherwise well formed.
#[derive(Clone, Copy)]
pub(crate) enum LogicalFault<'a> {
    Uuid,
    Json,
    Temporal(Temporal),
    Decimal(&'a Decimal),
    BigDecimal,
}

impl LogicalFault<'_> {
    pub fn is_violation(self, checks: LogicalChecks) -> bool {
        match checks {
            LogicalChecks::All => true,
            LogicalChecks::ExceptBigDecimal => !matches!(self, Self::BigDecimal),
            LogicalChecks::None => false,
        }
    }

    pub fn message(self) -> String {
        match self {
            Self::Uuid => UUID_NEEDS.into(),
            Self::Json => JSON_NEEDS.into(),
            Self::Temporal(temporal) => temporal.needs(),
            Self::Decimal(decimal) => decimal.needs(),
            Self::BigDecimal => BIG_DECIMAL_NEEDS.into(),
        }
    }
}

pub(crate) fn date_time(nanos: i128) -> DateTime<chrono::Utc> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND);
    let subsecond_nanos = nanos.rem_euclid(NANOS_PER_SECOND);
    DateTime::from_timestamp(seconds as i64, subsecond_nanos as u32).unwrap_or_default()
}

pub(crate) fn nanos_of<Tz: chrono::TimeZone>(time: &DateTime<Tz>) -> i128 {
    i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Millis => "millis",
            Self::Micros => "micros",
            Self::Nanos => "nanos",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporal {
    Date,
    Time(Unit),
    Timestamp { unit: Unit, local: bool },
}

impl Temporal {
    /// Whether the underlying type is `int` rather than `long`.
    #[inline]
    pub fn is_int(self) -> bool {
        matches!(self, Self::Date | Self::Time(Unit::Millis))
    }

    /// The number of nanoseconds in one unit of the underlying number.
    #[inline]
    pub fn tick(self) -> i128 {
        match self {
            Self::Date => NANOS_PER_DAY,
            Self::Time(unit) | Self::Timestamp { unit, .. } => match unit {
                Unit::Millis => 1_000_000,
                Unit::Micros => 1_000,
                Unit::Nanos => 1,
            },
        }
    }

    /// Nanoseconds since midnight for a time, else since 1970.
    #[inline]
    pub fn nanos(self, value: i64) -> i128 {
        i128::from(value) * self.tick()
    }

    #[inline]
    pub fn allows(self, value: i64) -> bool {
        match self {
            Self::Time(_) => (0..NANOS_PER_DAY).contains(&self.nanos(value)),
            _ => CALENDAR.contains(&self.nanos(value)),
        }
    }

    /// The message for a value that is out of range.
    pub fn needs(self) -> String {
        match self {
            Self::Time(_) => format!("needs a {} before midnight", self.name()),
            _ => format!("needs a {} in the years 1 to 9999", self.name()),
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Date => "date".into(),
            Self::Time(unit) => format!("time-{}", unit.name()),
            Self::Timestamp { unit, local } => {
                format!("{}timestamp-{}", if local { "local-" } else { "" }, unit.name())
            }
        }
    }
}

#[derive(Debug)]
pub struct Decimal {
    pub precision: usize,
    pub scale: usize,
    /// The smallest and the largest unscaled value, in their shortest two's complement form. Computing them takes time
    /// that grows with the precision, so it is left until a value is checked.
    bounds: OnceLock<[Vec<u8>; 2]>,
}

impl Decimal {
    /// `None` where the logical type is invalid, so that the underlying type counts.
    pub fn new(precision: usize, scale: usize, fixed_size: Option<usize>) -> Option<Self> {
        // More than any database has.
        const MAX_PRECISION: usize = 150_000;
        let capacity = fixed_size.map_or(MAX_PRECISION, |size| ((8.0 * size as f64 - 1.0) * LOG10_2) as usize);
        (precision <= capacity.min(MAX_PRECISION)).then_some(Self { precision, scale, bounds: OnceLock::new() })
    }

    pub fn allows(&self, unscaled: &[u8]) -> bool {
        let [smallest, largest] = self.bounds.get_or_init(|| {
            let largest = BigInt::from(10).pow(self.precision as u32) - 1u8;
            [-&largest, largest].map(|bound| bound.to_signed_bytes_be())
        });
        !unscaled.is_empty()
            && compare_unscaled(unscaled, smallest).is_ge()
            && compare_unscaled(unscaled, largest).is_le()
    }

    /// The message for a value with too many digits.
    pub fn needs(&self) -> String {
        format!("needs a decimal of at most {} digits, {} of them after the point", self.precision, self.scale)
    }

    pub fn format(&self, unscaled: &[u8]) -> String {
        let value = BigInt::from_signed_bytes_be(shortest(unscaled));
        let mut text = value.magnitude().to_string();
        text.insert_str(0, &"0".repeat((self.scale + 1).saturating_sub(text.len())));
        if self.scale > 0 {
            text.insert(text.len() - self.scale, '.');
        }
        if value < BigInt::ZERO { format!("-{text}") } else { text }
    }

    /// The unscaled value of a plain decimal text, unless it would lose a digit.
    pub fn parse(&self, text: &str) -> Option<Vec<u8>> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let whole = whole.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > self.scale || whole.len() > self.precision - self.scale {
            return None;
        }
        let padding = "0".repeat(self.scale - fraction.len());
        let magnitude: BigInt = format!("0{whole}{fraction}{padding}").parse().ok()?;
        let value = if text.starts_with('-') { -magnitude } else { magnitude };
        Some(value.to_signed_bytes_be())
    }

    /// The nearest double, which is how rules see a decimal.
    pub fn to_f64(&self, unscaled: &[u8]) -> f64 {
        let unscaled = shortest(unscaled);
        // Both operands are exact here, so the quotient is rounded once, as a literal in a rule is.
        if let [first, rest @ ..] = unscaled
            && unscaled.len() <= 6
            && self.scale <= 18
        {
            let value = rest.iter().fold(i64::from(*first as i8), |value, byte| value << 8 | i64::from(*byte));
            return value as f64 / 10i64.pow(self.scale as u32) as f64;
        }
        self.format(unscaled).parse().unwrap_or(f64::NAN)
    }
}

/// The order of two numbers in two's complement.
pub(crate) fn compare_unscaled(left: &[u8], right: &[u8]) -> Ordering {
    let key = |bytes| {
        let bytes = shortest(bytes);
        // Among negative numbers, the longer one is the smaller.
        let sign = if bytes.first() >= Some(&0x80) { -1 } else { 1 };
        (sign * bytes.len() as isize, bytes)
    };
    key(left).cmp(&key(right))
}

/// A two's complement number without its redundant sign bytes.
pub(super) fn shortest(mut bytes: &[u8]) -> &[u8] {
    while let [0, 0..0x80, ..] | [0xff, 0x80..=0xff, ..] = bytes {
        bytes = &bytes[1..];
    }
    bytes
}
