//! What a predicate reads: a value that the event holds, or one that is derived from it.

use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bfsiena_model::ast::{
    Address, EnvelopeName, Expr, Function, Literal, Quantified, Step, spaced_words,
};
use bfsiena_model::{
    AttributePath, Datum, EventRef, Known, MAX_EVENT_DEPTH, Number, Program, RawValue, Type,
};
use xxhash_rust::xxh3::xxh3_64;

use super::constant::Scalar;

/// Each attribute under a quantifier repeats the name of its array, so that has to be short.
const MAX_ARRAY_NAME_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Attribute {
    Topic,
    Path(AttributePath),
    Derived(Arc<Derivation>),
}

/// How to derive a value, or one for each element of an array. Two are equal when their texts are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Derivation {
    /// A hash of the text, the same on every machine.
    pub digest: u64,
    pub text: Box<str>,
    /// Whether the expression has no constant in it, so that other filters are likely to have it too.
    pub is_general: bool,
    pub program: Program,
    elements: Option<Box<Elements>>,
    view: View,
}

/// The elements of an array, or those of the arrays within them.
#[derive(Clone, Debug)]
struct Elements {
    array: AttributePath,
    /// The way from an element to the next array.
    inner: Box<[Box<[Step]>]>,
    /// Whether each value stands in the event as it is.
    are_stored: bool,
}

/// What is made of the value of an expression.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum View {
    #[default]
    Value,
    /// The words of a text, with a space around each.
    Words,
    Address(AddressPart),
}

/// Some bits of an IP address, as a number that a float holds exactly. Text that is no address of
/// that version has none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AddressPart {
    is_ipv4: bool,
    lowest_bit: u8,
    len_bits: u8,
}

impl Attribute {
    /// A view of the value of `expr`, inside these quantifiers. `None` if
    /// it depends on their variables in a way that has no attribute.
    pub fn of(expr: &Expr, view: View, scope: &[&Quantified]) -> Option<Self> {
        let derivation = match (expr, view) {
            (Expr::Path(path), View::Value) if path.steps.len() < MAX_EVENT_DEPTH => {
                return Some(Self::Path(path.clone()));
            }
            (Expr::Envelope(EnvelopeName::Topic), View::Value) => return Some(Self::Topic),
            _ if scope.is_empty() || !expr.contains(|node| matches!(node, Expr::Variable(_))) => {
                let (text, program) = (expr.to_string(), Program::new(expr));
                Derivation::new(expr, text, program, None, view)
            }
            _ => Derivation::of_elements(expr, view, scope)?,
        };
        Some(Self::Derived(Arc::new(derivation)))
    }

    /// Whether an event may have several values for it.
    pub fn has_many(&self) -> bool {
        matches!(self, Self::Derived(derivation) if derivation.has_many())
    }

    /// Whether its values stand in the event as they are.
    pub fn is_stored(&self) -> bool {
        let Self::Derived(derivation) = self else { return true };
        derivation.elements.as_ref().is_some_and(|elements| elements.are_stored)
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic => f.write_str(EnvelopeName::Topic.name()),
            Self::Path(path) => path.fmt(f),
            Self::Derived(derivation) => f.write_str(&derivation.text),
        }
    }
}

impl Derivation {
    pub fn has_many(&self) -> bool {
        self.elements.is_some()
    }

    /// Calls `then` with the value of a derivation that has only one. `known` has the inputs of its
    /// program.
    #[inline(always)]
    pub fn with_value<'a, T>(
        &'a self,
        event: EventRef<'a>,
        known: impl Known<'a>,
        then: impl FnOnce(Scalar<'_>) -> T,
    ) -> T {
        match self.program.number_from(known).filter(|_| matches!(self.view, View::Value)) {
            Some(number) => then(Scalar::Number(Number::Float(number))),
            None => then(Scalar::of(&self.view(self.program.value_from(event, known)))),
        }
    }

    /// Calls `each` with the values of a derivation that has many.
    pub fn each_value(&self, event: EventRef<'_>, each: &mut dyn FnMut(&Datum<'_>)) {
        let Some(Elements { array, inner, .. }) = self.elements.as_deref() else { return };
        each_element(array.get_raw(event), inner, &mut |element| {
            each(&self.view(self.program.value_of(element, event)));
        });
    }

    fn new(
        expr: &Expr,
        text: String,
        program: Program,
        elements: Option<Box<Elements>>,
        view: View,
    ) -> Self {
        let text = match view {
            View::Value => text,
            View::Words => format!("the words of {text}"),
            View::Address(part) => format!("{part} in {text}"),
        };
        let is_general = expr.known_type() != Some(Type::Bool)
            && !expr.contains(|node| matches!(node, Expr::Literal(_)));
        let (digest, text) = (xxh3_64(text.as_bytes()), text.as_str().into());
        Self { digest, text, is_general, program, elements, view }
    }

    /// Only what takes about the same time for any element is derived, since no limit counts it.
    fn of_elements(expr: &Expr, view: View, scope: &[&Quantified]) -> Option<Self> {
        use Function::{Abs, Length, Lower, Round, Upper};
        let variable = &scope.last()?.variable;
        let is_plain = |node: &Expr| match node {
            Expr::Variable(path) => path.name == *variable,
            Expr::Literal(literal) => matches!(literal, Literal::Number(_)),
            Expr::Call(function, _) => matches!(function, Abs | Length | Lower | Round | Upper),
            Expr::Cast(..) | Expr::TimeCast(..) => true,
            _ => matches!(node, Expr::Arithmetic(..) | Expr::Negate(_)),
        };
        if expr.contains(|node| !is_plain(node)) {
            return None;
        }
        let (mut arrays, mut inner, mut outward) = (String::new(), Vec::new(), scope.iter().rev());
        let mut quantifier = outward.next()?;
        let array = loop {
            write!(arrays, " of each {} in {}", quantifier.variable, quantifier.array).ok()?;
            match &quantifier.array {
                _ if arrays.len() > MAX_ARRAY_NAME_BYTES => return None,
                Expr::Path(path) => break path.clone(),
                Expr::Variable(path) => {
                    inner.insert(0, path.steps.clone());
                    quantifier = outward.find(|outer| outer.variable == path.name)?;
                }
                _ => return None,
            }
        };
        let are_stored = matches!(view, View::Value) && matches!(expr, Expr::Variable(_));
        // A bare element has the same name whatever its variable is called.
        let text = match expr {
            Expr::Variable(path) if path.steps.is_empty() && inner.is_empty() => {
                format!("an element of {array}")
            }
            _ => format!("{expr}{arrays}"),
        };
        let elements = Box::new(Elements { array, inner: inner.into(), are_stored });
        Some(Self::new(expr, text, Program::of_element(variable, expr), Some(elements), view))
    }

    #[inline]
    fn view<'a>(&self, value: Datum<'a>) -> Datum<'a> {
        match (self.view, value) {
            (View::Words, Datum::String(text)) => Datum::String(spaced_words(&text).into()),
            (View::Value | View::Words, value) => value,
            (View::Address(part), Datum::String(text)) => {
                let address = Address::parse(&text).filter(|it| it.is_ipv4 == part.is_ipv4);
                address.map_or(Datum::Null, |address| Datum::Number(part.of(address.bits).into()))
            }
            (View::Address(_), _) => Datum::Null,
        }
    }
}

fn each_element<'a>(
    array: Option<RawValue<'a>>,
    inner: &[Box<[Step]>],
    each: &mut dyn FnMut(RawValue<'a>),
) {
    let Some(array) = array.and_then(RawValue::as_array) else { return };
    let Some((steps, further)) = inner.split_first() else {
        return array.raw_values().for_each(each);
    };
    for element in array.raw_values() {
        let array = steps.iter().try_fold(element, |from, step| step.get_raw(from));
        each_element(array, further, each);
    }
}

impl PartialEq for Derivation {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Derivation {}

impl PartialOrd for Derivation {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Derivation {
    fn cmp(&self, other: &Self) -> Ordering {
        if std::ptr::eq(self, other) {
            return Ordering::Equal;
        }
        (self.digest, &self.text).cmp(&(other.digest, &other.text))
    }
}

impl Hash for Derivation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl AddressPart {
    /// All parts of an address, from the highest.
    pub fn all(is_ipv4: bool) -> impl Iterator<Item = Self> {
        let parts: &[_] = if is_ipv4 { &[(0, 32)] } else { &[(80, 48), (32, 48), (0, 32)] };
        parts.iter().map(move |&(lowest_bit, len_bits)| Self { is_ipv4, lowest_bit, len_bits })
    }

    pub fn of(self, bits: u128) -> u64 {
        (bits >> self.lowest_bit) as u64 & ((1 << self.len_bits) - 1)
    }
}

impl fmt::Display for AddressPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (129 - self.lowest_bit - self.len_bits, 128 - self.lowest_bit);
        match self.is_ipv4 {
            true => f.write_str("the IPv4 address"),
            false => write!(f, "bits {first} to {last} of the IPv6 address"),
        }
    }
}
