//! Numbers for the attributes that stored filters name.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use bfsiena_model::ast::Step;
use bfsiena_model::{EventRef, Value};

use super::arena::Arena;
use super::directory::Directory;
use crate::normal::Attribute;

pub(super) type AttributeId = u32;

/// The event itself, where all paths start. It never has a value.
pub(super) const EVENT: AttributeId = 0;
pub(super) const TOPIC: AttributeId = 1;

/// A trie of paths. Each node is an attribute, and lives while a predicate reads it or one below.
pub(super) struct Attributes {
    nodes: Arena<Node>,
    by_name: Directory,
    version: u64,
}

#[derive(Default)]
struct Node {
    /// The parent, and the way from there.
    source: Option<(AttributeId, Step)>,
    references: usize,
    named_children: usize,
    elements: BTreeMap<usize, AttributeId>,
}

impl Default for Attributes {
    fn default() -> Self {
        let mut nodes = Arena::default();
        for _ in [EVENT, TOPIC] {
            nodes.insert(Node::default());
        }
        Self { nodes, by_name: Directory::default(), version: next_version() }
    }
}

impl Attributes {
    /// Numbers an attribute, until it has been released as often.
    pub fn acquire(&mut self, attribute: Attribute) -> AttributeId {
        let Attribute::Path(path) = attribute else { return TOPIC };
        [Step::Name(path.name)].into_iter().chain(path.steps).fold(EVENT, |parent, step| {
            let known = match &step {
                Step::Name(name) => self.child(parent, name.as_bytes()),
                Step::Index(index) => self.nodes[parent].elements.get(index).copied(),
            };
            let id = known.unwrap_or_else(|| self.add(parent, step));
            self.nodes[id].references += 1;
            id
        })
    }

    pub fn release(&mut self, mut id: AttributeId) {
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

    pub fn child(&self, parent: AttributeId, name: &[u8]) -> Option<AttributeId> {
        self.by_name.candidates(self.by_name.hash((parent, name))).find(|&id| {
            matches!(
                &self.nodes[id].source,
                Some((from, Step::Name(step))) if *from == parent && step.as_bytes() == name
            )
        })
    }

    pub fn has_named_children(&self, id: AttributeId) -> bool {
        self.nodes[id].named_children > 0
    }

    /// The children that are elements of an array, by ascending index.
    pub fn elements(&self, id: AttributeId) -> impl Iterator<Item = (usize, AttributeId)> {
        self.nodes[id].elements.iter().map(|(&index, &id)| (index, id))
    }

    /// Finds one attribute the slow way, by its names.
    pub fn get<'a>(&self, id: AttributeId, event: EventRef<'a>) -> Option<Value<'a>> {
        match &self.nodes[id].source {
            Some((parent, step)) => Some(step.get_raw(self.get(*parent, event)?)?.decode()),
            None => (id == EVENT).then(|| Value::Object(event.attributes())),
        }
    }

    /// The sizes of its main blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        self.nodes.blocks().chain(self.by_name.blocks())
    }

    fn add(&mut self, parent: AttributeId, step: Step) -> AttributeId {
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
