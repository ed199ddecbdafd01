//! Converting a record from its writer schema to a reader schema.

use super::matching::{source_field, target_branch, target_symbol};
use crate::avro::plan::{Node, NodeId, Plan, ROOT, Record};
use crate::avro::tape::{CellId, Decoded};
use crate::avro::wire::{put_long, put_sized};
use crate::{Code, Schema, Violation, json};

/// Converts `drop` to a datum of `wanted`. The roots' names are not compared, so both must be versions of one contract.
pub fn convert(drop: Decoded<'_>, wanted: &Schema) -> Result<Vec<u8>, Violation> {
    let mut converter = Converter { drop, plan: &wanted.plan, out: Vec::with_capacity(drop.datum.len()) };
    converter.branch(ROOT, 0)?;
    Ok(converter.out)
}

struct Converter<'a> {
    drop: Decoded<'a>,
    plan: &'a Plan,
    out: Vec<u8>,
}

impl Converter<'_> {
    fn value(&mut self, wanted: NodeId, cell: CellId) -> Result<(), Violation> {
        let target = target_branch(self.drop.node(cell), self.plan, wanted)
            .map_err(|message| Violation::new(Code::InvalidValue, self.drop.path(cell), message))?;
        if matches!(self.plan.node(wanted), Node::Union(_)) {
            put_long(&mut self.out, target.index as i64);
        }
        self.branch(target.node, cell)
    }

    /// Appends the value in `cell` as `wanted`, which is not a union.
    fn branch(&mut self, wanted: NodeId, cell: CellId) -> Result<(), Violation> {
        let drop = self.drop;
        let word = drop.cell(cell).word;
        let number = || {
            if matches!(drop.node(cell), Node::Int | Node::Long) { word as i64 as f64 } else { f64::from_bits(word) }
        };
        match (drop.node(cell), self.plan.node(wanted)) {
            (Node::Record(written), Node::Record(record)) => self.record(written, record, cell)?,
            (Node::Enum(written), Node::Enum(symbols)) => {
                let Some(index) = target_symbol(symbols, &written.symbols[word as usize]) else {
                    let message = format!("needs a symbol that {} has", symbols.name);
                    return Err(Violation::new(Code::InvalidValue, drop.path(cell), message));
                };
                put_long(&mut self.out, index as i64);
            }
            (_, collection @ (Node::Array(inner) | Node::Map(inner))) => {
                let items = drop.items(cell);
                if items.len() > 0 {
                    put_long(&mut self.out, items.len() as i64);
                }
                for item in items {
                    if matches!(collection, Node::Map(_)) {
                        put_sized(&mut self.out, drop.bytes(item));
                        self.value(*inner, item + 1)?;
                    } else {
                        self.value(*inner, item)?;
                    }
                }
                self.out.push(0);
            }
            (_, Node::Null) => {}
            (_, Node::Boolean) => self.out.push(word as u8),
            (_, Node::Int | Node::Long | Node::Temporal(_)) => put_long(&mut self.out, word as i64),
            (_, Node::Float) => self.out.extend((number() as f32).to_le_bytes()),
            (_, Node::Double) => self.out.extend(number().to_le_bytes()),
            (_, Node::Binary(binary)) if binary.fixed.is_some() => self.out.extend(drop.bytes(cell)),
            (_, Node::String | Node::Uuid | Node::Json | Node::Binary(_)) => put_sized(&mut self.out, drop.bytes(cell)),
            (_, Node::Record(_) | Node::Enum(_) | Node::Union(_)) => {
                return Err(Violation::new(Code::InvalidValue, "", "needs to be a record"));
            }
        }
        Ok(())
    }

    fn record(&mut self, written: &Record, wanted: &Record, cell: CellId) -> Result<(), Violation> {
        for (position, field) in wanted.fields.iter().enumerate() {
            if let Some(source) = source_field(written, field, position) {
                self.value(field.node, self.drop.field(cell, source))?;
            } else if let Some(Ok(default)) = json::default_of(self.plan, field) {
                self.out.extend(default);
            } else {
                let path = format!("{}/{}", self.drop.path(cell), field.name);
                let message = format!("needs the field `{}`, which the record's version lacks", field.name);
                return Err(Violation::new(Code::MissingField, path, message));
            }
        }
        Ok(())
    }
}
