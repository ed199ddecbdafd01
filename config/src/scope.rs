/// What a command needs from the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// No connection, so the secrets for one need not be set.
    Offline,
    /// The configured broker.
    Configured,
    /// The configured broker, and the tokens of the gate's own HTTP, which no other program should need to know.
    Serving,
    /// The broker of a `dropgate dev` that runs in the folder, or else the configured one.
    DevOrConfigured,
}
