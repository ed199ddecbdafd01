//! Avro object container files, cut into bare datums so that the judge sees the bytes as they were written.

use std::borrow::Cow;
use std::collections::HashMap;
use std::str::FromStr;

use apache_avro::Codec;

use super::logical::LogicalChecks;
use super::plan::ROOT;
use super::tape::Tape;
use super::wire::{Cursor, Malformed};
use super::{Schema, SchemaError};
use crate::{Limits, Violation};

#[derive(Debug, thiserror::Error)]
pub enum ContainerError {
    #[error("the Avro container is damaged: it {0}")]
    Damaged(Malformed),
    #[error("the Avro container's schema is {0}")]
    Schema(#[from] SchemaError),
    #[error("the Avro container's codec is not supported; use null, deflate, snappy, zstandard, bzip2 or xz")]
    Codec,
    #[error("a block of the Avro container does not decompress: {0}")]
    Compression(String),
}

impl From<Malformed> for ContainerError {
    fn from(needs: Malformed) -> Self {
        Self::Damaged(needs)
    }
}

/// An Avro object container file whose header has been read.
pub struct Container<'a> {
    pub schema: Schema,
    codec: Codec,
    sync: [u8; 16],
    blocks: &'a [u8],
}

impl<'a> Container<'a> {
    /// The first bytes of every container.
    pub const MAGIC: &'static [u8] = b"Obj\x01";

    pub fn open(file: &'a [u8]) -> Result<Self, ContainerError> {
        let mut input = Cursor { bytes: file.strip_prefix(Self::MAGIC).ok_or("needs to start with `Obj`")?, at: 0 };
        let metadata = read_metadata(&mut input)?;
        let entry = |name: &str| metadata.get(name.as_bytes());
        let schema = Schema::parse(entry("avro.schema").ok_or("needs a schema")?, &[])?;
        let codec = match entry("avro.codec") {
            Some(name) => Codec::from_str(name).map_err(|_| ContainerError::Codec)?,
            None => Codec::Null,
        };
        Ok(Self { schema, codec, sync: input.array()?, blocks: &input.bytes[input.at..] })
    }

    /// Calls `visit` for each datum. One that does not decode has no known end, so the rest of its block is skipped.
    pub fn for_each<E: From<ContainerError>>(
        &self,
        limits: &Limits,
        mut visit: impl FnMut(Result<&[u8], Violation>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut input = Cursor { bytes: self.blocks, at: 0 };
        let mut tape = Tape::default();
        'blocks: while input.at < input.bytes.len() {
            let (count, block) = self.block(&mut input, limits)?;
            let mut rest = &block[..];
            for index in 0..count {
                match self.schema.plan.walk(ROOT, rest, limits, LogicalChecks::None, &mut tape) {
                    Ok(length) => {
                        let (datum, later) = rest.split_at(length);
                        rest = later;
                        visit(Ok(datum))?;
                    }
                    Err(mut violation) => {
                        let skipped = count - index - 1;
                        if skipped > 0 {
                            violation.message +=
                                &format!("; the {skipped} records after it in its block cannot be read");
                        }
                        visit(Err(violation))?;
                        continue 'blocks;
                    }
                }
            }
            if !rest.is_empty() {
                return Err(ContainerError::Damaged("needs each block to end with its last record").into());
            }
        }
        Ok(())
    }

    /// Reads the next block, and gives its record count and its decompressed bytes.
    fn block(&self, input: &mut Cursor<'_>, limits: &Limits) -> Result<(usize, Vec<u8>), ContainerError> {
        let count = usize::try_from(input.long()?).ok();
        let mut block = input.sized()?.to_vec();
        if input.array()? != self.sync {
            return Err("needs its sync marker after each block".into());
        }
        self.codec.decompress(&mut block).map_err(|error| ContainerError::Compression(error.to_string()))?;
        let count = count.filter(|count| *count <= block.len().max(limits.max_items));
        Ok((count.ok_or("needs a record count that its block can hold")?, block))
    }
}

fn read_metadata<'a>(input: &mut Cursor<'a>) -> Result<HashMap<&'a [u8], Cow<'a, str>>, Malformed> {
    let mut metadata = HashMap::new();
    loop {
        let count = input.long()?;
        if count == 0 {
            return Ok(metadata);
        }
        if count < 0 {
            let _block_size = input.long()?;
        }
        for _ in 0..count.unsigned_abs() {
            let key = input.sized()?;
            let value = input.sized()?;
            metadata.insert(key, String::from_utf8_lossy(value));
        }
    }
}
