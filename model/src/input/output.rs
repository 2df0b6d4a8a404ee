//! Gathers the parser's events and reports into blocks for the reader.

use std::cell::RefCell;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;

use super::block::Contents;
use super::error::Result;
use super::whole_lines::Lines;
use super::{Block, ErrorKind, InputError, Parsed};
use crate::{Repairs, Writer};

const BATCH_BYTES: usize = 128 << 10;
const BATCH_ITEMS: usize = 4096;

/// Shared between the parser, which fills it, and its text, which flushes it before a wait.
pub(super) struct Output {
    batch: RefCell<Parsed>,
    warned: RefCell<Repairs>,
    /// Takes blocks that have at least one item, and then `None`.
    sender: SyncSender<Option<Block>>,
    parse_ahead: Arc<AtomicBool>,
}

impl Output {
    pub(super) fn new(sender: SyncSender<Option<Block>>, parse_ahead: Arc<AtomicBool>) -> Self {
        Self { batch: RefCell::default(), warned: RefCell::default(), sender, parse_ahead }
    }

    /// Hands on lines that hold at least one row. Fails if the reader has been dropped.
    pub(super) fn json_lines(&self, lines: Lines) -> Result {
        let line = lines.first;
        let mut block = Block(Contents::JsonLines(lines));
        if self.parse_ahead.load(Ordering::Relaxed) {
            block = block.parse(None).into();
        }
        self.flush()
            .and_then(|()| self.send(block))
            .map_err(|error| InputError::failed(line, error))
    }

    /// Finishes the writer's event, or rejects its row.
    #[inline]
    pub(super) fn event(&self, line: u64, writer: &mut Writer) {
        self.make_room();
        self.batch.borrow_mut().finish_event(line, writer, &mut self.warned.borrow_mut());
    }

    pub(super) fn report(&self, error: InputError) {
        self.make_room();
        self.batch.borrow_mut().items.push(Err(error.into()));
    }

    pub(super) fn reject(&self, line: u64, reason: impl Display) {
        self.report(InputError::rejected(line, reason));
    }

    pub(super) fn warn(&self, line: u64, doubt: impl Display) {
        self.report(InputError::new(ErrorKind::Warning, line, doubt));
    }

    /// Fails if the reader has been dropped, which ends the parser at its next wait for text.
    pub(super) fn flush(&self) -> io::Result<()> {
        if self.batch.borrow().items.is_empty() {
            return Ok(());
        }
        self.send(self.batch.take().into())
    }

    pub(super) fn finish(&self, result: Result) {
        if let Err(fatal) = result {
            self.report(fatal);
        }
        let _ = self.flush();
        let _ = self.sender.send(None);
    }

    fn send(&self, block: Block) -> io::Result<()> {
        self.sender.send(Some(block)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Runs before an item is added, so that the next flush has one to send, and so notices a
    /// dropped reader.
    #[inline]
    fn make_room(&self) {
        let batch = self.batch.borrow();
        if batch.records.len() >= BATCH_BYTES || batch.items.len() >= BATCH_ITEMS {
            drop(batch);
            let _ = self.flush();
        }
    }
}
