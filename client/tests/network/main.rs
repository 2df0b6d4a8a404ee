//! The client as an application uses it, against embedded brokers.
//!
//! Tests wait for conditions, never for a length of time. That nothing more arrives is shown by
//! draining the subscription, which ends it after everything that has been confirmed.

mod brokers;
mod events;
mod lossy;
mod proxy;
mod waiting;

mod access;
mod admission;
mod advertisements;
mod backlogs;
mod bad_frames;
mod calls;
mod closing;
mod costly_filters;
mod datagrams;
mod durable;
mod durable_sets;
mod field_faults;
mod filter_sets;
mod groups;
mod history;
mod ids;
mod inspection;
mod publishing;
mod reconnection;
mod requests;
mod rolling_groups;
mod session;
mod sizes;
mod slow_subscribers;
mod snapshots;
mod storage;
mod strategies;
mod watermarks;
mod work_queues;
