//! Events inside a pipeline.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bfsiena_model::{Event, EventError, EventRef, Origin, ToEvent, Writer};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::engine::{Bundle, Epoch, Meta, Progress};
use crate::{BoxError, ReportKind};

/// An [`Event`], to which it dereferences, in a form that operators can keep.
///
/// In text formats it serializes as its attributes. In binary ones it keeps its envelope too, and
/// only those can be read back.
#[derive(Clone, PartialEq)]
pub struct Row(Event);

impl Row {
    /// Gives a row bytes of its own, since one that is kept must not hold on to its whole bundle.
    /// Any other value is left as it is.
    pub(crate) fn detach<T: 'static>(mut value: T) -> T {
        if let Some(row) = (&mut value as &mut dyn Any).downcast_mut::<Self>() {
            row.0 = row.view().to_event();
        }
        value
    }

    /// About what a row takes when it is written out, or what any other value takes in place.
    pub(crate) fn size_of<T: 'static>(value: &T) -> usize {
        let row = (value as &dyn Any).downcast_ref::<Self>();
        size_of::<(Meta, T)>() + row.map_or(0, |row| row.view().record().len())
    }

    /// Puts a result's marks into a row's envelope. Any other value is left as it is.
    pub(crate) fn marked<T: 'static>((meta, mut value): (Meta, T)) -> Result<T, EventError> {
        if !meta.marks().is_empty()
            && let Some(row) = (&mut value as &mut dyn Any).downcast_mut::<Self>()
        {
            row.0 = row.with_marks(meta.marks())?;
        }
        Ok(value)
    }

    /// Its beginning, for a message.
    pub(crate) fn brief(&self) -> String {
        let json = self.to_string();
        let kept = &json[..json.floor_char_boundary(120)];
        format!("{kept}{}", if kept.len() < json.len() { "..." } else { "" })
    }

    /// Lends the encoding of a row, or of any other map or struct.
    pub(crate) fn encode<T: Serialize + 'static, R>(
        value: &T,
        take: impl FnOnce(EventRef<'_>) -> R,
    ) -> Result<R, EventError> {
        match (value as &dyn Any).downcast_ref::<Self>() {
            Some(row) => Ok(take(row.view())),
            None => value.with_record(|record| take(EventRef::new(record, None))),
        }
    }
}

/// New rows, written end to end so that a bundle of them takes one allocation.
#[derive(Default)]
pub(crate) struct Rows {
    writer: Writer,
    bytes: Vec<u8>,
    /// For each row: where it ends, and its origin.
    rows: Vec<(Meta, usize, Option<Arc<Origin>>)>,
}

impl Rows {
    /// Adds the row that `write` makes. One that cannot be an event is reported. It fails if the
    /// rows together have grown beyond reason.
    pub fn push(
        &mut self,
        meta: Meta,
        epoch: &mut Epoch,
        write: impl FnOnce(&mut Writer) -> Result<(), EventError>,
    ) -> Result<(), BoxError> {
        self.writer.clear();
        match write(&mut self.writer).and_then(|()| self.writer.finish_into(&mut self.bytes)) {
            Ok(()) => self.rows.push((meta, self.bytes.len(), None)),
            Err(error) => epoch.tally(ReportKind::Rejected, 1, || error.to_string()),
        }
        epoch.check_made(self.bytes.len() + size_of_val(self.rows.as_slice()))
    }

    /// Like [`push`](Self::push), for a row that stands for `row` and so keeps its envelope.
    pub fn push_for(
        &mut self,
        (meta, row): &(Meta, Row),
        epoch: &mut Epoch,
        write: impl FnOnce(&mut Writer) -> Result<(), EventError>,
    ) -> Result<(), BoxError> {
        let count = self.rows.len();
        self.push(*meta, epoch, |writer| {
            writer.entries(row.view().envelope())?;
            writer.end_envelope()?;
            write(writer)
        })?;
        if let Some((_, _, origin)) = self.rows.get_mut(count) {
            *origin = row.shared_origin();
        }
        Ok(())
    }

    pub fn finish(self, progress: Progress) -> Bundle<Row> {
        let (mut bytes, mut start) = (Bytes::from(self.bytes), 0);
        let records = self.rows.into_iter().map(|(meta, end, origin)| {
            let record = bytes.split_to(end - std::mem::replace(&mut start, end));
            (meta, Row(Event::from_record(record, origin)))
        });
        Bundle { records: records.collect(), progress }
    }
}

impl From<Event> for Row {
    #[inline]
    fn from(event: Event) -> Self {
        Self(event)
    }
}

impl From<Row> for Event {
    fn from(row: Row) -> Self {
        row.0
    }
}

impl Deref for Row {
    type Target = Event;

    #[inline]
    fn deref(&self) -> &Event {
        &self.0
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.attributes().serialize(serializer);
        }
        (serde_bytes::Bytes::new(self.view().record()), self.view().origin()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (record, origin) = <(serde_bytes::ByteBuf, Option<Origin>)>::deserialize(deserializer)?;
        Ok(Self(Event::from_record(Bytes::from(record.into_vec()), origin.map(Arc::new))))
    }
}

/// The attributes, as JSON.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
