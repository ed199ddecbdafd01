use std::fmt;
use std::str::FromStr;

/// Where a record stood in staging. It is also a dead letter's id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

impl Origin {
    /// `TOPIC/PARTITION`.
    pub fn log(&self) -> String {
        format!("{}/{}", self.topic, self.partition)
    }

    /// The topic, partition and offset of an origin's text.
    pub(crate) fn parts(text: &str) -> Option<(&str, i32, i64)> {
        let (topic, rest) = text.split_once('/')?;
        let (partition, offset) = rest.split_once('/')?;
        let (partition, offset) = (partition.parse().ok()?, offset.parse().ok()?);
        (topic.len() <= 249 && partition >= 0 && offset >= 0).then_some((topic, partition, offset))
    }

    /// Replaces `text` with an origin, without the cost of formatting machinery: this runs for every record.
    #[inline]
    pub fn write(text: &mut String, topic: &str, partition: i32, offset: i64) {
        text.clear();
        text.push_str(topic);
        for number in [partition.into(), offset] {
            text.push('/');
            text.push_str(itoa::Buffer::new().format(number));
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        Self::write(&mut text, &self.topic, self.partition, self.offset);
        f.write_str(&text)
    }
}

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (topic, partition, offset) = Self::parts(text).ok_or("an origin is TOPIC/PARTITION/OFFSET")?;
        Ok(Self { topic: topic.into(), partition, offset })
    }
}

impl<'de> serde::Deserialize<'de> for Origin {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl serde::Serialize for Origin {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
