//! The connectors against real servers, librdkafka's mock cluster, and servers of the tests' own.

// Each connector's tests use only some of the harness.
#![cfg_attr(not(all(feature = "kafka", feature = "rabbitmq", feature = "webhook")), allow(unused))]

mod certificates;
mod http;
mod live;
mod ports;

mod acknowledging;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod settings;
mod tls_versions;
#[cfg(feature = "webhook")]
mod webhook;
