//! Reads files that may be damaged.

use std::io;
use std::ops::Range;

use bfsiena_disk::Disk;

/// Reads what a file still has of a range. A file that is gone or that the device cannot read has
/// nothing; other errors, such as a lack of file descriptors, may pass.
pub fn read_remains(disk: &dyn Disk, name: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
    const EIO: i32 = 5;
    match disk.read(name, range) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) if error.raw_os_error() == Some(EIO) => Ok(Vec::new()),
        read => read,
    }
}
