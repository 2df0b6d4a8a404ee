//! The tree for sparse stamps: a trie in which a conjunction is the path of its sorted positions.
//!
//! Routing enters only the nodes whose whole path is in the stamp, each once, and makes no more
//! look-ups at a node than the stamp has positions left. Filters that share a key with the stamp
//! but need another cost nothing further, however many they are. A change takes one look-up for
//! each of its keys.

use smallvec::SmallVec;

use super::conjunction;
use super::small_map::SmallMap;
use crate::stamp::Sparse;

#[derive(Clone, Debug)]
pub(super) struct SparseTree {
    /// Starts with the root. Every other node is either vacant or on the way to a target.
    nodes: Vec<Node>,
    vacant: Vec<NodeId>,
}

impl SparseTree {
    pub(super) fn new() -> Self {
        Self { nodes: vec![Node::default()], vacant: Vec::new() }
    }

    pub(super) fn insert(&mut self, keys: &[u64], target: u32) {
        let mut id = ROOT;
        for position in path(keys) {
            id = self.node(id).children.get(position).unwrap_or_else(|| self.add(id, position));
        }
        let targets = &mut self.node_mut(id).targets;
        targets.set(target, targets.get(target).unwrap_or(0) + 1);
    }

    pub(super) fn remove(&mut self, keys: &[u64], target: u32) {
        let mut trail = SmallVec::<[(NodeId, u32); INLINE_KEYS]>::new();
        let mut id = ROOT;
        for position in path(keys) {
            let Some(child) = self.node(id).children.get(position) else { return };
            trail.push((id, position));
            id = child;
        }
        let targets = &mut self.node_mut(id).targets;
        match targets.get(target) {
            Some(references @ 2..) => targets.set(target, references - 1),
            _ => targets.remove(target),
        }
        while self.node(id).is_empty() {
            let Some((parent, position)) = trail.pop() else {
                // Even the root is bare: give the memory back.
                *self = Self::new();
                return;
            };
            self.node_mut(parent).children.remove(position);
            self.vacant.push(id);
            id = parent;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.node(ROOT).is_empty()
    }

    #[inline]
    pub(super) fn route(&self, stamp: Sparse<'_>, each: &mut impl FnMut(u32)) {
        self.visit(ROOT, stamp, each);
    }

    /// Each level uses up a position of the stamp, which bounds the recursion.
    fn visit(&self, id: NodeId, mut rest: Sparse<'_>, each: &mut impl FnMut(u32)) {
        let Node { children, targets } = self.node(id);
        targets.for_each(|target, _| each(target));
        // Intersect the children with the stamp from the cheaper side.
        if children.len() * PROBES_PER_SEARCH <= rest.len() {
            children.for_each(|position, child| {
                if let Some(rest) = rest.after(position) {
                    self.visit(child, rest, each);
                }
            });
        } else {
            while let Some(position) = rest.next() {
                if let Some(child) = children.get(position) {
                    self.visit(child, rest.clone(), each);
                }
            }
        }
    }

    fn add(&mut self, parent: NodeId, position: u32) -> NodeId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            NodeId::try_from(self.nodes.len() - 1).expect("fewer than 2^32 nodes")
        });
        self.node_mut(parent).children.set(position, id);
        id
    }

    #[inline]
    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }
}

type NodeId = u32;

const ROOT: NodeId = 0;
const INLINE_KEYS: usize = 8;
/// Roughly what a binary search of a stamp costs, in look-ups among a node's children.
const PROBES_PER_SEARCH: usize = 4;

#[derive(Clone, Debug, Default)]
struct Node {
    /// From the next position of a conjunction to its node.
    children: SmallMap,
    /// From the target of each conjunction that ends here to its reference count.
    targets: SmallMap,
}

// Nodes are most of the memory that a filter costs here.
const _: () = assert!(size_of::<Node>() <= 32);

impl Node {
    fn is_empty(&self) -> bool {
        self.children.len() == 0 && self.targets.len() == 0
    }
}

fn path(keys: &[u64]) -> SmallVec<[u32; INLINE_KEYS]> {
    conjunction(keys.iter().map(|&key| Sparse::position(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn churn_reuses_nodes() {
        let mut tree = SparseTree::new();
        tree.insert(&[0], 0);
        for key in 1..1_000 {
            tree.insert(&[0, key, key + 1], 0);
            tree.remove(&[0, key, key + 1], 0);
        }
        assert!(tree.nodes.len() <= 5, "{} nodes", tree.nodes.len());
    }
}
