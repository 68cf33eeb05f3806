//! Which kernels run the constructors of an object's device variables.
//!
//! `.init_array` lists the constructors, and the compiler adds one kernel that calls them all. In HIP code an entry can
//! be a kernel itself. When that is called it ends the wave, so the entries after it need launches of their own.

use wavetap_object::{CodeObject, Kernel, KernelKind};

use crate::error::Error;

/// The kernel that calls the entries of `.init_array`.
const CALLER: &str = "amdgcn.device.init";

/// The kernels to launch, in order, so that each constructor runs once.
pub(crate) fn kernels<'a>(object: &CodeObject<'a>) -> Result<Vec<Kernel<'a>>, Error> {
    let all = object.kernels_where(|kernel| kernel.metadata.kind == KernelKind::Constructors)?;
    let caller = all.iter().find(|kernel| kernel.name == CALLER);
    let (Some(caller), Some(array)) = (caller, object.elf().section_by_name(".init_array")) else { return Ok(all) };

    let mut entries = object.dynamic_relocations()?;
    entries.retain(|entry| entry.offset.wrapping_sub(array.address) < array.size);
    entries.sort_by_key(|entry| entry.offset);
    let entries: Vec<_> = entries.iter().map(|it| all.iter().find(|kernel| kernel.entry == it.addend as u64)).collect();
    let launches = match entries.iter().position(Option::is_some) {
        None => vec![Some(caller)],
        Some(0) => entries,
        Some(first_kernel) => [&[Some(caller)], &entries[first_kernel + 1..]].concat(),
    };
    let launches: Option<_> = launches.into_iter().map(|kernel| kernel.cloned()).collect();
    launches.ok_or_else(|| Error::Unsupported("a constructor function that follows a constructor kernel".into()))
}
