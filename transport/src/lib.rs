//! The connections that bfsiena runs over (internal).
