//! The messages of bfsiena and their encoding (internal).
