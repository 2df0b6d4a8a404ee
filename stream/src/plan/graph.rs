//! The edges of a plan, with their names resolved.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{Node, Op, Plan};

/// The port of a source on which late events leave.
pub(super) const LATE: &str = "late";
/// The port of a branch for the events that no case takes.
pub(super) const ELSE: &str = "else";

/// Nodes are known by their indexes. Edges that lead nowhere are left out.
pub(super) struct Graph<'a> {
    pub nodes: &'a [Node],
    indexes: HashMap<&'a str, usize>,
    readers: Vec<Vec<Edge<'a>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Edge<'a> {
    pub from: usize,
    pub port: Option<&'a str>,
    pub to: usize,
    /// Which input of `to` it is.
    pub input: usize,
}

impl Plan {
    /// The indexes of the nodes, each after its inputs and otherwise as written. Nodes in or
    /// behind a cycle are left out.
    #[doc(hidden)]
    pub fn order(&self) -> Vec<usize> {
        Graph::new(self).order()
    }

    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }

    /// The nodes that one of its nodes feeds, directly or not.
    pub(crate) fn downstream(&self, node: &Node) -> impl Iterator<Item = &Node> + use<'_> {
        let graph = Graph::new(self);
        let reached = graph.find(&node.name).map(|from| graph.downstream(from, |_| true));
        reached.into_iter().flatten().map(|at| &self.nodes[at])
    }
}

impl Node {
    /// The names of the nodes that it reads.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &str> {
        self.from.iter().map(|from| split_port(from).0)
    }
}

impl<'a> Graph<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let nodes = plan.nodes.as_slice();
        // Of nodes with the same name, the first counts.
        let indexes = nodes.iter().enumerate().rev().map(|(index, node)| (&*node.name, index));
        let mut graph = Self { nodes, indexes: indexes.collect(), readers: Vec::new() };
        let mut readers = vec![Vec::new(); nodes.len()];
        for edge in (0..nodes.len()).flat_map(|node| graph.inputs(node)) {
            readers[edge.from].push(edge);
        }
        graph.readers = readers;
        graph
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }

    pub fn inputs(&self, to: usize) -> impl Iterator<Item = Edge<'a>> {
        self.nodes[to].from.iter().enumerate().filter_map(move |(input, from)| {
            let (name, port) = split_port(from);
            Some(Edge { from: self.find(name)?, port, to, input })
        })
    }

    pub fn readers(&self, from: usize) -> &[Edge<'a>] {
        &self.readers[from]
    }

    pub fn is_read(&self, from: usize, port: &str) -> bool {
        self.readers[from].iter().any(|edge| edge.port == Some(port))
    }

    /// Whether the edge fills the table of a lookup.
    pub fn is_table(&self, edge: &Edge) -> bool {
        edge.input == 1 && matches!(self.nodes[edge.to].op, Op::Lookup { .. })
    }

    /// The nodes that `from` reaches over the edges for which `follow` holds.
    pub fn downstream(&self, from: usize, follow: impl Fn(&Edge) -> bool) -> BTreeSet<usize> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![from]);
        while let Some(node) = pending.pop() {
            let readers = self.readers[node].iter().filter(|edge| follow(edge)).map(|edge| edge.to);
            pending.extend(readers.filter(|&reader| reached.insert(reader)));
        }
        reached
    }

    pub fn order(&self) -> Vec<usize> {
        let all = 0..self.nodes.len();
        let mut awaited: Vec<usize> = all.clone().map(|node| self.inputs(node).count()).collect();
        let mut ready: BTreeSet<usize> = all.filter(|&node| awaited[node] == 0).collect();
        let mut order = Vec::new();
        while let Some(node) = ready.pop_first() {
            order.push(node);
            for edge in &self.readers[node] {
                awaited[edge.to] -= 1;
                if awaited[edge.to] == 0 {
                    ready.insert(edge.to);
                }
            }
        }
        order
    }
}

/// Splits `node.port`.
pub(super) fn split_port(from: &str) -> (&str, Option<&str>) {
    from.split_once('.').map_or((from, None), |(node, port)| (node, Some(port)))
}
