//! A bfsiena broker to embed in an application.
