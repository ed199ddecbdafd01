//! One record, from the shape that it was written in to the shape that a reader wants.

use super::matching::{source, symbol, target};
use crate::avro::plan::{Node, NodeId, Plan, ROOT};
use crate::avro::tape::{CellId, Decoded};
use crate::avro::wire::{put_long, put_sized};
use crate::{Code, Schema, Violation, json};

/// `drop` as a datum of `wanted`. The caller vouches that both are versions of one contract, whatever their names.
pub fn convert(drop: Decoded<'_>, wanted: &Schema) -> Result<Vec<u8>, Violation> {
    let mut converter = Converter { drop, plan: &wanted.plan, out: Vec::with_capacity(drop.datum.len()) };
    converter.plain(ROOT, 0).map(|()| converter.out)
}

struct Converter<'a> {
    drop: Decoded<'a>,
    plan: &'a Plan,
    out: Vec<u8>,
}

impl Converter<'_> {
    fn value(&mut self, wanted: NodeId, cell: CellId) -> Result<(), Violation> {
        let (index, branch) = target(self.drop.node(cell), self.plan, wanted)
            .map_err(|why| Violation::new(Code::InvalidValue, self.drop.path(cell), why))?;
        if matches!(self.plan.node(wanted), Node::Union(_)) {
            put_long(&mut self.out, index as i64);
        }
        self.plain(branch, cell)
    }

    fn plain(&mut self, wanted: NodeId, cell: CellId) -> Result<(), Violation> {
        let (drop, word) = (self.drop, self.drop.cell(cell).word);
        let number = || {
            if matches!(drop.node(cell), Node::Int | Node::Long) { word as i64 as f64 } else { f64::from_bits(word) }
        };
        match (drop.node(cell), self.plan.node(wanted)) {
            (Node::Record(written), Node::Record(record)) => {
                for (position, field) in record.fields.iter().enumerate() {
                    if let Some(from) = source(written, field, position) {
                        self.value(field.node, drop.field(cell, from))?;
                    } else if let Some(Ok(default)) = json::default_of(self.plan, field) {
                        self.out.extend(default);
                    } else {
                        let message = format!("needs the field `{}`, which the record's version lacks", field.name);
                        return Err(Violation::new(
                            Code::MissingField,
                            format!("{}/{}", drop.path(cell), field.name),
                            message,
                        ));
                    }
                }
            }
            (Node::Enum(written), Node::Enum(symbols)) => {
                let index = symbol(symbols, &written.symbols[word as usize]).ok_or_else(|| {
                    Violation::new(
                        Code::InvalidValue,
                        drop.path(cell),
                        format!("needs a symbol that {} has", symbols.name),
                    )
                })?;
                put_long(&mut self.out, index as i64);
            }
            (_, collection @ (Node::Array(inner) | Node::Map(inner))) => {
                let (items, has_keys) = (drop.items(cell), matches!(collection, Node::Map(_)));
                if items.len() > 0 {
                    put_long(&mut self.out, items.len() as i64);
                }
                for item in items {
                    if has_keys {
                        put_sized(&mut self.out, drop.bytes(item));
                    }
                    self.value(*inner, item + CellId::from(has_keys))?;
                }
                self.out.push(0);
            }
            (_, Node::Null) => {}
            (_, Node::Boolean) => self.out.push(word as u8),
            (_, Node::Int | Node::Long | Node::Temporal(_)) => put_long(&mut self.out, word as i64),
            (_, Node::Float) => self.out.extend((number() as f32).to_le_bytes()),
            (_, Node::Double) => self.out.extend(number().to_le_bytes()),
            (_, Node::Binary(binary)) if binary.fixed.is_some() => self.out.extend(drop.bytes(cell)),
            (_, Node::String | Node::Uuid | Node::Binary(_)) => put_sized(&mut self.out, drop.bytes(cell)),
            (_, Node::Record(_) | Node::Enum(_) | Node::Union(_)) => {
                return Err(Violation::new(Code::InvalidValue, "", "needs to be a record"));
            }
        }
        Ok(())
    }
}
