//! Numbers that compare exactly across integers and floats.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

/// An integer in the `i64` or `u64` range, or a finite float.
///
/// Equality, order and hash go by value: 12 equals 12.0, and 2^53 + 1 differs from 2^53.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Number {
    /// An integer that fits `i64`.
    Int(i64),
    /// An integer above `i64::MAX`.
    UInt(u64),
    /// A finite float.
    Float(f64),
}

impl Number {
    /// The nearest float.
    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(n) => n as f64,
            Self::UInt(n) => n as f64,
            Self::Float(n) => n,
        }
    }

    /// The exact value, if it is whole and in the `i64` or `u64` range.
    #[inline]
    pub fn as_integer(self) -> Option<i128> {
        const END: f64 = 18_446_744_073_709_551_616.0;
        match self {
            Self::Int(n) => Some(n.into()),
            Self::UInt(n) => Some(n.into()),
            Self::Float(n) if n as i64 as f64 == n && n < END / 2.0 => Some((n as i64).into()),
            // Floats of this size have no fraction.
            Self::Float(n) => (END / 2.0..END).contains(&n).then(|| (n as u64).into()),
        }
    }
}

impl From<i64> for Number {
    fn from(n: i64) -> Self {
        Self::Int(n)
    }
}

impl From<u64> for Number {
    fn from(n: u64) -> Self {
        i64::try_from(n).map_or(Self::UInt(n), Self::Int)
    }
}

impl Ord for Number {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // Rounding to a float keeps order, so only a tie needs the exact values.
        match self.as_f64().partial_cmp(&other.as_f64()) {
            Some(Ordering::Equal) | None => {
                let exact = |n: &Self| n.as_integer().unwrap_or(i128::MAX);
                exact(self).cmp(&exact(other))
            }
            Some(order) => order,
        }
    }
}

impl PartialOrd for Number {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

impl Hash for Number {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.as_integer().map_or(self.as_f64().to_bits(), |n| n as u64));
    }
}

#[cfg(test)]
mod tests {
    use super::Number::*;

    #[test]
    fn orders_exactly() {
        let ascending = [
            Float(-1e30),
            Int(i64::MIN),
            Int(i64::MIN + 1),
            Float(-0.5),
            Int(0),
            Float(9_007_199_254_740_992.0),
            Int(9_007_199_254_740_993),
            Int(i64::MAX),
            Float(9_223_372_036_854_775_808.0),
            UInt((1 << 63) + 1),
            UInt(u64::MAX),
            Float(18_446_744_073_709_551_616.0),
        ];
        for (i, a) in ascending.iter().enumerate() {
            for (j, b) in ascending.iter().enumerate() {
                assert_eq!(a.cmp(b), i.cmp(&j), "{a:?} against {b:?}");
            }
        }
        assert_eq!(Int(12), Float(12.0));
        assert_eq!(Int(0), Float(-0.0));
        assert_eq!(UInt(1 << 63), Float(9_223_372_036_854_775_808.0));
    }
}
