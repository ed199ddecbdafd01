//! The reasons why a replay cannot send a letter, even by force.

use dropgate_records::Origin;
use dropgate_schemas::Violation;
use jsonptr::PointerBuf;

use super::letter::RecordGone;

/// The text follows "left, as". It never quotes the record, which may be sensitive.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unsendable {
    #[error(transparent)]
    RecordGone(#[from] RecordGone),
    #[error("no gate of this route wrote it")]
    NotFromGate,
    #[error("it came through another route of this sink, so it can be replayed only unchanged")]
    OfAnotherRoute,
    #[error("it has too many headers to be copied")]
    TooManyHeaders,
    #[error("it is superseded: its drop has since been accepted as {by}")]
    Superseded { by: Origin },
    #[error("another drop has its drop_id (key_reused)")]
    KeyReused,
    #[error("it asks to be remembered by a drop_id, and has none")]
    NoDropId,
    #[error("it has no JSON form to mend: {cause}")]
    Undecoded { cause: String },
    #[error("it has no JSON form to mend: it is nested too deeply to be mended")]
    TooDeep,

    #[error("operation {operation} of the patch does not apply at `{path}`")]
    PatchDoesNotApply { operation: usize, path: PointerBuf },
    #[error("operation {operation} of the patch tests a sensitive field")]
    PatchTestsSensitiveField { operation: usize },
    #[error("the command left it")]
    LeftByCommand,
    #[error("the file does not have it")]
    NotInFile,
    #[error("`headers` cannot be mended")]
    HeadersChanged,
    #[error("`hex` cannot be mended; put the record's JSON form in `record`")]
    HexChanged,
    #[error("`key` must be a string or null")]
    InvalidKey,
    #[error("`key_base64` must be base64")]
    InvalidBase64Key,
    #[error("the mask in `key` was altered, and a mask is never staged")]
    MaskInKey,
    #[error("the mask at `{path}` hides nothing there, and a mask is never staged")]
    MisplacedMask { path: PointerBuf },
    #[error("the number at `{path}` has been rounded to a double; use a tool that keeps 64 bits")]
    RoundedNumber { path: PointerBuf },

    #[error("it was not written under a live contract of this route")]
    NoLiveContract,
    #[error("it does not fit the contract")]
    Unencodable(Vec<Violation>),
    #[error("a sensitive value would end up in a field that is not")]
    ExposesValue,
    #[error("its masked key would be shown under {contract}")]
    ExposesKey { contract: String },
}

/// What the operator's interface calls the options that a message may advise. By default they are the command line's.
#[derive(Clone, Copy)]
pub struct OptionNames {
    pub new_id: &'static str,
    pub as_contract: &'static str,
    pub reveal: &'static str,
}

impl Default for OptionNames {
    fn default() -> Self {
        Self { new_id: "--new-id", as_contract: "--as", reveal: "--reveal" }
    }
}

impl Unsendable {
    /// Its text, and the option that would let the letter be sent.
    pub fn with_advice(&self, options: OptionNames) -> String {
        match self {
            Self::KeyReused | Self::NoDropId => format!("{self}; to send it as a new drop, use {}", options.new_id),
            Self::NoLiveContract => format!("{self}; name one with {}", options.as_contract),
            Self::MisplacedMask { .. } => format!("{self}; to move or change a masked field, use {}", options.reveal),
            Self::PatchTestsSensitiveField { .. } | Self::ExposesValue | Self::ExposesKey { .. } => {
                format!("{self}; to allow that, use {}", options.reveal)
            }
            _ => self.to_string(),
        }
    }
}

/// The result for one letter. An error leaves that letter open, and the replay goes on.
pub(super) type Attempt<T> = Result<T, Unsendable>;
