//! Storage under dense, reused numbers.

use std::mem;
use std::ops::{Index, IndexMut};

/// Stands where there is no number.
pub(super) const NONE: u32 = u32::MAX;

/// Grows by chunks, so it never copies what it holds and has little room to spare.
/// A vacant place holds the default value.
#[derive(Default)]
pub(super) struct Arena<T> {
    chunks: Vec<Vec<T>>,
    vacant: Vec<u32>,
    end: u32,
}

const CHUNK_LEN: usize = 1024;

impl<T: Default> Arena<T> {
    pub fn insert(&mut self, value: T) -> u32 {
        if let Some(id) = self.vacant.pop() {
            self[id] = value;
            return id;
        }
        match self.chunks.last_mut() {
            Some(chunk) if chunk.len() < CHUNK_LEN => chunk.push(value),
            _ => self.chunks.push(vec![value]),
        }
        self.end += 1;
        self.end - 1
    }

    pub fn remove(&mut self, id: u32) -> T {
        self.vacant.push(id);
        mem::take(&mut self[id])
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        (id < self.end).then(|| &self[id])
    }

    pub fn len(&self) -> usize {
        self.end() - self.vacant.len()
    }

    /// Above every number in use.
    pub fn end(&self) -> usize {
        self.end as usize
    }

    /// Every place, vacant or not.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flatten()
    }

    /// The sizes of its own blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        self.chunks.iter().map(block).chain([block(&self.chunks), block(&self.vacant)])
    }
}

/// The size of a vector's block.
pub(super) fn block<T>(vector: &Vec<T>) -> usize {
    vector.capacity() * size_of::<T>()
}

impl<T> Index<u32> for Arena<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.chunks[id as usize / CHUNK_LEN][id as usize % CHUNK_LEN]
    }
}

impl<T> IndexMut<u32> for Arena<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.chunks[id as usize / CHUNK_LEN][id as usize % CHUNK_LEN]
    }
}
