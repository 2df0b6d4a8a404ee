//! What can be published.

use std::cell::RefCell;

use serde::Serialize;

use super::{Event, EventError, EventRef, Writer};

/// An [`Event`], which keeps its envelope, or any [`Serialize`] value that is a map or a struct.
///
/// `Event` itself is not `Serialize`, so that it cannot lose its envelope by being taken for
/// one. Its [`attributes`](Event::attributes) are. One that was received is published without its
/// [id](Event::with_id).
pub trait ToEvent: sealed::Sealed {
    /// Lends the encoding.
    #[doc(hidden)]
    fn with_record<T>(&self, take: impl FnOnce(&[u8]) -> T) -> Result<T, EventError>;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Event {}
    impl Sealed for super::EventRef<'_> {}
    impl<S: super::Serialize + ?Sized> Sealed for S {}
}

impl ToEvent for Event {
    #[inline]
    fn with_record<T>(&self, take: impl FnOnce(&[u8]) -> T) -> Result<T, EventError> {
        self.view().with_record(take)
    }
}

#[doc(hidden)]
impl ToEvent for EventRef<'_> {
    #[inline]
    fn with_record<T>(&self, take: impl FnOnce(&[u8]) -> T) -> Result<T, EventError> {
        if self.has_spent_id() {
            return Ok(take(&self.without_id()?.record));
        }
        Ok(take(self.record))
    }
}

impl<S: Serialize + ?Sized> ToEvent for S {
    #[inline]
    fn with_record<T>(&self, take: impl FnOnce(&[u8]) -> T) -> Result<T, EventError> {
        thread_local! {
            static BUFFERS: RefCell<(Writer, Vec<u8>)> = RefCell::default();
        }
        let encode = |(writer, record): &mut (Writer, Vec<u8>)| {
            writer.clear();
            record.clear();
            writer.serialize(self)?;
            writer.finish_into(record)?;
            Ok(take(record))
        };
        BUFFERS.with(|buffers| match buffers.try_borrow_mut() {
            Ok(mut buffers) => encode(&mut buffers),
            // A `Serialize` implementation is itself making an event.
            Err(_) => encode(&mut Default::default()),
        })
    }
}
