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

mod broker;
mod config;
#[doc(hidden)]
pub mod node;
mod runtime;

pub use bfsiena_routing::router::Strategy;
pub use bfsiena_transport::{Address, AddressError, Tls};

pub use broker::{Broker, StartError};
pub use config::{Config, ConfigError, Peer};
