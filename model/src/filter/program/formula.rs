//! Arithmetic in plain floats.
//!
//! Below 2^53 a float holds every whole number, so there floats give the values that
//! [`arithmetic::apply`] does, and many times sooner. A formula gives up outside that range.

use smallvec::SmallVec;

use super::{Node, NodeId};
use crate::Number;
use crate::filter::arithmetic;
use crate::filter::ast::{Function, Literal, Operator};
use crate::filter::memory::{Memory, memory};

const MAX_STEPS: usize = 32;
const EXACT_BELOW: f64 = (1u64 << 53) as f64;

/// Steps that each compute one value from earlier ones. None is there twice.
#[derive(Clone, Debug)]
pub(super) struct Formula(Box<[Step]>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Input(u32),
    Constant(f64),
    Apply(Operator, u8, u8),
    Negate(u8),
    Abs(u8),
}

impl Formula {
    /// `None` if `root` is more than arithmetic on attributes and numbers, or is very long.
    pub fn new(nodes: &[Node], root: NodeId) -> Option<Self> {
        let mut steps = SmallVec::new();
        add(nodes, root, &mut steps)?;
        Some(Self(steps.as_slice().into()))
    }

    pub fn memory(&self) -> Memory {
        memory(&self.0)
    }

    /// `None` says nothing of the value, which has to be computed in full.
    #[inline]
    pub fn evaluate(&self, mut input: impl FnMut(usize) -> Option<Number>) -> Option<f64> {
        let (mut values, mut value) = ([0.0; MAX_STEPS], 0.0);
        for (at, &step) in self.0.iter().enumerate() {
            let earlier = |at: u8| values[usize::from(at) % MAX_STEPS];
            value = match step {
                Step::Input(at) => input(at as usize)?.as_f64(),
                Step::Constant(constant) => constant,
                Step::Apply(operator, a, b) => {
                    arithmetic::inexact(operator, earlier(a), earlier(b))
                }
                Step::Negate(a) => -earlier(a),
                Step::Abs(a) => f64::abs(earlier(a)),
            };
            values[at % MAX_STEPS] = (value.abs() < EXACT_BELOW).then_some(value)?;
        }
        Some(value)
    }
}

/// Returns the place of the step that computes the node.
fn add(nodes: &[Node], id: NodeId, steps: &mut SmallVec<[Step; 16]>) -> Option<u8> {
    let mut operand = |id| add(nodes, id, steps);
    let step = match nodes[id as usize] {
        Node::Input(at) => Step::Input(at),
        Node::Literal(Literal::Number(number)) => Step::Constant(number.as_f64()),
        Node::Arithmetic(operator, [a, b]) => Step::Apply(operator, operand(a)?, operand(b)?),
        Node::Negate(a) => Step::Negate(operand(a)?),
        Node::Call(Function::Abs, ref arguments) => Step::Abs(operand(*arguments.first()?)?),
        _ => return None,
    };
    let at = steps.iter().position(|&known| known == step).unwrap_or_else(|| {
        steps.push(step);
        steps.len() - 1
    });
    (at < MAX_STEPS).then_some(at as u8)
}
