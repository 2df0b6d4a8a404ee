//! Gathers the parser's events and reports into batches for the reader.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::io;
use std::sync::mpsc::SyncSender;

use super::error::Result;
use super::{ErrorKind, InputError};
use crate::{EventError, Writer};

const BATCH_BYTES: usize = 128 << 10;
const BATCH_ITEMS: usize = 4096;

/// Never empty, unless it is the last.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) records: Vec<u8>,
    /// For an event, its line and where it ends in `records`.
    pub(super) items: VecDeque<Result<(u64, usize), Box<InputError>>>,
    pub(super) is_last: bool,
}

/// Shared between the parser, which fills it, and its text, which flushes it before a wait.
pub(super) struct Output {
    batch: RefCell<Batch>,
    sender: SyncSender<Batch>,
}

impl Output {
    pub(super) fn new(sender: SyncSender<Batch>) -> Self {
        Self { batch: RefCell::default(), sender }
    }

    /// Finishes the writer's event, or rejects its row.
    #[inline]
    pub(super) fn event(&self, line: u64, writer: &mut Writer) {
        if let Err(error) = self.try_event(line, writer) {
            self.reject(line, error);
        }
    }

    pub(super) fn reject(&self, line: u64, reason: impl Display) {
        self.report(InputError::new(ErrorKind::Rejected, line, reason));
    }

    pub(super) fn warn(&self, line: u64, doubt: impl Display) {
        self.report(InputError::new(ErrorKind::Warning, line, doubt));
    }

    /// Fails if the reader has been dropped, which ends the parser at its next wait for text.
    pub(super) fn flush(&self) -> io::Result<()> {
        if self.batch.borrow().items.is_empty() {
            return Ok(());
        }
        self.sender.send(self.batch.take()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    pub(super) fn finish(&self, result: Result) {
        let mut batch = self.batch.take();
        batch.items.extend(result.err().map(|fatal| Err(fatal.into())));
        let _ = self.sender.send(Batch { is_last: true, ..batch });
    }

    #[inline]
    fn try_event(&self, line: u64, writer: &mut Writer) -> Result<(), EventError> {
        self.make_room();
        let Batch { records, items, .. } = &mut *self.batch.borrow_mut();
        writer.finish_into(records)?;
        items.push_back(Ok((line, records.len())));
        Ok(())
    }

    fn report(&self, error: InputError) {
        self.make_room();
        self.batch.borrow_mut().items.push_back(Err(error.into()));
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
