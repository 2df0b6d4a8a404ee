//! Kafka, RabbitMQ and webhooks as sources and sinks of pipelines, each behind the cargo feature of
//! its name.
//!
//! Delivery is at least once. A source acknowledges a message only when all that came of it is
//! confirmed or in a checkpoint, and a sink moves on only when the other side has confirmed.
//!
//! Begin at `Kafka`, `RabbitMq` or `Webhook`. For pipeline files, give [`all`] to
//! [`Pipeline::from_plan_with`](bfsiena_stream::Pipeline::from_plan_with).

// Each connector uses only some of the shared parts.
#![cfg_attr(not(all(feature = "kafka", feature = "rabbitmq", feature = "webhook")), allow(unused))]

mod allowance;
mod builtin;
mod cleartext;
mod dead_letter;
mod ids;
#[cfg(feature = "kafka")]
mod kafka;
mod keys;
mod message;
mod outage;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod secret;
#[cfg(any(feature = "rabbitmq", feature = "webhook"))]
mod tls;
#[cfg(feature = "webhook")]
mod webhook;

pub use bfsiena_client::Tls;

pub use self::allowance::Allowance;
pub use self::builtin::{all, within};
#[cfg(feature = "kafka")]
pub use self::kafka::{Kafka, KafkaSink, KafkaSource, Mechanism};
#[cfg(feature = "rabbitmq")]
pub use self::rabbitmq::{RabbitMq, RabbitMqSink, RabbitMqSource};
pub use self::secret::Secret;
#[cfg(feature = "webhook")]
pub use self::webhook::Webhook;
