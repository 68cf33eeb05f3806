//! The limits on a package. All packages inside it share them, so that nesting does not multiply them.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::container::Region;
use crate::limits::{MAX_COMPRESSION_RATIO, MAX_PACKAGE_MEMBERS, MAX_PACKAGE_SIZE, SMALL_PACKAGE_SIZE};
use crate::{Error, Result};

pub(in crate::container) struct Allowance {
    size_limit: u64,
    size: AtomicU64,
    members: AtomicU64,
}

impl Allowance {
    pub fn new(outermost: &Region) -> Self {
        let size_limit =
            outermost.size().saturating_mul(MAX_COMPRESSION_RATIO).clamp(SMALL_PACKAGE_SIZE, MAX_PACKAGE_SIZE);
        Self { size_limit, size: AtomicU64::new(0), members: AtomicU64::new(0) }
    }

    /// Counts one more member, which expands to `size` bytes.
    pub fn take_member(&self, size: u64) -> Result<()> {
        self.members.fetch_add(1, Ordering::Relaxed);
        self.size.fetch_add(size.min(self.size_limit + 1), Ordering::Relaxed);
        self.check()
    }

    /// Fails once a limit has been passed.
    pub fn check(&self) -> Result<()> {
        if self.members.load(Ordering::Relaxed) > MAX_PACKAGE_MEMBERS {
            Err(Error::Limit(format!("the package has more than the limit of {MAX_PACKAGE_MEMBERS} members")))
        } else if self.size.load(Ordering::Relaxed) > self.size_limit {
            Err(Error::Limit(format!("the package expands beyond the limit of {} bytes", self.size_limit)))
        } else {
            Ok(())
        }
    }
}
