//! Storage that grows without a pause.

use std::mem;
use std::ops::{Index, IndexMut};

/// Stands where there is no number.
pub(super) const NONE: u32 = u32::MAX;

/// Values under dense, reused numbers. A vacant place holds the default value.
#[derive(Default)]
pub(super) struct Arena<T> {
    places: Chunked<T>,
    vacant: Chunked<u32>,
}

impl<T: Default> Arena<T> {
    pub fn insert(&mut self, value: T) -> u32 {
        let Some(id) = self.vacant.pop() else { return self.places.push(value) };
        self[id] = value;
        id
    }

    pub fn remove(&mut self, id: u32) -> T {
        self.vacant.push(id);
        mem::take(&mut self[id])
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        self.places.get(id)
    }

    pub fn len(&self) -> usize {
        (self.places.len - self.vacant.len) as usize
    }

    /// Above every number in use.
    pub fn end(&self) -> usize {
        self.places.len as usize
    }

    /// Every place, vacant or not.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.places.chunks.iter().flatten()
    }

    /// The sizes of its own blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        self.places.blocks().chain(self.vacant.blocks())
    }
}

impl<T> Index<u32> for Arena<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.places[id]
    }
}

impl<T> IndexMut<u32> for Arena<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.places[id]
    }
}

/// A vector in chunks. A plain one would now and then copy all that it holds, which takes
/// milliseconds at a million filters, and would then have as much room to spare.
#[derive(Default)]
pub(super) struct Chunked<T> {
    chunks: Vec<Vec<T>>,
    len: u32,
}

const CHUNK_LEN: usize = 1024;

impl<T> Chunked<T> {
    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub fn get(&self, at: u32) -> Option<&T> {
        self.chunks.get(at as usize / CHUNK_LEN)?.get(at as usize % CHUNK_LEN)
    }

    /// Returns the value's place.
    pub fn push(&mut self, value: T) -> u32 {
        match self.chunks.get_mut(self.len as usize / CHUNK_LEN) {
            Some(chunk) => chunk.push(value),
            None => self.chunks.push(vec![value]),
        }
        self.len += 1;
        self.len - 1
    }

    fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        self.chunks[self.len as usize / CHUNK_LEN].pop()
    }

    /// The sizes of its own blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        self.chunks.iter().map(block).chain([block(&self.chunks)])
    }
}

impl<T> Index<u32> for Chunked<T> {
    type Output = T;

    #[inline]
    fn index(&self, at: u32) -> &T {
        &self.chunks[at as usize / CHUNK_LEN][at as usize % CHUNK_LEN]
    }
}

impl<T> IndexMut<u32> for Chunked<T> {
    #[inline]
    fn index_mut(&mut self, at: u32) -> &mut T {
        &mut self.chunks[at as usize / CHUNK_LEN][at as usize % CHUNK_LEN]
    }
}

/// The size of a vector's block.
pub(super) fn block<T>(vector: &Vec<T>) -> usize {
    vector.capacity() * size_of::<T>()
}
