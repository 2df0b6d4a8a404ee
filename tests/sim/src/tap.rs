//! Listens in on the wires.

use std::collections::HashMap;
use std::time::Duration;

use bfsiena_wire::{Decoder, Frame};
use bytes::BytesMut;

use crate::wire::Party;

/// A frame as it is written.
pub struct Written {
    pub at: Duration,
    pub from: Party,
    pub to: Party,
    pub frame: Frame,
    pub bytes: usize,
}

pub struct Tap {
    /// By wire and writing side.
    streams: HashMap<(usize, usize), (Decoder, BytesMut)>,
    listener: Box<dyn FnMut(Written)>,
}

impl Tap {
    pub fn new(listener: impl FnMut(Written) + 'static) -> Self {
        Self { streams: HashMap::new(), listener: Box::new(listener) }
    }

    /// Prints every frame.
    pub fn printing() -> Self {
        Self::new(|Written { at, from, to, frame, .. }| {
            let text = format!("{frame:?}");
            println!(
                "{at:.6?} {from:?} > {to:?} {}",
                text.split("labels:").next().unwrap_or(&text)
            );
        })
    }

    pub fn hear(
        &mut self,
        at: Duration,
        stream: (usize, usize),
        [from, to]: [Party; 2],
        chunk: &[u8],
    ) {
        let (decoder, input) = self.streams.entry(stream).or_default();
        input.extend_from_slice(chunk);
        let mut left = input.len();
        while let Some(frame) = decoder.next(input).unwrap() {
            let bytes = std::mem::replace(&mut left, input.len()) - input.len();
            (self.listener)(Written { at, from, to, frame, bytes });
        }
    }
}
