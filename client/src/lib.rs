//! Publish and subscribe on a bfsiena network.
