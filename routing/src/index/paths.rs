//! Numbers for the paths that stored filters name.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use bfsiena_model::ast::Step;
use bfsiena_model::{AttributePath, MAX_EVENT_DEPTH};

use super::arena::Arena;
use super::directory::Directory;

pub(super) type PathId = u32;

/// The event itself, where all paths start. It never has a value.
pub(super) const EVENT: PathId = 0;
pub(super) const TOPIC: PathId = 1;

/// A trie of paths. A node lives while a filter reads it or one below.
pub(super) struct Paths {
    nodes: Arena<Node>,
    by_name: Directory,
    version: u64,
}

#[derive(Default)]
struct Node {
    /// The parent, and the way from there.
    source: Option<(PathId, Step)>,
    references: usize,
    named_children: usize,
    elements: BTreeMap<usize, PathId>,
}

impl Default for Paths {
    fn default() -> Self {
        let mut nodes = Arena::default();
        for _ in [EVENT, TOPIC] {
            nodes.insert(Node::default());
        }
        Self { nodes, by_name: Directory::default(), version: next_version() }
    }
}

impl Paths {
    /// Numbers a path, until it has been released as often.
    pub fn acquire(&mut self, path: &AttributePath) -> PathId {
        // No event is deeper, so whatever follows, the path is absent.
        let steps = path.steps.iter().take(MAX_EVENT_DEPTH).cloned();
        [Step::Name(path.name.clone())].into_iter().chain(steps).fold(EVENT, |parent, step| {
            let known = match &step {
                Step::Name(name) => self.child(parent, name.as_bytes()),
                Step::Index(index) => self.nodes[parent].elements.get(index).copied(),
            };
            let id = known.unwrap_or_else(|| self.add(parent, step));
            self.nodes[id].references += 1;
            id
        })
    }

    pub fn release(&mut self, mut id: PathId) {
        while let Some((parent, _)) = self.nodes[id].source {
            self.nodes[id].references -= 1;
            if self.nodes[id].references == 0 {
                if let Some((_, Step::Index(index))) = self.nodes.remove(id).source {
                    self.nodes[parent].elements.remove(&index);
                } else {
                    self.by_name.remove(id);
                    self.nodes[parent].named_children -= 1;
                }
                self.version = next_version();
            }
            id = parent;
        }
    }

    /// Changes with the numbering, and is never the same for two indexes.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Above every number in use.
    pub fn end(&self) -> usize {
        self.nodes.end()
    }

    pub fn child(&self, parent: PathId, name: &[u8]) -> Option<PathId> {
        self.by_name.candidates(self.by_name.hash((parent, name))).find(|&id| {
            matches!(
                &self.nodes[id].source,
                Some((from, Step::Name(step))) if *from == parent && step.as_bytes() == name
            )
        })
    }

    pub fn has_named_children(&self, id: PathId) -> bool {
        self.nodes[id].named_children > 0
    }

    /// The children that are elements of an array, by ascending index.
    pub fn elements(&self, id: PathId) -> impl Iterator<Item = (usize, PathId)> {
        self.nodes[id].elements.iter().map(|(&index, &id)| (index, id))
    }

    /// The sizes of its main blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        self.nodes.blocks().chain(self.by_name.blocks())
    }

    fn add(&mut self, parent: PathId, step: Step) -> PathId {
        let source = Some((parent, step.clone()));
        let id = self.nodes.insert(Node { source, ..Node::default() });
        match step {
            Step::Name(name) => {
                self.by_name.insert(self.by_name.hash((parent, name.as_bytes())), id);
                self.nodes[parent].named_children += 1;
            }
            Step::Index(index) => _ = self.nodes[parent].elements.insert(index, id),
        }
        self.version = next_version();
        id
    }
}

fn next_version() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}
