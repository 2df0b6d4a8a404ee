//! Evaluates a program against an event, in three-valued logic: `None` is unknown.

use jiff::Timestamp;
use smallvec::SmallVec;

use super::{Input, Known, Node, NodeId, Program};
use crate::filter::ast::{
    Comparison, EnvelopeName, Function, Literal, Operator, PatternSyntax, Step,
};
use crate::filter::datum::Datum;
use crate::filter::limits::{MAX_QUANTIFIER_DEPTH, MAX_QUANTIFIER_STEPS};
use crate::filter::pattern::Pattern;
use crate::filter::place::{Area, Point};
use crate::filter::regexp::{Regexp, RegexpReader};
use crate::filter::text::LikePattern;
use crate::filter::{arithmetic, function};
use crate::{EventRef, Number, RawValue, Value};

pub struct Evaluator<'a, K = ()> {
    program: &'a Program,
    event: EventRef<'a>,
    known: K,
    /// By input, as far as any has been looked up: its value, or that it is absent.
    looked_up: SmallVec<[Option<Option<RawValue<'a>>>; 4]>,
    /// The current element of each enclosing quantifier, outermost first.
    variables: SmallVec<[RawValue<'a>; MAX_QUANTIFIER_DEPTH]>,
    /// The work done since the outermost quantifier began. It is counted, not timed, so that every
    /// broker gives up at the same point.
    steps: usize,
}

/// What a quantifier found.
#[derive(Default)]
pub struct Search<'a> {
    pub result: Option<bool>,
    /// The element that settled the result, and its index.
    pub witness: Option<(usize, RawValue<'a>)>,
    /// Whether it ran into [`MAX_QUANTIFIER_STEPS`].
    pub gave_up: bool,
}

const BYTES_PER_STEP: usize = 8;

impl<'a, K: Known<'a>> Evaluator<'a, K> {
    #[inline]
    pub fn new(program: &'a Program, event: EventRef<'a>, known: K) -> Self {
        let (looked_up, variables) = Default::default();
        Self { program, event, known, looked_up, variables, steps: 0 }
    }

    pub fn test(&mut self, id: NodeId) -> Option<bool> {
        self.charge(|| 1);
        match *self.node(id) {
            Node::And(ref operands) => all(operands.iter().map(|&operand| self.test(operand))),
            Node::Or(ref operands) => any(operands.iter().map(|&operand| self.test(operand))),
            Node::Not(operand) => self.test(operand).map(|truth| !truth),
            Node::Compare(comparison, operands) => self.comparison(comparison, operands),
            Node::Between(operands) => self.between(operands),
            Node::InSet(value, ref set) => self.present(value).map(|value| value.is_in(set)),
            Node::InList(value, ref items) => self.in_list(value, items),
            Node::InArray(operands) => self.in_array(operands),
            Node::Pattern(value, ref pattern) => self.pattern(value, pattern),
            Node::ComputedPattern(syntax, operands) => self.computed_pattern(syntax, operands),
            Node::InArea(coordinates, ref area) => self.in_area(coordinates, area),
            Node::IsNull(operand) => Some(self.value(operand).is_null()),
            Node::IsMissing(operand) => Some(self.is_missing(operand)),
            Node::Quantified { .. } => self.search(id).result,
            // Listed so that a new node cannot bounce between here and `compute` for ever.
            Node::Literal(_)
            | Node::Input(_)
            | Node::Envelope(_)
            | Node::Variable(..)
            | Node::Arithmetic(..)
            | Node::Negate(_)
            | Node::Formula(..)
            | Node::Concat(_)
            | Node::Cast(..)
            | Node::TimeCast(..)
            | Node::Shift(..)
            | Node::Case(_)
            | Node::Distance(_)
            | Node::Call(..) => match self.value(id) {
                Datum::Bool(truth) => Some(truth),
                _ => None,
            },
        }
    }

    #[inline]
    pub fn value(&mut self, id: NodeId) -> Datum<'a> {
        let value = match *self.node(id) {
            Node::Literal(ref literal) => literal.into(),
            Node::Input(at) => match self.known.input(at as usize) {
                Some(Input::Null) => Datum::Null,
                Some(Input::Number(number)) => Datum::Number(number),
                Some(Input::Text(text)) => Datum::from_utf8(text),
                None => self.look_up(at).map_or(Datum::Null, Datum::from_raw),
            },
            _ => self.compute(id).unwrap_or_default(),
        };
        self.charge(|| 1 + flat_size(&value));
        value
    }

    pub fn is_missing(&mut self, id: NodeId) -> bool {
        match *self.node(id) {
            Node::Input(at) => self.look_up(at).is_none(),
            Node::Variable(depth, ref steps) => self.variable(depth, steps).is_none(),
            _ => self.value(id).is_null(),
        }
    }

    /// Runs the quantifier at `id`.
    pub fn search(&mut self, id: NodeId) -> Search<'a> {
        let Node::Quantified { every, array, condition } = *self.node(id) else {
            return Search::default();
        };
        let elements = match self.value(array) {
            Datum::Array(elements) => elements,
            other => {
                return Search { result: (!other.is_null()).then_some(false), ..Search::default() };
            }
        };
        if self.variables.is_empty() {
            self.steps = 0;
        }
        let mut result = Some(every);
        for (index, element) in elements.raw_values().enumerate() {
            let truth = self.with_variable(element, |this| this.test(condition));
            match truth {
                _ if self.steps > MAX_QUANTIFIER_STEPS => {
                    return Search { gave_up: true, ..Search::default() };
                }
                Some(truth) if truth == every => {}
                Some(_) => {
                    return Search {
                        result: truth,
                        witness: Some((index, element)),
                        gave_up: false,
                    };
                }
                None => result = None,
            }
        }
        Search { result, ..Search::default() }
    }

    pub fn with_variable<T>(
        &mut self,
        value: RawValue<'a>,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.variables.push(value);
        let result = body(self);
        self.variables.pop();
        result
    }

    /// An evaluator at the same place, with the steps so far forgotten.
    pub fn fork(&self) -> Self {
        Self {
            variables: self.variables.clone(),
            ..Self::new(self.program, self.event, self.known)
        }
    }

    #[inline(always)]
    fn node(&self, id: NodeId) -> &'a Node {
        &self.program.nodes[id as usize]
    }

    fn compute(&mut self, id: NodeId) -> Option<Datum<'a>> {
        match *self.node(id) {
            Node::Envelope(name) => self.envelope(name),
            Node::Variable(depth, ref steps) => self.variable(depth, steps).map(Datum::from_raw),
            Node::Arithmetic(operator, [left, right]) => {
                match (self.value(left), self.value(right)) {
                    (Datum::Number(a), Datum::Number(b)) => arithmetic::apply(operator, a, b),
                    (Datum::Time(a), Datum::Time(b)) if operator == Operator::Subtract => {
                        Some(arithmetic::seconds(a.duration_since(b).as_nanos()))
                    }
                    _ => None,
                }
                .map(Datum::Number)
            }
            Node::Shift(operator, [time, seconds]) => {
                let Datum::Time(time) = self.value(time) else { return None };
                arithmetic::shift(time, operator, self.value(seconds).as_number()?).map(Datum::Time)
            }
            Node::TimeCast(operand, ref reading) => {
                function::to_time(&self.value(operand), reading).map(Datum::Time)
            }
            Node::Negate(operand) => {
                Some(Datum::Number(arithmetic::negate(self.value(operand).as_number()?)))
            }
            Node::Formula(in_full, _) => self.compute(in_full),
            Node::Concat([left, right]) => function::concat(self.present(left)?, self.value(right)),
            Node::Cast(operand, to) => function::cast(self.value(operand), to),
            Node::Case(ref operands) => self.case(operands),
            Node::Call(function, ref arguments) => self.call(function, arguments),
            Node::Distance([lat, lon, other_lat, other_lon]) => {
                let metres = self.point([lat, lon])?.metres_to(self.point([other_lat, other_lon])?);
                Some(Datum::Number(Number::Float(metres)))
            }
            _ => self.test(id).map(Datum::Bool),
        }
    }

    /// The value, unless it is null.
    fn present(&mut self, id: NodeId) -> Option<Datum<'a>> {
        Some(self.value(id)).filter(|value| !value.is_null())
    }

    #[inline]
    fn look_up(&mut self, input: u32) -> Option<RawValue<'a>> {
        let at = input as usize;
        if let Some(&Some(known)) = self.looked_up.get(at) {
            return known;
        }
        let value = self.program.inputs[at].get_raw(self.event);
        while self.looked_up.len() <= at {
            self.looked_up.push(None);
        }
        self.looked_up[at] = Some(value);
        value
    }

    #[inline(always)]
    fn variable(&mut self, depth: u8, steps: &[Step]) -> Option<RawValue<'a>> {
        let mut value = *self.variables.get(usize::from(depth))?;
        for step in steps {
            value = match (step, value.as_object(), value.as_array()) {
                (Step::Name(name), Some(object), _) => {
                    self.charge(|| object.shape().len() / BYTES_PER_STEP);
                    object.get_raw(name)?
                }
                (&Step::Index(index), _, Some(array)) => {
                    self.charge(|| array.raw_values().take(index).count());
                    array.raw_values().nth(index)?
                }
                _ => return None,
            };
        }
        Some(value)
    }

    fn envelope(&mut self, name: EnvelopeName) -> Option<Datum<'a>> {
        let origin = self.event.origin();
        Some(match name {
            EnvelopeName::Topic => {
                let envelope = self.event.envelope();
                self.charge(|| envelope.shape().len() / BYTES_PER_STEP);
                Datum::String(self.event.topic()?.into())
            }
            EnvelopeName::User => Datum::String(origin?.user.as_deref()?.into()),
            EnvelopeName::Publisher => Datum::String(origin?.publisher.to_string().into()),
            EnvelopeName::Time => {
                Datum::Time(Timestamp::from_microsecond(origin?.time_us.try_into().ok()?).ok()?)
            }
        })
    }

    /// The value of a node, if it is simple and can be had without decoding.
    #[inline(always)]
    fn simple(&mut self, id: NodeId) -> Option<Input<'a>> {
        match *self.node(id) {
            Node::Literal(Literal::Number(number)) => Some(Input::Number(number)),
            Node::Literal(Literal::String(ref text)) => Some(Input::Text(text.as_bytes())),
            Node::Input(at) => self.simple_input(at),
            Node::Variable(depth, ref steps) => simple(self.variable(depth, steps)),
            Node::Formula(_, ref formula) => {
                let value = formula.evaluate(|at| self.simple_input(at as u32)?.number());
                Some(Input::Number(Number::Float(value?)))
            }
            _ => None,
        }
    }

    #[inline]
    fn simple_input(&mut self, at: u32) -> Option<Input<'a>> {
        self.known.input(at as usize).or_else(|| simple(self.look_up(at)))
    }

    #[inline]
    fn comparison(&mut self, comparison: Comparison, [left, right]: [NodeId; 2]) -> Option<bool> {
        if let Some(left) = self.simple(left) {
            match (left, self.simple(right)) {
                (Input::Null, _) | (_, Some(Input::Null)) => return None,
                (Input::Number(a), Some(Input::Number(b))) => {
                    return Some(comparison.holds(a.cmp(&b)));
                }
                (Input::Text(a), Some(Input::Text(b))) => {
                    self.charge(|| a.len().min(b.len()) / BYTES_PER_STEP);
                    return Some(comparison.holds(a.cmp(b)));
                }
                _ => {}
            }
        }
        let (left, right) = (self.value(left), self.value(right));
        self.compare(&left, comparison, &right)
    }

    #[inline]
    fn compare(
        &mut self,
        left: &Datum<'a>,
        comparison: Comparison,
        right: &Datum<'a>,
    ) -> Option<bool> {
        self.charge(|| deep_size(left) + deep_size(right));
        left.compare(comparison, right)
    }

    fn between(&mut self, operands @ [value, low, high]: [NodeId; 3]) -> Option<bool> {
        if let [Some(Input::Number(value)), Some(Input::Number(low)), Some(Input::Number(high))] =
            operands.map(|id| self.simple(id))
        {
            return Some((low..=high).contains(&value));
        }
        let value = self.present(value)?;
        let bounds = [(Comparison::Ge, low), (Comparison::Le, high)];
        all(bounds
            .into_iter()
            .map(|(comparison, bound)| value.compare(comparison, &self.value(bound))))
    }

    fn in_list(&mut self, value: NodeId, items: &[NodeId]) -> Option<bool> {
        let value = self.present(value)?;
        any(items.iter().map(|&item| {
            let item = self.value(item);
            self.compare(&value, Comparison::Eq, &item)
        }))
    }

    fn in_array(&mut self, [value, array]: [NodeId; 2]) -> Option<bool> {
        let value = self.present(value)?;
        let Datum::Array(array) = self.present(array)? else { return Some(false) };
        any(array.iter().map(|element| {
            let element = Datum::from(element);
            self.charge(|| 1 + deep_size(&element));
            value.compare(Comparison::Eq, &element)
        }))
    }

    fn pattern(&mut self, value: NodeId, pattern: &Pattern) -> Option<bool> {
        let Datum::String(text) = self.present(value)? else { return Some(false) };
        self.charge(|| pattern.steps(&text));
        Some(pattern.matches(&text))
    }

    fn computed_pattern(
        &mut self,
        syntax: PatternSyntax,
        [value, pattern]: [NodeId; 2],
    ) -> Option<bool> {
        let Datum::String(source) = self.present(pattern)? else {
            return self.present(value).map(|_| false);
        };
        let pattern = match syntax {
            PatternSyntax::Like { ignore_case, escape } => {
                self.charge(|| source.len());
                Pattern::Like(LikePattern::new(&source, escape, ignore_case).ok()?.into())
            }
            PatternSyntax::Regexp => {
                let regexp = RegexpReader::default().read(&source).ok();
                // A failure may have been the dearest reading of all.
                self.charge(|| {
                    regexp.as_ref().map_or(MAX_QUANTIFIER_STEPS / 8, Regexp::compiled_bytes)
                });
                Pattern::Regexp(regexp?)
            }
        };
        self.pattern(value, &pattern)
    }

    /// `None` unless both are numbers, and name a place on earth.
    #[inline]
    fn point(&mut self, [lat, lon]: [NodeId; 2]) -> Option<Point> {
        Point::new(self.value(lat).as_number()?.as_f64(), self.value(lon).as_number()?.as_f64())
    }

    fn in_area(&mut self, coordinates: [NodeId; 2], area: &Area) -> Option<bool> {
        let point = self.point(coordinates)?;
        self.charge(|| area.vertex_count());
        Some(area.contains(point))
    }

    fn case(&mut self, operands: &[NodeId]) -> Option<Datum<'a>> {
        let [subject, branches @ .., otherwise] = operands else { return None };
        let subject = self.value(*subject);
        let taken = branches.as_chunks().0.iter().find(|&&[when, _]| {
            let when = self.value(when);
            self.compare(&subject, Comparison::Eq, &when) == Some(true)
        });
        Some(self.value(taken.map_or(*otherwise, |&[_, then]| then)))
    }

    fn call(&mut self, function: Function, arguments: &[NodeId]) -> Option<Datum<'a>> {
        match (function, arguments) {
            (Function::Coalesce, _) => arguments.iter().find_map(|&it| self.present(it)),
            (Function::HasWords | Function::HasPhrase | Function::InCidr, &[value, source]) => {
                let Datum::String(source) = self.value(source) else { return None };
                self.charge(|| source.len());
                self.pattern(value, &Pattern::read(function, &source)?).map(Datum::Bool)
            }
            (Function::InPolygon, &[lat, lon, source]) => {
                let Datum::String(source) = self.value(source) else { return None };
                self.charge(|| source.len());
                self.in_area([lat, lon], &Area::parse(&source).ok()?).map(Datum::Bool)
            }
            _ => {
                let first = self.value(*arguments.first()?);
                let second = arguments.get(1).map(|&argument| self.value(argument));
                if let Datum::Array(array) = first {
                    self.charge(|| array.raw_values().count());
                }
                function::call(function, first, second)
            }
        }
    }

    /// Outside quantifiers each node runs once, so there is nothing to bound and nothing to pay.
    #[inline]
    fn charge(&mut self, steps: impl FnOnce() -> usize) {
        if !self.variables.is_empty() {
            self.steps = self.steps.saturating_add(steps());
        }
    }
}

#[inline(always)]
fn simple(value: Option<RawValue<'_>>) -> Option<Input<'_>> {
    let Some(value) = value else { return Some(Input::Null) };
    value.text().map(Input::Text).or_else(|| value.number().map(Input::Number))
}

#[inline]
fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => result = None,
        }
    }
    result
}

#[inline]
fn all(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    any(truths.map(|truth| truth.map(|truth| !truth))).map(|truth| !truth)
}

/// The steps that it takes to read a value's own bytes, or an object's names.
fn flat_size(value: &Datum) -> usize {
    match value {
        Datum::String(text) => text.len() / BYTES_PER_STEP,
        Datum::Bytes(bytes) => bytes.len() / BYTES_PER_STEP,
        Datum::Object(object) => object.shape().len() / BYTES_PER_STEP,
        _ => 0,
    }
}

/// The steps that it takes to read all that a value contains.
fn deep_size(value: &Datum) -> usize {
    let inner = |value: Value| 1 + deep_size(&value.into());
    flat_size(value)
        + match value {
            Datum::Array(array) => array.iter().map(inner).sum(),
            Datum::Object(object) => object.iter().map(|(_, value)| inner(value)).sum(),
            _ => 0,
        }
}
