//! Why a connection does not become a link, or stops being one.

use bfsiena_wire::Text;

#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error("a greeting is out of place")]
    OutOfPlace,
    #[error("{0:?} is not a broker's name")]
    BadName(Text),
    #[error("the peer's address is this broker's own")]
    Itself,
    #[error("`{peer}` is in the network {theirs:?}, and `{name}` in {ours:?}")]
    OtherNetwork { peer: Text, theirs: Text, name: Text, ours: String },
    #[error("the network already has a running broker named `{0}`")]
    NameTaken(Text),
    #[error("a newer link joins the same two brokers")]
    Superseded,
    #[error("`{0}` has no peer token, and the other broker has")]
    TokenUnexpected(Text),
    #[error("`{0}` takes only peers that have its peer token")]
    TokenMissing(Text),
    #[error("the peer tokens differ")]
    TokensDiffer,
    /// The access rules have refused it, in these words.
    #[error("{0}")]
    Access(String),
    #[error("a part of the table of `{0}` is out of step")]
    TableOutOfStep(Text),
}
