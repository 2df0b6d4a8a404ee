//! What stored events must hold to match a filter, for whoever would rather not read them.

use bfsiena_model::{AttributePath, Value};

use super::{Attribute, Normal, Predicate, Scalar, Sense, Test};

/// Something that every event has which satisfies a conjunction.
#[derive(Debug, PartialEq)]
pub enum Clue<'a> {
    /// One of these values at a path, or as the topic if there is no path.
    Value(Option<&'a AttributePath>, Vec<Value<'a>>),
    /// One of these pieces of text, somewhere in its encoding.
    Text(Vec<&'a [u8]>),
}

impl Normal {
    /// The clues of each conjunction. An event that matches has all those of at least one.
    pub fn clues(&self) -> impl Iterator<Item = impl Iterator<Item = Clue<'_>>> {
        self.0.conjunctions.iter().map(|conjunction| {
            let telling = conjunction.iter().filter(|predicate| {
                matches!(predicate.sense, Sense::Is | Sense::Some)
                    && predicate.attribute.is_stored()
            });
            telling.flat_map(|predicate| values(predicate).into_iter().chain(texts(predicate)))
        })
    }
}

fn values(predicate: &Predicate<Attribute>) -> Option<Clue<'_>> {
    let path = match (&predicate.attribute, predicate.test) {
        (Attribute::Topic, Test::In) => None,
        (Attribute::Path(path), Test::In) => Some(path),
        _ => return None,
    };
    let values = predicate.constants.iter().map(|constant| match constant.scalar() {
        Scalar::Bool(truth) => Some(Value::Bool(truth)),
        Scalar::Number(number) => Some(Value::Number(number)),
        Scalar::Text(text) => str::from_utf8(text).ok().map(Value::String),
        Scalar::Null | Scalar::Time(_) | Scalar::Other => None,
    });
    Some(Clue::Value(path, values.collect::<Option<_>>()?))
}

fn texts(predicate: &Predicate<Attribute>) -> Option<Clue<'_>> {
    match predicate.test {
        Test::In | Test::Prefix => {}
        Test::Needle(kind) if !kind.is_folded => {}
        _ => return None,
    }
    let texts = predicate.constants.iter().map(|constant| constant.scalar().text());
    texts.collect::<Option<_>>().map(Clue::Text)
}
