//! The caller's side of an ioctl: its argument, and the arrays that the argument points to.

use std::ptr;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::abi::Errno;

/// The memory of the thread that has made the current request. Whoever creates this vouches for the request's pointers,
/// so that the code which serves requests needs no `unsafe`.
pub(crate) struct Caller {
    argument: u64,
    size: usize,
}

impl Caller {
    /// # Safety
    /// `argument` points to `size` writable bytes, and the pointers in them are as the request defines.
    pub(crate) unsafe fn new(argument: *mut u8, size: usize) -> Self {
        Self { argument: argument as u64, size }
    }

    /// Hands the argument to `serve`, and copies it back even after an error. As in Linux, an argument that is
    /// shorter than the driver's struct is padded with zeros, and one that is longer is cut.
    pub(crate) fn with<T>(&self, serve: impl FnOnce(&mut T) -> Result<(), Errno>) -> Result<(), Errno>
    where
        T: FromBytes + IntoBytes + Immutable,
    {
        let size = self.size.min(size_of::<T>());
        let mut argument = T::new_zeroed();
        self.read_into(self.argument, &mut argument.as_mut_bytes()[..size])?;
        let result = serve(&mut argument);
        self.write(self.argument, &argument.as_bytes()[..size]).and(result)
    }

    /// Like [`Caller::with`], for a request that cannot fail.
    pub(crate) fn fill<T: FromBytes + IntoBytes + Immutable>(&self, serve: impl FnOnce(&mut T)) -> Result<(), Errno> {
        self.with(|argument| {
            serve(argument);
            Ok(())
        })
    }

    /// The address of the array that follows an argument of type `T`.
    pub(crate) fn array_after<T>(&self) -> u64 {
        self.argument + size_of::<T>() as u64
    }

    pub(crate) fn read<T: FromBytes + IntoBytes>(&self, address: u64, count: u32) -> Result<Vec<T>, Errno> {
        let mut values = T::new_vec_zeroed(count as usize).map_err(|_| Errno::NO_MEMORY)?;
        self.read_into(address, values.as_mut_bytes())?;
        Ok(values)
    }

    fn read_into(&self, address: u64, bytes: &mut [u8]) -> Result<(), Errno> {
        if Self::has_bytes(address, bytes.len())? {
            // SAFETY: the maker of `self` vouched for the request's pointers.
            unsafe { ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        }
        Ok(())
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        if Self::has_bytes(address, bytes.len())? {
            // SAFETY: the maker of `self` vouched for the request's pointers.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        }
        Ok(())
    }

    fn has_bytes(address: u64, size: usize) -> Result<bool, Errno> {
        if size > 0 && address == 0 { Err(Errno::BAD_ADDRESS) } else { Ok(size > 0) }
    }
}
