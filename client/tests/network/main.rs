//! The client as an application uses it, against embedded brokers.
//!
//! Tests wait for conditions, never for a length of time. That nothing more arrives is shown by
//! draining the subscription, which ends it after everything that has been confirmed.

mod brokers;
mod events;
mod lossy;
mod proxy;
mod waiting;

mod admission;
mod advertisements;
mod bad_frames;
mod closing;
mod datagrams;
mod field_faults;
mod filter_sets;
mod groups;
mod inspection;
mod publishing;
mod reconnection;
mod requests;
mod session;
mod sizes;
mod slow_subscribers;
mod strategies;
