//! The filter index and routing structures of bfsiena.
