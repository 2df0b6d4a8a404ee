//! Counts bytes that several subscriptions may share, for as long as any of them has them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Default)]
pub struct Gauge(Arc<AtomicU64>);

/// Some bytes of a gauge, which are given back when this is dropped.
pub struct Share {
    gauge: Gauge,
    bytes: u64,
}

impl Gauge {
    pub fn bytes(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn share(&self, bytes: u64) -> Share {
        self.0.fetch_add(bytes, Relaxed);
        Share { gauge: self.clone(), bytes }
    }
}

impl Share {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.gauge.0.fetch_sub(self.bytes, Relaxed);
    }
}
