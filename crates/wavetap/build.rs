//! Links the executable so that it is also the library that `wavetap run` preloads.
//!
//! `cargo install` delivers nothing but executables, so the library cannot be a file of its own. But a shared library
//! can be run as a program if it names the dynamic loader and starts at the C runtime's entry point.
//!
//! rustc still compiles `main.rs` as a program's code, which reaches thread-local storage in a way that does not work
//! in a library. So that file stays minimal, and link-time optimisation stays off, since it would compile all other
//! code in the same way.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// The symbols that `wavetap-preload` defines as `wavetap_hook_NAME`. Nothing else is exported.
const HOOKS: &str = "
    open open64 __open_2 __open64_2 openat openat64 __openat_2 __openat64_2 fopen fopen64 access eaccess euidaccess
    faccessat chdir opendir scandir scandir64 glob glob64 readlink readlinkat __readlink_chk realpath __realpath_chk
    canonicalize_file_name getxattr lgetxattr listxattr llistxattr
    stat stat64 lstat lstat64 fstatat fstatat64 statx fstat fstat64
    __xstat __xstat64 __lxstat __lxstat64 __fxstatat __fxstatat64 __fxstat __fxstat64
    statfs statfs64 statvfs statvfs64 ioctl mmap mmap64 munmap lseek lseek64 _exit _Exit quick_exit
    drmOpenRender amdgpu_device_initialize amdgpu_device_initialize2 amdgpu_device_deinitialize
    amdgpu_device_get_fd amdgpu_get_marketing_name amdgpu_query_gpu_info amdgpu_bo_import amdgpu_bo_free
    amdgpu_bo_export amdgpu_bo_va_op amdgpu_bo_cpu_map amdgpu_bo_cpu_unmap amdgpu_bo_query_info amdgpu_bo_set_metadata
    amdgpu_query_info amdgpu_query_hw_ip_count amdgpu_query_hw_ip_info amdgpu_query_firmware_version
    amdgpu_query_heap_info amdgpu_query_sensor_info amdgpu_query_sw_info amdgpu_query_buffer_size_alignment
    amdgpu_read_mm_registers amdgpu_va_range_alloc amdgpu_va_range_query amdgpu_bo_alloc amdgpu_create_bo_from_user_mem
    amdgpu_cs_ctx_create amdgpu_cs_ctx_create2
    HSA_AMD_TOOL_PRIORITY OnLoad OnUnload
    hipMalloc hipExtMallocWithFlags hipMallocPitch hipMemAllocPitch hipMalloc3D hipMallocManaged hipHostMalloc
    hipHostAlloc hipMallocHost hipMemAllocHost hipHostRegister hipMallocAsync hipMallocFromPoolAsync hipFree
    hipHostFree hipFreeHost hipFreeAsync hipMemPoolGetAttribute hipMemPoolTrimTo hipMemPoolDestroy hipDeviceReset
    hipMemGetAddressRange hipMemPtrGetInfo hipMemPrefetchAsync hipMemAdvise
    hipMemAddressReserve hipMemAddressFree hipMemCreate hipMemRelease hipMemMap hipMemRetainAllocationHandle
    hipMemExportToShareableHandle hipMemPoolExportPointer hipIpcGetMemHandle hipIpcOpenMemHandle hipIpcCloseMemHandle
    hipStreamDestroy hipStreamBeginCaptureToGraph hipMemcpyWithStream hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD
    hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync hipMemcpyPeer hipMemcpyPeerAsync hipMemsetD8
    hipMemsetD8Async hipMemsetD16 hipMemsetD16Async hipMemsetD32 hipMemsetD32Async";

/// Further hooks, each of which has a twin with `_spt` after its name.
const HOOKS_WITH_TWINS: &str = "
    hipStreamBeginCapture hipStreamEndCapture hipMemcpy hipMemcpyAsync hipMemcpy2D hipMemcpy2DAsync hipMemcpy3D
    hipMemcpy3DAsync hipMemcpyToSymbol hipMemcpyToSymbolAsync hipMemcpyFromSymbol hipMemcpyFromSymbolAsync
    hipMemset hipMemsetAsync hipMemset2D hipMemset2DAsync hipMemset3D hipMemset3DAsync";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(preloadable)");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if variable("HOST") != variable("TARGET") || !variable("TARGET").ends_with("linux-gnu") || is_static {
        return;
    }
    let (Some(interpreter), Some(start)) = (interpreter(), start_file()) else { return };

    let out = PathBuf::from(variable("OUT_DIR"));
    let exports = out.join("exports");
    let twins = HOOKS_WITH_TWINS.split_whitespace().flat_map(|name| [name.to_owned(), format!("{name}_spt")]);
    let mut hooks: Vec<String> = HOOKS.split_whitespace().map(String::from).chain(twins).collect();
    // This one is written in assembly.
    hooks.extend((variable("CARGO_CFG_TARGET_ARCH") == "x86_64").then(|| "dlsym".into()));
    let names: String = hooks.iter().map(|name| format!("{name}; ")).collect();
    fs::write(&exports, format!("{{ global: {names} local: *; }};")).expect("OUT_DIR is writable");
    fs::write(out.join("interpreter"), interpreter).expect("OUT_DIR is writable");

    let link = |argument: &str| println!("cargo::rustc-link-arg-bins={argument}");
    // Before glibc 2.34, the entry point needs functions from the static part of libc, which must come after it.
    ["-shared", &start, "-lc", "-Wl,-e,_start,-Bsymbolic,-z,defs,-z,nodelete", "-Xlinker"].into_iter().for_each(link);
    link(&format!("--version-script={}", exports.display()));
    // With this function of glibc's, a new thread would wait for the dynamic loader's lock. That is held by a program
    // that uses the GPU inside `dlopen`, or that a debugger stops there. Without it, Rust runs thread destructors itself.
    link("-Wl,--wrap=__cxa_thread_atexit_impl");
    for name in hooks {
        link(&format!("-Wl,-u,wavetap_hook_{name},--defsym={name}=wavetap_hook_{name}"));
    }
    println!("cargo::rustc-cfg=preloadable");
}

/// The dynamic loader's path, with its NUL, as this very program names it.
fn interpreter() -> Option<Vec<u8>> {
    const PT_INTERP: u32 = 3;
    let elf = fs::read(env::current_exe().ok()?).ok().filter(|elf| elf.starts_with(b"\x7fELF\x02\x01"))?;
    let word = |at: usize| Some(usize::from_le_bytes(*elf.get(at..)?.first_chunk()?));
    let (table, count) = (word(32)?, word(56)? as u16);
    let header =
        (table..).step_by(56).take(count.into()).find(|&at| word(at).is_some_and(|it| it as u32 == PT_INTERP))?;
    Some(elf.get(word(header + 8)?..)?.get(..word(header + 32)?)?.to_vec())
}

/// The C runtime's entry point, which the compiler leaves out of a shared library.
fn start_file() -> Option<String> {
    let compiler = env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into());
    let output = Command::new(compiler).arg("-print-file-name=Scrt1.o").output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim_end().to_owned()).filter(|path| path.contains('/'))
}
