//! What a pipeline says about the standing of a result. Every sink shows it.

use super::{Event, EventError, EventRef, Object, Value, Writer};

/// The marks of a result, which travel in its envelope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// It may lack events.
    pub is_partial: bool,
    /// Its window has given results before, and this one replaces any of the same key.
    pub is_correction: bool,
}

impl Marks {
    /// Their names beside the attributes. In the envelope they have no `$`.
    pub const NAMES: [&str; 2] = ["$partial", "$correction"];

    /// Whether each is set, in the order of [`NAMES`](Self::NAMES).
    pub fn values(self) -> [bool; 2] {
        [self.is_partial, self.is_correction]
    }

    /// The names of those that are set.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::NAMES
            .into_iter()
            .zip(self.values())
            .filter_map(|(name, is_set)| is_set.then_some(name))
    }

    /// Whether none is set.
    #[inline]
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Adds them to the envelope that is being written.
    pub fn write(self, writer: &mut Writer) {
        for name in self.names() {
            writer.name(&name[1..]);
            writer.bool(true);
        }
    }

    /// Appends the attributes as a JSON object, with the marks that are set at its end.
    #[inline]
    pub fn write_json(self, attributes: Object<'_>, out: &mut Vec<u8>) {
        attributes.write_json(out);
        for name in self.names() {
            out.pop();
            let comma = if out.last() == Some(&b'{') { "" } else { "," };
            out.extend(format!(r#"{comma}"{name}":true}}"#).bytes());
        }
    }
}

impl EventRef<'_> {
    /// The marks in its envelope.
    #[inline]
    pub fn marks(self) -> Marks {
        let envelope = self.envelope();
        let [is_partial, is_correction] =
            Marks::NAMES.map(|name| envelope.get(&name[1..]) == Some(Value::Bool(true)));
        Marks { is_partial, is_correction }
    }

    /// Appends its attributes and marks as one JSON object.
    #[inline]
    pub fn write_marked_json(self, out: &mut Vec<u8>) {
        self.marks().write_json(self.attributes(), out);
    }
}

impl Event {
    /// `$partial`: whether this is a pipeline's result that may lack events.
    pub fn is_partial(&self) -> bool {
        self.view().marks().is_partial
    }

    /// `$correction`: whether this is a pipeline's result for a window that has given results
    /// before. It replaces any earlier one of the same key.
    pub fn is_correction(&self) -> bool {
        self.view().marks().is_correction
    }

    /// A copy that has these marks too.
    #[doc(hidden)]
    pub fn with_marks(&self, marks: Marks) -> Result<Self, EventError> {
        let add = |event: Self, name: &str| event.with_field(&name[1..], Value::Bool(true));
        marks.names().try_fold(self.clone(), add)
    }
}
