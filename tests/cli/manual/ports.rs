//! Free ports in place of those that the manual names.

use std::collections::HashMap;

use crate::ports::ReservedPort;

/// What stands before a port: in an address, and in the options of Mosquitto's clients.
const PREFIXES: [&str; 2] = ["127.0.0.1:", " -p "];

#[derive(Default)]
pub struct Ports(HashMap<u16, ReservedPort>);

impl Ports {
    pub fn replace_in(&mut self, text: &str) -> String {
        PREFIXES.iter().fold(text.into(), |text, prefix| self.replace_after(prefix, &text))
    }

    fn replace_after(&mut self, prefix: &str, text: &str) -> String {
        let mut parts = text.split(prefix);
        let mut replaced = parts.next().unwrap().to_owned();
        for part in parts {
            let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
            replaced += &match part[..part.len() - rest.len()].parse() {
                Ok(named) => format!("{prefix}{}{rest}", self.free_for(named)),
                Err(_) => format!("{prefix}{part}"),
            };
        }
        replaced
    }

    fn free_for(&mut self, named: u16) -> u16 {
        self.0.entry(named).or_insert_with(ReservedPort::new).number()
    }
}
