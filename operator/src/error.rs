//! The ways in which an operator's command can fail.

use std::io;
use std::process::ExitStatus;

use dropgate_bus::{BusError, ProjectError, RegistryError};
use dropgate_records::Origin;
use dropgate_schemas::{JsonError, NoSuchContract};

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// The caller's callback has failed.
    #[error(transparent)]
    Output(#[from] io::Error),
    #[error("staging's broker refuses one of {records} records: {cause}")]
    BatchRefused { records: usize, cause: &'static str },
    #[error(
        "this command was fenced, and has stopped: another operator has taken over the route's ledger, or a \
         transaction outlasted its 10 s. Nothing is doubled, and it is safe to run it again"
    )]
    Fenced,
    #[error("stopped on request; what was done is in the ledger")]
    Interrupted,
}

/// A request that cannot succeed until the operator changes it.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    UnknownContract(NoSuchContract),
    #[error("on the route `{route}`, {cause}")]
    ContractNotOnRoute { route: String, cause: NoSuchContract },
    #[error("{contract} is retired; name a live version")]
    RetiredContract { contract: String },
    #[error("no contract has a rule `{name}`, and no dead letter names it{suggestion}")]
    UnknownRule { name: String, suggestion: String },
    #[error("there is no stage or reader `{name}`{suggestion}")]
    UnknownStage { name: String, suggestion: String },
    #[error("several stages or readers are called `{name}`; choose one with --contract or --route: {found}")]
    AmbiguousStage { name: String, found: String },
    #[error("`{name}` still has a member; stop it first. One that was killed counts for 10 s more")]
    StageIsRunning { name: String },
    #[error("`{name}` is a plain reader, or has never committed as a stage, so it has left nothing to audit")]
    NotAStage { name: String },
    #[error("the embedded broker cannot look for a time; use `earliest` or `latest`")]
    CannotSeekTime,
    #[error("{topic} holds no letter {id}{}", nor_more(*.more))]
    UnknownLetter { topic: String, id: Origin, more: usize },
    #[error("the route `{route}` has no topic {topic}; it has {}", .known.join(", "))]
    UnknownTopic { route: String, topic: String, known: Vec<String> },
    #[error("say why, in at most {max_bytes} bytes")]
    InvalidReason { max_bytes: usize },
    #[error("{start} is in no staging topic of the route `{route}`")]
    StartNotInStaging { start: Origin, route: String },
    #[error("the route `{route}` only observes, so there is nothing to audit")]
    NothingToAudit { route: String },
    #[error("only a route that enforces on real Kafka keeps track of its topics")]
    TopicsNotTracked,
    #[error("the embedded broker cannot delete {0}")]
    CannotDelete(&'static str),
    #[error(
        "{staging} is the sink of the route `{upstream}`, and a replay into it would go around that gate; give this \
         route a topic for `replays`"
    )]
    ReplayIntoSink { staging: String, upstream: String },
    #[error(
        "the fix gives {letter} the same drop_id as another letter; give each its own, with --new-id, --exec or \
         --from. Nothing of this batch was sent"
    )]
    DuplicateDropId { letter: Origin },
    #[error("{origin} {cause}")]
    CannotSetAside { origin: Origin, cause: SetAsideError },
}

fn nor_more(more: usize) -> String {
    if more == 0 { String::new() } else { format!(", nor {more} more of the ids") }
}

/// The reason why a record cannot be set aside. The text follows the record's id.
#[derive(Debug, thiserror::Error)]
pub enum SetAsideError {
    #[error("is in no topic that the route `{route}` enforces")]
    NotEnforced { route: String },
    #[error("is not a record that staging holds")]
    NotStaged,
    #[error("has been judged already")]
    AlreadyJudged,
    #[error("has no schema id, so no registry can hold it up")]
    NoSchemaId,
    #[error("has no topic id")]
    NoTopicId,
}

/// A ledger that cannot be trusted or written. Work on dead letters stops, since one could be replayed twice.
#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("the topic {topic} does not exist. For a new route, `dropgate gate` creates it. {advice}")]
    Missing { topic: String, advice: String },
    #[error("the ledger {topic} {loss}, so a letter could be replayed twice. {advice}")]
    Incomplete { topic: String, loss: LedgerLoss, advice: String },
    #[error("the ledger's entry {entry} comes from a newer Dropgate, or from another program")]
    UnknownFormat { entry: Origin },
    #[error("the ledger's entry {entry} names no partition")]
    InvalidPartition { entry: Origin },
    #[error("the ledger's broker refuses an entry: {cause}")]
    EntryRefused { cause: &'static str },
}

/// The way in which a ledger has lost entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LedgerLoss {
    #[error("has deleted its first entries")]
    Trimmed,
    #[error("is not the topic that this route has used")]
    Replaced,
}

/// A fix that cannot be read. The text follows the name of its file.
#[derive(Debug, thiserror::Error)]
pub enum FixError {
    #[error(transparent)]
    Syntax(#[from] JsonError),
    #[error(transparent)]
    Shape(#[from] serde_json::Error),
    #[error("has the key `{key}` twice in one object, from line {line} on")]
    RepeatedKey { key: String, line: usize },
    #[error(r#"needs to be a JSON Patch, which is a list such as [{{"op": "replace", "path": "/a", "value": 1}}]"#)]
    PatchIsNoList,
    #[error("needs to be a JSON Patch: {cause}")]
    InvalidPatch { cause: Box<FixError> },
    #[error("needs each letter's `origin` as `dlq export` wrote it, and line {line} has none")]
    MissingOrigin { line: usize },
    #[error("has the letter {id} a second time on line {line}")]
    RepeatedLetter { id: Origin, line: usize },
    #[error("holds no letter")]
    NoLetters,
}

/// A failure of the command of `replay --exec`.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("{THE_COMMAND} cannot be started: {0}. {NOTHING_SENT}")]
    Start(io::Error),
    #[error("{THE_COMMAND} cannot be read: {0}. {NOTHING_SENT}")]
    Read(io::Error),
    #[error("{THE_COMMAND} ended with {0}. {NOTHING_SENT}")]
    Exit(ExitStatus),
    #[error("{THE_COMMAND} wrote a record that {0}. {NOTHING_SENT}")]
    InvalidRecord(FixError),
    #[error("{THE_COMMAND} wrote more than the {given} records that it was given. {NOTHING_SENT}")]
    TooManyRecords { given: usize },
    #[error(
        "{THE_COMMAND} wrote {written} records for {given}; it must write null for one that it leaves. {NOTHING_SENT}"
    )]
    TooFewRecords { written: usize, given: usize },
    #[error(
        "{THE_COMMAND} changed the order of the records, which tells whose key and headers are whose. {NOTHING_SENT}"
    )]
    Reordered,
}

const THE_COMMAND: &str = "the command of --exec";
const NOTHING_SENT: &str = "Nothing of this batch was sent";
