//! Reading the result of `dropgate run`.

use dropgate_producer::built_in::{DoorReturn, RunStamp};
use dropgate_schemas::typed::{Body, from_datum, parse_drop};
use dropgate_schemas::{Code, Judge, Refused, Violation};

/// The `door_return` drop that says how a run ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Return {
    /// The run's agent, id and attempt.
    pub stamp: RunStamp,
    /// The run's ending and its details.
    pub body: DoorReturn,
    /// The whole drop in Avro.
    pub datum: Vec<u8>,
}

/// The `door_return` in `result.json`, or on the last line of a run's output. One of another door is refused.
///
/// ```
/// let refused = dropgate_consumer::read_return("the command's own output", "summarise").unwrap_err();
/// assert_eq!(refused.contract, "door_return.v1");
/// ```
pub fn read_return(text: &str, door: &str) -> Result<Return, Refused> {
    let last_line = text.trim_end().lines().next_back().unwrap_or("");
    parse_return(last_line, door)
        .map_err(|violations| Refused { contract: DoorReturn::contract().to_string(), violations })
}

fn parse_return(line: &str, door: &str) -> Result<Return, Vec<Violation>> {
    let mut judge = Judge::default();
    let datum = parse_drop(DoorReturn::contract(), line, &mut judge)?;
    let (stamp, body) = from_datum::<DoorReturn>(&mut judge, &datum)?;
    if body.door != door {
        return Err(vec![Violation::new(Code::InvalidValue, "/door", format!("needs to be the door `{door}`"))]);
    }
    Ok(Return { stamp, body, datum })
}
