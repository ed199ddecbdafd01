//! Reads how a run ended.

use dropgate_producer::built_in::{DoorReturn, RunStamp};
use dropgate_schemas::typed::{Body, from_datum, parse_drop};
use dropgate_schemas::{Code, Judge, Refused, Violation};

#[derive(Clone, Debug, PartialEq)]
pub struct Return {
    pub stamp: RunStamp,
    pub body: DoorReturn,
    /// The same in Avro.
    pub datum: Vec<u8>,
}

/// The `door_return` in `result.json`, or on the last line of a run's output. One of another door is refused.
pub fn read_return(text: &str, door: &str) -> Result<Return, Refused> {
    let (contract, mut judge) = (DoorReturn::contract(), Judge::default());
    let mut read = || {
        let datum = parse_drop(contract, text.trim_end().lines().next_back().unwrap_or_default(), &mut judge)?;
        let (stamp, body) = from_datum::<DoorReturn>(&mut judge, &datum)?;
        if body.door != door {
            return Err(vec![Violation::new(Code::InvalidValue, "/door", format!("needs to be the door `{door}`"))]);
        }
        Ok(Return { stamp, body, datum })
    };
    read().map_err(|violations| Refused { contract: contract.to_string(), violations })
}
