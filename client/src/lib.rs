//! Publish and subscribe on a bfsiena network.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let broker = bfsiena_broker::Broker::start(Default::default()).await?;
//! # let address = broker.in_process();
//! use bfsiena_client::{Client, Received};
//!
//! let client = Client::connect(address).await?;
//! let mut warm = client.subscribe("city = 'Lund' AND temp > 21").await?;
//!
//! client.publish(&serde_json::json!({ "city": "Lund", "temp": 19.0 })).await?;
//! client.publish(&serde_json::json!({ "city": "Lund", "temp": 23.5 })).await?;
//!
//! let Some(Received::Event(event)) = warm.next().await else { panic!("no event") };
//! assert_eq!(event.to_string(), r#"{"city":"Lund","temp":23.5}"#);
//! # Ok(()) }
//! ```

mod client;
mod connect;
mod connection;
mod durable;
mod error;
mod filters;
#[doc(hidden)]
pub mod inspect;
mod numbering;
mod offers;
mod position;
mod received;
mod rejection;
#[doc(hidden)]
pub mod sampler;
#[doc(hidden)]
pub mod session;
mod shared;
#[doc(hidden)]
pub mod snapshot;
mod subscribe;
mod subscription;

pub use bfsiena_model::{
    Array, Attribute, Condition, DeserializeError, Event, EventError, Explanation, Filter,
    FilterError, FilterWarning, Location, Number, Object, Param, PublisherId, ToEvent, Value, attr,
    location, params,
};
pub use bfsiena_transport::{Address, AddressError, Tls, TlsError};
pub use bfsiena_wire::GapCause;
pub use bfsiena_wire::status::DeadLetter;

pub use client::Client;
pub use connect::{Brokers, Connect};
pub use connection::{ConnectionState, StateChanges};
pub use durable::Durable;
pub use error::Error;
pub use filters::{Filters, Ready};
#[doc(hidden)]
pub use numbering::Numbering;
#[doc(hidden)]
pub use offers::Offers;
pub use position::Position;
pub use received::{Gap, LeftReason, Message, Notice, Received, Watermark};
pub use rejection::Rejection;
pub use subscribe::{OnSlow, Subscribe};
pub use subscription::Subscription;

/// What [`Client::status`] returns.
pub mod status {
    pub use bfsiena_wire::status::{
        BacklogStatus, IdStatus, JournalStatus, LinkState, LinkStatus, Status,
    };
}
