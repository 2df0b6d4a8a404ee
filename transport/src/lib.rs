//! The connections that bfsiena runs over (internal).
//!
//! A [`Stream`] carries bytes over TCP, TLS, QUIC, a Unix socket or an in-process [`pair`], and
//! knows nothing of frames. Each transport is a variant of a few enums rather than a trait object,
//! so a read or a write involves no boxed future.

mod address;
mod capacity;
mod dial;
mod door;
mod error;
mod handshakes;
mod io;
mod listener;
mod pipe;
mod quic;
mod reader;
mod resolve;
mod stream;
mod tcp;
mod tls;
mod unix;
mod writer;

pub use address::{Address, AddressError, Endpoint};
pub use dial::{Backoff, dial};
pub use door::Door;
pub use io::Io;
pub use listener::Listener;
pub use quic::{Datagrams, wind_down};
pub use reader::Reader;
pub use stream::{Stream, connect, pair};
#[cfg(feature = "authority")]
#[doc(hidden)]
pub use tls::authority;
pub use tls::refusal::in_plain_words;
pub use tls::{Credentials, Tls, TlsError, provider, read_certificates, read_pem};
pub use writer::Writer;

/// How long a connection that has been let go of gets to deliver its last bytes.
const LINGER: std::time::Duration = std::time::Duration::from_secs(2);
