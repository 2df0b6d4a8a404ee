//! Expressions compiled for evaluation. Nothing else evaluates one.
//!
//! A program is a flat list of nodes. Each attribute that it reads is one of its inputs, and is
//! found once for an event. Constant patterns, words, networks and polygons are read beforehand.

mod compile;
mod formula;
mod run;

use std::slice;

use super::ast::{
    AttributePath, CastType, Comparison, EnvelopeName, Expr, Function, Literal, Operator,
    PatternSyntax, Step,
};
use super::datum::Datum;
use super::memory::{Memory, memory};
use super::pattern::Pattern;
use super::place::Area;
use super::{FilterError, parser};
use crate::time::Reading;
use crate::{EventRef, Number, RawValue};
use formula::Formula;

pub(super) use run::Evaluator;

/// A compiled expression or condition.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Each comes after its operands, so the last is the whole.
    nodes: Box<[Node]>,
    inputs: Box<[AttributePath]>,
    /// Whether the last node is a formula, so that the others are seldom read.
    is_formula: bool,
}

/// What a caller has already read of an event, by the places of a program's inputs.
pub trait Known<'a>: Copy {
    /// `None` leaves it to the program to look the input up.
    fn input(self, at: usize) -> Option<Input<'a>>;
}

/// The value of an input, where that is simple.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// Null or absent.
    Null,
    /// A number.
    Number(Number),
    /// The bytes of a text.
    Text(&'a [u8]),
}

impl Input<'_> {
    #[inline]
    fn number(self) -> Option<Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

/// Knows nothing.
impl<'a> Known<'a> for () {
    #[inline]
    fn input(self, _: usize) -> Option<Input<'a>> {
        None
    }
}

/// A node's place in its program.
pub(super) type NodeId = u32;

/// Those without a comment are the [`Expr`] of the same name.
#[derive(Clone, Debug)]
enum Node {
    Literal(Literal),
    /// A path, by its place among the inputs.
    Input(u32),
    Envelope(EnvelopeName),
    /// The variable of a quantifier, counted from the outermost, and the way down from it.
    Variable(u8, Box<[Step]>),
    And(Box<[NodeId]>),
    Or(Box<[NodeId]>),
    Not(NodeId),
    Compare(Comparison, [NodeId; 2]),
    Between([NodeId; 3]),
    InSet(NodeId, Box<[Literal]>),
    InList(NodeId, Box<[NodeId]>),
    InArray([NodeId; 2]),
    /// A test of text against a constant.
    Pattern(NodeId, Box<Pattern>),
    ComputedPattern(PatternSyntax, [NodeId; 2]),
    /// `in_polygon` of a latitude, a longitude and a constant.
    InArea([NodeId; 2], Box<Area>),
    IsNull(NodeId),
    IsMissing(NodeId),
    Quantified {
        every: bool,
        array: NodeId,
        condition: NodeId,
    },
    Arithmetic(Operator, [NodeId; 2]),
    Negate(NodeId),
    /// Arithmetic, and a quicker way to its value that serves for most events.
    Formula(NodeId, Formula),
    Concat([NodeId; 2]),
    Cast(NodeId, CastType),
    TimeCast(NodeId, Box<Reading>),
    Shift(Operator, [NodeId; 2]),
    /// The subject, then each `WHEN` and its `THEN`, and the `ELSE`.
    Case(Box<[NodeId]>),
    Call(Function, Box<[NodeId]>),
    /// `distance` between the places at four nodes.
    Distance([NodeId; 4]),
}

impl Node {
    /// The list that it points to, if it has one.
    fn memory(&self) -> Option<Memory> {
        match self {
            Self::Variable(_, steps) if !steps.is_empty() => Some(memory(steps)),
            Self::And(operands) | Self::Or(operands) => Some(memory(operands)),
            Self::InSet(_, set) => Some(memory(set)),
            Self::Pattern(_, pattern) => Some(memory(slice::from_ref(&**pattern))),
            _ => None,
        }
    }
}

impl Program {
    /// Compiles an expression. A part of a filter gives the same result alone as within the whole,
    /// unless it lies inside a quantifier.
    pub fn new(expr: &Expr) -> Self {
        compile::compile(expr, None, &mut |_, _| {})
    }

    /// The number of its operations and operands, by which its time grows.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// Parses the whole of `text` as an expression of any type, and compiles it.
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        parser::parse_value(text).map(|expr| Self::new(&expr))
    }

    /// Compiles an expression from inside a quantifier, for [`value_of`](Self::value_of).
    pub fn of_element(variable: &str, expr: &Expr) -> Self {
        compile::compile(expr, Some(variable), &mut |_, _| {})
    }

    /// The attributes that it reads, each once.
    pub fn inputs(&self) -> &[AttributePath] {
        &self.inputs
    }

    /// The result of this condition for `event`; `None` is unknown.
    #[inline]
    pub fn test(&self, event: EventRef<'_>) -> Option<bool> {
        Evaluator::new(self, event, ()).test(self.root())
    }

    /// The value of this expression for `event`.
    #[inline(always)]
    pub fn value<'a>(&'a self, event: EventRef<'a>) -> Datum<'a> {
        // Most are a plain attribute, whose value can then stay in registers.
        match (&*self.nodes, &*self.inputs) {
            ([_], [path]) if path.steps.is_empty() => {
                event.attributes().get_raw(&path.name).map_or(Datum::Null, Datum::from_raw)
            }
            _ => self.evaluate(event),
        }
    }

    /// The same for a caller that has read the inputs.
    #[inline]
    pub fn value_from<'a>(&'a self, event: EventRef<'a>, known: impl Known<'a>) -> Datum<'a> {
        Evaluator::new(self, event, known).value(self.root())
    }

    /// The value of plain arithmetic, by a quicker way that serves for most events. `None` says
    /// nothing of the value.
    #[inline]
    pub fn number_from<'a>(&self, known: impl Known<'a>) -> Option<f64> {
        let Some(Node::Formula(_, formula)) = self.nodes.last().filter(|_| self.is_formula) else {
            return None;
        };
        formula.evaluate(|at| known.input(at)?.number())
    }

    /// The value of a program [`of_element`](Self::of_element), for one element.
    #[inline]
    pub fn value_of<'a>(&'a self, element: RawValue<'a>, event: EventRef<'a>) -> Datum<'a> {
        match &*self.nodes {
            [Node::Variable(_, steps)] => {
                let value = steps.iter().try_fold(element, |parent, step| step.get_raw(parent));
                value.map_or(Datum::Null, Datum::from_raw)
            }
            _ => Evaluator::new(self, event, ()).with_variable(element, |it| it.value(self.root())),
        }
    }

    /// The number of steps in which [`memory`](Self::memory) leads through all that it tells of.
    pub const MEMORY_DEPTH: usize = 4;

    /// Tells `each` what an evaluation reads at the end of so many pointers, and returns whether
    /// there may be more beyond. Only the way there is read now.
    #[inline]
    pub fn memory(&self, depth: usize, mut each: impl FnMut(Memory)) -> bool {
        let (last, inputs) = (&self.nodes[self.nodes.len() - 1..], &*self.inputs);
        if depth == 0 {
            each(memory(if self.is_formula { last } else { &self.nodes }));
            return true;
        }
        match (depth, &last[0]) {
            (1, Node::Formula(_, formula)) => each(formula.memory()),
            (1, Node::Pattern(_, pattern)) => each(memory(slice::from_ref(&**pattern))),
            (2, Node::Pattern(_, pattern)) => pattern.memory().into_iter().for_each(each),
            (1, Node::InArea(_, area)) => each(memory(slice::from_ref(&**area))),
            (2 | 3, Node::InArea(_, area)) => each(area.memory(depth == 2)),
            (1, Node::Quantified { .. }) => {
                each(memory(inputs));
                self.nodes.iter().take(16).filter_map(Node::memory).for_each(each);
            }
            _ => return false,
        }
        !self.is_formula
    }

    /// The size of its nodes and inputs, without what they point to.
    pub fn size_bytes(&self) -> usize {
        size_of_val(&*self.nodes) + size_of_val(&*self.inputs)
    }

    /// Compiles an expression, and tells `note` the node of each part. A constant that has become
    /// part of another node has none.
    pub(super) fn with_nodes(expr: &Expr, mut note: impl FnMut(&Expr, NodeId)) -> Self {
        compile::compile(expr, None, &mut note)
    }

    #[inline]
    fn root(&self) -> NodeId {
        self.nodes.len() as NodeId - 1
    }

    #[inline(never)]
    fn evaluate<'a>(&'a self, event: EventRef<'a>) -> Datum<'a> {
        Evaluator::new(self, event, ()).value(self.root())
    }
}
