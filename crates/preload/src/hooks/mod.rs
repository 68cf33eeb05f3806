//! The functions that stand in for those of libc, libdrm and HIP, and the entry that ROCr offers to tools.
//!
//! Every process of the program has them, and so has wavetap itself. So each passes a call on untouched unless
//! it concerns the virtual GPU, and allocates nothing on the way, since the caller may be an allocator.
//!
//! `crates/wavetap/build.rs` lists the hooks, and gives each `wavetap_hook_NAME` its short name.

mod device;
#[cfg(target_arch = "x86_64")]
mod dlsym;
mod drm;
mod ending;
mod files;
mod hip;
mod hsa;
mod mapping;
mod old_glibc;
mod status;
mod waiting;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

/// The function that a hook replaces, looked up once.
struct RealFunction {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl RealFunction {
    const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("the name must end in a NUL") };
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// Before glibc 2.36, `dlsym` finds the oldest version of these, which behaves in another way.
    fn newest_version(&self) -> Option<*mut c_void> {
        let version = match self.name.to_bytes() {
            b"realpath" => c"GLIBC_2.3",
            b"glob" | b"glob64" => c"GLIBC_2.27",
            b"quick_exit" => c"GLIBC_2.24",
            _ => return None,
        };
        // SAFETY: both are C strings.
        Some(unsafe { libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), version.as_ptr()) }).filter(|it| !it.is_null())
    }

    fn address(&self) -> *mut c_void {
        let mut address = self.address.load(Ordering::Relaxed);
        if address.is_null() {
            // SAFETY: the name is a C string.
            address =
                self.newest_version().unwrap_or_else(|| unsafe { real_dlsym()(libc::RTLD_NEXT, self.name.as_ptr()) });
            if address.is_null() {
                address = old_glibc::stand_in(self.name);
            }
            self.address.store(address, Ordering::Relaxed);
        }
        if address.is_null() {
            let is_hips = self.name.to_bytes().starts_with(b"hip");
            address = if is_hips { hip::look_up(self.name) } else { drm::look_up(self.name) };
            self.address.store(if is_hips { address } else { std::ptr::null_mut() }, Ordering::Relaxed);
            if is_hips && address.is_null() {
                address = hip::no_device as *mut c_void;
            }
        }
        address
    }
}

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// libc's `dlsym`, which is hooked too. A sanitizer calls that before anything is initialised, so this takes no lock.
fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    if !cfg!(all(target_arch = "x86_64", target_env = "gnu")) {
        return libc::dlsym;
    } else if ADDRESS.load(Ordering::Relaxed).is_null() {
        // SAFETY: both names are C strings.
        ADDRESS.store(
            unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) },
            Ordering::Relaxed,
        );
    }
    // SAFETY: every glibc for x86-64 has the function in its first version, with this signature.
    unsafe { std::mem::transmute::<*mut c_void, Dlsym>(ADDRESS.load(Ordering::Relaxed)) }
}

/// Looks up libc's functions ahead of time. Call it before the driver starts.
///
/// A look-up waits for the dynamic loader's lock, which the driver's threads must never do: the program may use the
/// GPU from inside `dlopen`, or be stopped there.
fn look_up_libc() {
    let all = [files::real::ALL, status::real::ALL, device::real::ALL, mapping::real::ALL];
    all.into_iter().flatten().for_each(|next| _ = next.address());
}

/// Defines hooks. In a body, the hook's own name calls the function that it replaces.
///
/// Stable Rust cannot define variadic functions, so `open` and `ioctl` name their optional argument. The calling
/// conventions of 64-bit Linux pass it in the same register either way.
macro_rules! hooks {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        /// The functions that the hooks replace.
        #[allow(non_upper_case_globals)]
        pub(super) mod real {
            use $crate::hooks::RealFunction;

            $(pub(in $crate::hooks) static $name: RealFunction = RealFunction::new(concat!(stringify!($name), "\0"));)*
            #[allow(dead_code, reason = "only libc's are looked up ahead")]
            pub(in $crate::hooks) static ALL: &[&RealFunction] = &[$(&$name),*];
        }
        $(const _: () = {
            #[unsafe(export_name = concat!("wavetap_hook_", stringify!($name)))]
            unsafe extern "C" fn hook($($argument: $type),*) -> $result {
                #[allow(non_snake_case)]
                let $name = |$($argument: $type),*| {
                    // SAFETY: the real function has the hook's signature, and the hook's caller called it.
                    unsafe {
                        let next: Option<unsafe extern "C" fn($($type),*) -> $result> = std::mem::transmute(real::$name.address());
                        next.unwrap_or_else(|| libc::abort())($($argument),*)
                    }
                };
                $body
            }
        };)*
    };
}
use hooks;

/// Turns an error into -1 and `errno`, as C expects.
fn or_errno(result: Result<c_int, c_int>) -> c_int {
    result.unwrap_or_else(|errno| {
        // SAFETY: the location is this thread's `errno`.
        unsafe { *libc::__errno_location() = errno };
        -1
    })
}

fn errno(error: std::io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EIO)
}
