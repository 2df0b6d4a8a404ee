//! The attributes that stored filters read, and the constants that they compare each with.

use std::sync::Arc;

use smallvec::SmallVec;

use super::arena::Arena;
use super::axis::{Axis, Key};
use super::codes::{Code, Codes};
use super::directory::Directory;
use super::needles::Needles;
use super::paths::{Paths, TOPIC};
use super::terms::Predicate;
use crate::normal::{Attribute, Constant, Derivation, Form, Scalar, Test};

/// A path's number in [`Paths`], or with [`DERIVED`] that of a derived attribute.
pub(super) type AttributeId = u32;

pub(super) const DERIVED: AttributeId = 1 << 31;

#[derive(Default)]
pub(super) struct Attributes {
    pub paths: Paths,
    /// By path.
    vocabularies: Vec<Vocabulary>,
    derived: Arena<Derived>,
    by_derivation: Directory,
}

#[derive(Default)]
pub(super) struct Derived {
    /// The predicates that read it.
    pub uses: u32,
    pub derivation: Derivation,
    /// The paths of its program's inputs.
    pub inputs: SmallVec<[AttributeId; 4]>,
    vocabulary: Vocabulary,
}

impl Derived {
    /// Whether so many predicates read it, or can be expected to.
    pub fn is_shared_by(&self, predicates: u32) -> bool {
        self.derivation.is_general || self.uses >= predicates
    }
}

/// What predicates compare one attribute with.
#[derive(Default)]
struct Vocabulary {
    codes: Option<Box<Codes>>,
    needles: Option<Box<Needles>>,
}

impl Attributes {
    /// Numbers the attributes and needles of a filter, until it is released.
    pub fn acquire(&mut self, form: Form<Attribute>) -> Form<AttributeId> {
        // The conjunctions of a filter share a derivation, whose text is then compared only once.
        let (is_shared, mut seen) = (form.conjunctions.len() > 1, foldhash::HashMap::default());
        let mut form = form.rename(|attribute| match attribute {
            Attribute::Topic => TOPIC,
            Attribute::Path(path) => self.paths.acquire(&path),
            Attribute::Derived(derivation) => {
                let id = match is_shared {
                    true => *seen
                        .entry(Arc::as_ptr(&derivation))
                        .or_insert_with(|| self.find(derivation)),
                    false => self.find(derivation),
                };
                self.derived[id].uses += 1;
                id | DERIVED
            }
        });
        for predicate in form.conjunctions.iter_mut().flatten() {
            self.acquire_constants(predicate);
        }
        form
    }

    pub fn release(&mut self, form: &Form<AttributeId>) {
        for predicate in form.predicates() {
            self.release_constants(predicate);
            let id = predicate.attribute & !DERIVED;
            if id == predicate.attribute {
                self.paths.release(id);
                continue;
            }
            self.derived[id].uses -= 1;
            if self.derived[id].uses == 0 {
                self.by_derivation.remove(id);
                self.derived.remove(id).inputs.iter().for_each(|&input| self.paths.release(input));
            }
        }
    }

    /// `None` for a path or the topic.
    #[inline]
    pub fn derived(&self, id: AttributeId) -> Option<&Derived> {
        (id & DERIVED != 0).then(|| &self.derived[id & !DERIVED])
    }

    /// Whether an event may have several values for it.
    #[inline]
    pub fn has_many(&self, id: AttributeId) -> bool {
        self.derived(id).is_some_and(|derived| derived.derivation.has_many())
    }

    #[inline]
    pub fn needles(&self, id: AttributeId) -> Option<&Needles> {
        self.vocabulary(id)?.needles.as_deref()
    }

    #[inline]
    pub fn code(&self, id: AttributeId, value: Scalar<'_>) -> Code {
        Code::fixed(value).unwrap_or_else(|| {
            let key = Key::of(value);
            self.given_code(id, value, key).unwrap_or_else(|| Code::shared(key))
        })
    }

    /// Whether filters compare an attribute with so few values that each has a code of its own.
    pub fn has_few_values(&self, id: AttributeId) -> bool {
        self.vocabulary(id).and_then(|it| it.codes.as_ref()).is_none_or(|codes| codes.are_few())
    }

    /// The key of a value on an axis. A long text that has a code is known by that, exactly.
    #[inline]
    pub fn key(&self, axis: Axis, value: Scalar<'_>) -> Key {
        let key = axis.key(value);
        if key.is_exact() { key } else { self.long_key(axis.attribute(), value, key) }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        let is_unused = |it: &Vocabulary| it.codes.is_none() && it.needles.is_none();
        self.derived.len() == 0
            && !self.paths.has_named_children(super::paths::EVENT)
            && self.vocabularies.iter().all(is_unused)
    }

    /// The sizes of its main blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        let derivations = self.derived.iter().flat_map(|Derived { derivation, .. }| {
            [derivation.text.len(), derivation.program.size_bytes()]
        });
        let vocabularies =
            self.vocabularies.iter().chain(self.derived.iter().map(|it| &it.vocabulary));
        let needles = vocabularies.flat_map(|it| &it.needles).flat_map(|needles| needles.blocks());
        let tables =
            self.paths.blocks().chain(self.derived.blocks()).chain(self.by_derivation.blocks());
        tables.chain(derivations).chain(needles)
    }

    /// The place of a derivation, which is added without a use if it is new.
    fn find(&mut self, derivation: Arc<Derivation>) -> u32 {
        let hash = self.by_derivation.hash(&derivation);
        let is_same = |&id: &u32| self.derived[id].derivation == *derivation;
        let known = self.by_derivation.candidates(hash).find(is_same);
        known.unwrap_or_else(|| {
            let derivation = Arc::unwrap_or_clone(derivation);
            let inputs =
                derivation.program.inputs().iter().map(|it| self.paths.acquire(it)).collect();
            let id = self.derived.insert(Derived { derivation, inputs, ..Derived::default() });
            self.by_derivation.insert(hash, id);
            id
        })
    }

    fn acquire_constants(&mut self, predicate: &mut Predicate) {
        if !predicate.test.takes_list() {
            return;
        }
        let Vocabulary { codes, needles } = self.vocabulary_mut(predicate.attribute);
        for constant in &mut predicate.constants {
            if let Test::Needle(kind) = predicate.test {
                let text = Box::new(constant.to_text());
                let id = needles.get_or_insert_default().acquire(kind, &text);
                *constant = Constant::Needle { id, text };
            } else if Code::fixed(constant.scalar()).is_none() {
                codes.get_or_insert_default().acquire(constant);
            }
        }
    }

    fn release_constants(&mut self, predicate: &Predicate) {
        if !predicate.test.takes_list() {
            return;
        }
        let Vocabulary { codes, needles } = self.vocabulary_mut(predicate.attribute);
        for constant in &predicate.constants {
            if let Some(id) = constant.needle_id() {
                needles.iter_mut().for_each(|needles| needles.release(id));
            } else if Code::fixed(constant.scalar()).is_none() {
                codes.iter_mut().for_each(|codes| codes.release(constant));
            }
        }
        codes.take_if(|codes| codes.is_empty());
        needles.take_if(|needles| needles.is_empty());
    }

    #[inline(never)]
    fn long_key(&self, id: AttributeId, value: Scalar<'_>, hashed: Key) -> Key {
        self.given_code(id, value, hashed).map_or(hashed, |code| Key::numbered(code.0.into()))
    }

    #[inline]
    fn given_code(&self, id: AttributeId, value: Scalar<'_>, key: Key) -> Option<Code> {
        self.vocabulary(id)?.codes.as_ref()?.given(value, key)
    }

    #[inline]
    fn vocabulary(&self, id: AttributeId) -> Option<&Vocabulary> {
        match self.derived(id) {
            Some(derived) => Some(&derived.vocabulary),
            None => self.vocabularies.get(id as usize),
        }
    }

    fn vocabulary_mut(&mut self, id: AttributeId) -> &mut Vocabulary {
        if id & DERIVED != 0 {
            return &mut self.derived[id & !DERIVED].vocabulary;
        }
        self.vocabularies.resize_with(self.paths.end(), Vocabulary::default);
        &mut self.vocabularies[id as usize]
    }
}
