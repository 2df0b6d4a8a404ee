//! The keys under which a filter appears in predicate stamps. This is wire format.
//!
//! A key is XXH3-64, with seed 0, of one of these. Numbers are little-endian.
//!
//! ```text
//! predicate = 'p'  sense:u8  test:u8  attribute  constant*        constants in ascending order
//! constant filter = 't' | 'f'                                     if there is no other key
//!
//! attribute = '$' | ('.' text | '[' index:u64)+  ';' | '=' u64    '$' is the topic, '=' a digest
//! constant  = 'b' u8 | 'i' i128 | 'd' f64 | 's' text              'i' for all that i64 or u64 holds
//!           | 't' nanoseconds:i128 | 'n'
//! text      = len:u64  UTF-8
//! ```

use bfsiena_model::ast::Step;
use xxhash_rust::xxh3::xxh3_64;

use super::{Attribute, Form, Predicate, Scalar, Test};

/// Changes whenever some filter gets other keys. Brokers that differ in it ignore each other's
/// predicate stamps.
pub(crate) const KEYS_VERSION: u64 = 3;

/// A filter with more keeps the lowest, so that it alone cannot fill a stamp.
const MAX_KEYS: usize = 16;

pub(super) fn of(form: &Form<Attribute>) -> Vec<u64> {
    let mut bytes = Vec::new();
    let mut keys = Vec::new();
    for predicate in form.predicates() {
        bytes.clear();
        put_predicate(&mut bytes, predicate);
        keys.push(xxh3_64(&bytes));
    }
    if keys.is_empty() {
        keys.push(xxh3_64(if form.conjunctions.is_empty() { b"f" } else { b"t" }));
    }
    keys.sort_unstable();
    keys.dedup();
    keys.truncate(MAX_KEYS);
    keys
}

fn put_predicate(out: &mut Vec<u8>, predicate: &Predicate<Attribute>) {
    let test = match predicate.test {
        Test::In => 0,
        Test::AtLeast => 1,
        Test::Greater => 2,
        Test::AtMost => 3,
        Test::Less => 4,
        Test::Prefix => 5,
        Test::Needle(kind) => 6 + 2 * kind.place as u8 + u8::from(kind.is_folded),
    };
    put(out, b'p', &[predicate.sense as u8, test]);
    match &predicate.attribute {
        Attribute::Topic => out.push(b'$'),
        Attribute::Derived(derivation) => put(out, b'=', &derivation.digest.to_le_bytes()),
        Attribute::Path(path) => {
            put_text(out, b'.', path.name.as_bytes());
            for step in &path.steps {
                match step {
                    Step::Name(name) => put_text(out, b'.', name.as_bytes()),
                    Step::Index(index) => put(out, b'[', &(*index as u64).to_le_bytes()),
                }
            }
            out.push(b';');
        }
    }
    for constant in &predicate.constants {
        match constant.scalar() {
            Scalar::Bool(truth) => put(out, b'b', &[truth.into()]),
            Scalar::Number(number) => match number.as_integer() {
                Some(integer) => put(out, b'i', &integer.to_le_bytes()),
                None => put(out, b'd', &number.as_f64().to_le_bytes()),
            },
            Scalar::Text(text) => put_text(out, b's', text),
            Scalar::Time(time) => put(out, b't', &time.as_nanosecond().to_le_bytes()),
            Scalar::Null | Scalar::Other => out.push(b'n'),
        }
    }
}

fn put_text(out: &mut Vec<u8>, tag: u8, text: &[u8]) {
    put(out, tag, &(text.len() as u64).to_le_bytes());
    out.extend_from_slice(text);
}

fn put(out: &mut Vec<u8>, tag: u8, payload: &[u8]) {
    out.push(tag);
    out.extend_from_slice(payload);
}
