//! The value of the header `dropgate-parent`: the parent's origin, and then words of the form `NAME=VALUE`.

use std::str::FromStr;

/// An origin has a topic's name and two numbers.
const MAX_ORIGIN_LENGTH: usize = 300;

/// The drop that another was made from. Whoever may publish can claim any parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parent<'a> {
    /// Its origin, or `-` if it did not come through a gate.
    pub origin: &'a str,
    /// The origin at which the chain began.
    pub root: &'a str,
    /// The number of ancestors.
    pub depth: u32,
    /// Whether the Kafka key comes from an ancestor whose key is masked.
    pub is_key_sensitive: bool,
    /// Only if a stage made the drop.
    pub output: Option<StageOutput<'a>>,
}

/// A drop's place among the outputs of one run of a handler, by which the audit checks a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StageOutput<'a> {
    pub group: &'a str,
    /// That of the partition's [`StageProgress`](crate::stage::StageProgress).
    pub epoch: i64,
    /// The input's position in the sink.
    pub partition: i32,
    pub offset: i64,
    /// From 0, out of `count`.
    pub index: u32,
    pub count: u32,
}

impl<'a> Parent<'a> {
    /// The most ancestors that a drop may have. It ends a loop of agents.
    pub const MAX_DEPTH: u32 = 100;

    pub fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split(' ');
        let origin = words.next()?;
        let mut parent = Self { origin, root: origin, depth: 1, is_key_sensitive: false, output: None };
        for (name, value) in words.filter_map(|word| word.split_once('=')) {
            match name {
                "root" => parent.root = value,
                "depth" => parent.depth = value.parse().ok()?,
                "key" => parent.is_key_sensitive = true,
                "stage" => parent.output = StageOutput::parse(value),
                _ => {}
            }
        }
        let is_origin = |text: &str| (1..=MAX_ORIGIN_LENGTH).contains(&text.len());
        (is_origin(parent.origin) && is_origin(parent.root)).then_some(parent)
    }

    /// The header's value. This runs for every output of a stage, so it does without formatting machinery.
    pub fn to_header(&self) -> String {
        let mut text = String::with_capacity(self.origin.len() + self.root.len() + 32);
        text.push_str(self.origin);
        if self.root != self.origin {
            text.push_str(" root=");
            text.push_str(self.root);
        }
        if self.depth != 1 {
            text.push_str(" depth=");
            text.push_str(itoa::Buffer::new().format(self.depth));
        }
        if self.is_key_sensitive {
            text.push_str(" key=sensitive");
        }
        if let Some(output) = &self.output {
            output.append_to(&mut text);
        }
        text
    }
}

impl<'a> StageOutput<'a> {
    /// `GROUP/EPOCH/PARTITION/OFFSET/INDEX/COUNT`.
    fn parse(text: &'a str) -> Option<Self> {
        fn number<'t, T: FromStr>(parts: &mut impl Iterator<Item = &'t str>) -> Option<T> {
            parts.next()?.parse().ok()
        }
        let parts = &mut text.split('/');
        Some(Self {
            group: parts.next()?,
            epoch: number(parts)?,
            partition: number(parts)?,
            offset: number(parts)?,
            index: number(parts)?,
            count: number(parts)?,
        })
    }

    /// Adds its word to the header of a parent that has none.
    pub fn append_to(&self, header: &mut String) {
        header.push_str(" stage=");
        header.push_str(self.group);
        for number in [self.epoch, self.partition.into(), self.offset, self.index.into(), self.count.into()] {
            header.push('/');
            header.push_str(itoa::Buffer::new().format(number));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_written() {
        let text = "a.staging/3/17 root=a.staging/3/2 depth=2 key=sensitive stage=shop.split.doc/99/3/20/1/4";
        let output = StageOutput { group: "shop.split.doc", epoch: 99, partition: 3, offset: 20, index: 1, count: 4 };
        let parent = Parent {
            origin: "a.staging/3/17",
            root: "a.staging/3/2",
            depth: 2,
            is_key_sensitive: true,
            output: Some(output),
        };
        assert_eq!(Parent::parse(text), Some(parent));
        assert_eq!(parent.to_header(), text);
    }

    #[test]
    fn an_origin_alone_is_a_first_child_and_unknown_words_are_ignored() {
        let parent = Parent::parse("a.staging/0/1 later=1").unwrap();
        assert_eq!((parent.root, parent.depth), ("a.staging/0/1", 1));
        assert_eq!(parent.to_header(), "a.staging/0/1");
        assert_eq!(Parent::parse(""), None);
        assert_eq!(Parent::parse(&"x".repeat(1000)), None);
    }
}
