//! From a tree to a program.

use foldhash::HashMap;

use super::{Formula, Node, NodeId, Program};
use crate::filter::arithmetic;
use crate::filter::ast::{AttributePath, Case, Expr, Function, Literal, Quantified};
use crate::filter::pattern::Pattern;
use crate::filter::place::Area;

/// So many inputs are searched in turn. Most programs then need no table.
const FEW_INPUTS: usize = 8;

/// `variable` is that of a quantifier around `expr`.
pub(super) fn compile<'a>(
    expr: &'a Expr,
    variable: Option<&'a str>,
    note: &mut dyn FnMut(&Expr, NodeId),
) -> Program {
    let mut compiler = Compiler {
        nodes: Vec::with_capacity(16),
        inputs: Vec::new(),
        further_inputs: HashMap::default(),
        variables: Vec::from_iter(variable),
        note,
    };
    compiler.compared(expr);
    // Collecting into a new block leaves no hole beside it, as shrinking this one would.
    let nodes: Box<[Node]> = compiler.nodes.drain(..).collect();
    let is_formula = matches!(nodes.last(), Some(Node::Formula(..)));
    Program {
        nodes,
        is_formula,
        inputs: compiler.inputs.iter().map(|&path| path.clone()).collect(),
    }
}

struct Compiler<'a, 'n> {
    nodes: Vec<Node>,
    inputs: Vec<&'a AttributePath>,
    further_inputs: HashMap<&'a AttributePath, usize>,
    /// Of the enclosing quantifiers, outermost first.
    variables: Vec<&'a str>,
    note: &'n mut dyn FnMut(&Expr, NodeId),
}

impl<'a> Compiler<'a, '_> {
    fn add(&mut self, expr: &'a Expr) -> NodeId {
        let node = self.node(expr);
        let id = self.push(node);
        (self.note)(expr, id);
        id
    }

    /// Adds an expression whose value is only compared, so that a formula may compute it.
    fn compared(&mut self, expr: &'a Expr) -> NodeId {
        let id = self.add(expr);
        let computes =
            matches!(expr, Expr::Arithmetic(..) | Expr::Negate(_) | Expr::Call(Function::Abs, _));
        // Inside a quantifier each step has to be counted.
        let formula =
            (computes && self.variables.is_empty()).then(|| Formula::new(&self.nodes, id));
        formula.flatten().map_or(id, |formula| self.push(Node::Formula(id, formula)))
    }

    fn all(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Box<[NodeId]> {
        exprs.into_iter().map(|expr| self.add(expr)).collect()
    }

    fn pair(&mut self, [left, right]: &'a [Expr; 2]) -> [NodeId; 2] {
        [self.add(left), self.add(right)]
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() as NodeId - 1
    }

    fn node(&mut self, expr: &'a Expr) -> Node {
        if let Some((value, pattern)) = Pattern::of(expr) {
            return Node::Pattern(self.add(value), Box::new(pattern));
        }
        if let Some(time) = expr.constant_time() {
            return Node::Literal(Literal::Time(time));
        }
        match expr {
            Expr::Literal(literal) => Node::Literal(literal.clone()),
            Expr::Path(path) => Node::Input(self.input(path) as u32),
            Expr::Envelope(name) => Node::Envelope(*name),
            Expr::Variable(path) => match self.variables.iter().rposition(|it| *it == path.name) {
                Some(depth) => Node::Variable(depth as u8, path.steps.clone()),
                None => Node::Literal(Literal::Null),
            },
            Expr::And(operands) => Node::And(self.all(operands)),
            Expr::Or(operands) => Node::Or(self.all(operands)),
            Expr::Not(operand) => Node::Not(self.add(operand)),
            Expr::Compare(comparison, operands) => {
                Node::Compare(*comparison, operands.each_ref().map(|it| self.compared(it)))
            }
            Expr::Between(operands) => {
                Node::Between(operands.each_ref().map(|it| self.compared(it)))
            }
            Expr::InSet(value, set) => Node::InSet(self.add(value), set.clone()),
            Expr::InList(value, items) => Node::InList(self.add(value), self.all(items)),
            Expr::InArray(operands) => Node::InArray(self.pair(operands)),
            Expr::Like(..) | Expr::Regexp(..) => unreachable!("these are patterns"),
            Expr::ComputedPattern(syntax, operands) => {
                Node::ComputedPattern(*syntax, self.pair(operands))
            }
            Expr::IsNull(operand) => Node::IsNull(self.add(operand)),
            Expr::IsMissing(operand) => Node::IsMissing(self.add(operand)),
            Expr::Quantified(quantified) => self.quantified(quantified),
            Expr::Arithmetic(operator, operands) => {
                Node::Arithmetic(*operator, self.pair(operands))
            }
            Expr::Negate(operand) => Node::Negate(self.add(operand)),
            Expr::Concat(operands) => Node::Concat(self.pair(operands)),
            Expr::Interval(length) => {
                Node::Literal(Literal::Number(arithmetic::seconds(length.as_nanos() as i128)))
            }
            Expr::Shift(operator, operands) => Node::Shift(*operator, self.pair(operands)),
            Expr::TimeCast(operand, reading) => Node::TimeCast(self.add(operand), reading.clone()),
            Expr::Cast(operand, to) => Node::Cast(self.add(operand), *to),
            Expr::Case(case) => self.case(case),
            Expr::Call(function, arguments) => self.call(*function, arguments),
        }
    }

    fn input(&mut self, path: &'a AttributePath) -> usize {
        let first = self.inputs.iter().take(FEW_INPUTS).position(|&known| known == path);
        first.or_else(|| self.further_inputs.get(path).copied()).unwrap_or_else(|| {
            if self.inputs.len() >= FEW_INPUTS {
                self.further_inputs.insert(path, self.inputs.len());
            }
            self.inputs.push(path);
            self.inputs.len() - 1
        })
    }

    fn quantified(&mut self, quantified: &'a Quantified) -> Node {
        let array = self.add(&quantified.array);
        self.variables.push(&quantified.variable);
        let condition = self.add(&quantified.condition);
        self.variables.pop();
        Node::Quantified { every: quantified.every, array, condition }
    }

    fn case(&mut self, Case { subject, branches, otherwise }: &'a Case) -> Node {
        static TRUE: Expr = Expr::Literal(Literal::Bool(true));
        let subject = subject.as_ref().unwrap_or(&TRUE);
        Node::Case(
            self.all([subject].into_iter().chain(branches.as_flattened()).chain([otherwise])),
        )
    }

    fn call(&mut self, function: Function, arguments: &'a [Expr]) -> Node {
        if let (Function::InPolygon, [lat, lon, Expr::Literal(Literal::String(text))]) =
            (function, arguments)
            && let Ok(area) = Area::parse(text)
        {
            return Node::InArea([self.add(lat), self.add(lon)], Box::new(area));
        }
        match (function, arguments.as_array()) {
            (Function::Distance, Some(four)) => {
                Node::Distance(four.each_ref().map(|it| self.add(it)))
            }
            _ => Node::Call(function, self.all(arguments)),
        }
    }
}
