//! Events on disk, at our broker and at its peers.

pub mod folder;
pub mod jetstream;
pub mod rabbitmq;
pub mod tape;

use bfsiena_load::network::Error;

/// Each client here lives for one measurement, on the caller's thread.
pub fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// The records that must come back, in this order and no others.
struct Expected<I> {
    records: I,
    seen: usize,
}

impl<I: Iterator<Item: AsRef<[u8]>>> Expected<I> {
    fn new(records: I) -> Self {
        Self { records, seen: 0 }
    }

    fn take(&mut self, record: &[u8]) -> Result<(), Error> {
        self.seen += 1;
        match self.records.next() {
            Some(expected) if expected.as_ref() == record => Ok(()),
            _ => Err(Error::Delivery(format!("event {} is not the one expected", self.seen))),
        }
    }

    fn finish(self) -> Result<(), Error> {
        match self.records.count() {
            0 => Ok(()),
            rest => Err(Error::Delivery(format!("{} events came, and {rest} did not", self.seen))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_records_in_the_same_order_pass() {
        for (came, passes) in [("ab", true), ("a", false), ("ba", false), ("abb", false)] {
            let mut expected = Expected::new([b"a", b"b"].into_iter());
            let taken = came.bytes().try_for_each(|byte| expected.take(&[byte]));
            assert_eq!(taken.and_then(|()| expected.finish()).is_ok(), passes, "{came}");
        }
    }
}
