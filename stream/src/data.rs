//! What a pipeline asks of the values that it keeps.

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that an operator may keep. Its memory is estimated from what it serializes.
pub trait State: Clone + Send + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> State for T {}

/// A value by which events are grouped. Results that are due together come in its order.
pub trait Key: State + Hash + Ord {}

impl<T: State + Hash + Ord> Key for T {}
