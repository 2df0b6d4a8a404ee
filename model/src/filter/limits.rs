//! What bounds the cost of parsing and evaluating a filter from an untrusted client.

/// The longest filter text.
pub const MAX_FILTER_BYTES: usize = 1 << 20;

/// The deepest nesting of a filter. Each operator of a chain such as `a + b + c` is one level;
/// chains of `AND` or `OR`, and lists, are one level however long they are.
pub const MAX_FILTER_DEPTH: usize = 128;

/// The deepest nesting of `ANY` and `EVERY`.
pub const MAX_QUANTIFIER_DEPTH: usize = 4;

/// The work that one `ANY` or `EVERY` may do on one event, those nested in it included; past it,
/// its result is unknown. A step is about one operator, one value passed or 8 bytes of text read.
pub const MAX_QUANTIFIER_STEPS: usize = 20_000_000;

/// The total length of the `REGEXP` patterns in one filter.
pub const MAX_REGEXP_BYTES: usize = 16 << 10;

/// The total size of the `REGEXP` patterns in one filter once they are compiled, as it is reckoned
/// beforehand.
pub const MAX_REGEXP_COMPILED_BYTES: usize = 4 << 20;

/// The memory of all compiled `REGEXP` patterns in one process. Beyond it those that have not been
/// used lately are dropped, and compiled again when they are needed.
pub const REGEXP_BUDGET_BYTES: usize = 128 << 20;

/// The longest list of words for `has_words` or `has_phrase`.
pub const MAX_WORDS_BYTES: usize = 4 << 10;

/// The most vertices of the polygon of one `in_polygon`, in all its rings.
pub const MAX_POLYGON_VERTICES: usize = 100_000;

/// The longest part of a `LIKE` pattern that lies between two `%` and contains a `_`.
pub const MAX_LIKE_PART_CHARS: usize = 128;
