//! Where the parts of a program lie. An index that verifies many cold filters asks for that memory
//! ahead of time, so that their cache misses overlap.

use std::ops::Range;

/// Some addresses. They are never read through.
pub type Memory = Range<*const u8>;

#[inline]
pub(super) fn memory<T>(items: &[T]) -> Memory {
    let Range { start, end } = items.as_ptr_range();
    start.cast()..end.cast()
}
