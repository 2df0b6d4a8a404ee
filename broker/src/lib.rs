//! A bfsiena broker to embed in an application.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use bfsiena_broker::{Broker, Config};
//!
//! let mut config = Config::default();
//! config.listen.push("127.0.0.1:0".parse()?);
//! let broker = Broker::start(config).await?;
//! // Clients in this process connect to `broker.in_process()`, and others to this address.
//! println!("listening on {}", broker.addresses()[0]);
//! broker.shut_down().await;
//! # Ok(()) }
//! ```

#[doc(hidden)]
pub mod access;
mod broker;
mod calls;
mod config;
#[doc(hidden)]
pub mod methods;
#[doc(hidden)]
pub mod node;
mod runtime;
#[doc(hidden)]
pub mod store;

pub use bfsiena_routing::router::Strategy;
pub use bfsiena_transport::{Address, AddressError, Tls};
pub use bfsiena_wire::Secret;

pub use access::{Access, Limits, Rights, User};
pub use broker::{Broker, StartError};
#[doc(hidden)]
pub use calls::{Calls, Question};
#[doc(hidden)]
pub use config::Allowance;
pub use config::{Config, ConfigError, Peer, SnapshotRule};
