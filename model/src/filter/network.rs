//! IP addresses and networks, for `in_cidr`.

use std::net::IpAddr;
use std::ops::RangeInclusive;

/// An IP address. IPv4 lives at its place within IPv6, so that an address matches also as a
/// dual-stack socket reports it.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    /// As IPv6.
    pub bits: u128,
    /// An address of one version is in no network of the other.
    pub is_ipv4: bool,
}

/// A block of addresses.
#[derive(Clone, Debug)]
pub struct Network {
    /// From the first to the last.
    pub bits: RangeInclusive<u128>,
    /// The version of its addresses.
    pub is_ipv4: bool,
}

impl Address {
    /// Reads `10.0.0.1` or `2001:db8::1`.
    pub fn parse(text: &str) -> Option<Self> {
        let address = match text.parse().ok()? {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        Some(Self { bits: address.to_bits(), is_ipv4: address.to_ipv4_mapped().is_some() })
    }
}

impl Network {
    /// Reads `10.0.0.0/8`, `2001:db8::/32`, or one address.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let width: u32 = if address.contains(':') { 128 } else { 32 };
        let host_bits = prefix.map_or(Some(0), |prefix| width.checked_sub(prefix.parse().ok()?))?;
        let host_mask = !u128::MAX.unbounded_shl(host_bits);
        let Address { bits, is_ipv4 } = Address::parse(address)?;
        Some(Self { bits: bits & !host_mask..=bits | host_mask, is_ipv4 })
    }

    /// Whether `text` is one of its addresses.
    pub fn contains(&self, text: &str) -> bool {
        Address::parse(text)
            .is_some_and(|it| it.is_ipv4 == self.is_ipv4 && self.bits.contains(&it.bits))
    }
}
