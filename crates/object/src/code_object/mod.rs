//! A code object: one GPU ELF file, with its target, kernels and functions.

mod fingerprint;
mod functions;
mod kernel_cache;
mod kernels;
pub(crate) mod provenance;
mod target_info;

pub use functions::Function;
use kernel_cache::KernelCache;
pub use provenance::Provenance;
pub use target_info::OsAbi;
pub(crate) use target_info::TargetInfo;
use wavetap_isa::{Chip, Target};

use crate::elf::{Elf, Note, NoteKind, Relocation, Section, SectionKind, Segment, Symbol};
use crate::{DebugInfo, Error, Kernel, Result, Value, debug_info};

/// Triton records only the names of files and functions. The limit saves reading the strings of a large C++ program.
const MAX_TRITON_STRINGS: usize = 4096;

/// An AMDGPU ELF file of any version and OS ABI. It borrows its bytes, and reads each table only when asked for it.
///
/// Addresses are those of the file, before any load bias. In a relocatable file each section counts from its own
/// address, which is usually 0.
#[derive(Clone, Debug)]
pub struct CodeObject<'a> {
    elf: Elf<'a>,
    target_info: TargetInfo,
    kernels: KernelCache,
}

impl<'a> CodeObject<'a> {
    /// Reads the headers and finds the target.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let elf = Elf::parse(bytes)?;
        let target_info = TargetInfo::of(&elf)?;
        Ok(Self { elf, target_info, kernels: KernelCache::default() })
    }

    /// The underlying ELF tables.
    pub fn elf(&self) -> &Elf<'a> {
        &self.elf
    }

    /// The bytes that were parsed.
    pub fn bytes(&self) -> &'a [u8] {
        self.elf.bytes()
    }

    /// The target that the code was compiled for. Before code object version 4, a file cannot tell a feature that is on
    /// from one that may have any setting, so its features show as "any" here.
    pub fn target(&self) -> Target {
        self.target_info.target
    }

    /// The target that a GPU must match for the runtime to load this object. It differs from [`Self::target`] only
    /// before version 4, where the runtime takes each feature to be either on or off.
    pub fn required_target(&self) -> Target {
        self.target_info.required
    }

    /// The chip of [`Self::target`].
    pub fn chip(&self) -> Chip {
        self.target_info.target.chip()
    }

    /// The runtime that the object is meant for.
    pub fn os_abi(&self) -> OsAbi {
        OsAbi::of(self.elf.header())
    }

    /// The code object version, from 1 on. Only HSA objects have one.
    pub fn version(&self) -> Option<u32> {
        self.target_info.version
    }

    /// The major version of the clang that generated the code. Bitcode that was linked in, such as ROCm's device
    /// libraries, leaves the name of an older clang in `.comment` too.
    pub fn clang_version(&self) -> Option<u32> {
        let comment = String::from_utf8_lossy(self.elf.section_by_name(".comment")?.data);
        comment.split("clang version ").skip(1).filter_map(|rest| rest.split('.').next()?.parse().ok()).max()
    }

    /// Whether Triton generated the code. It names itself only in the debug information, so where that is missing, any
    /// compiler other than clang counts.
    pub fn is_from_triton(&self) -> bool {
        match self.elf.section_by_name(".debug_str") {
            Some(strings) => strings.data.split(|&byte| byte == 0).take(MAX_TRITON_STRINGS).any(|it| it == b"triton"),
            None => self.clang_version().is_none() && self.is_from_compiler(),
        }
    }

    /// Whether LLVM generated the code. Compilers other than clang leave no name, but do leave LLVM's own symbols.
    pub fn is_from_compiler(&self) -> bool {
        self.clang_version().is_some()
            || self.symbols().is_ok_and(|all| all.iter().any(|it| it.name == "amdgpu.max_num_vgpr"))
    }

    /// All sections, with the null section first.
    pub fn sections(&self) -> &[Section<'a>] {
        self.elf.sections()
    }

    /// All program headers.
    pub fn segments(&self) -> &[Segment<'a>] {
        self.elf.segments()
    }

    /// All notes.
    pub fn notes(&self) -> Result<Vec<Note<'a>>> {
        self.elf.notes()
    }

    /// The entries of `.symtab`, or of `.dynsym` in a stripped file.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>> {
        match self.elf.section_by_kind(SectionKind::SYMTAB) {
            Some(table) => self.elf.symbols_in(table),
            None => self.dynamic_symbols(),
        }
    }

    /// The entries of `.dynsym`, with the null symbol first.
    pub fn dynamic_symbols(&self) -> Result<Vec<Symbol<'a>>> {
        self.elf.section_by_kind(SectionKind::DYNSYM).map_or(Ok(Vec::new()), |table| self.elf.symbols_in(table))
    }

    /// The relocations that a loader applies. Their symbols are indices into [`Self::dynamic_symbols`].
    pub fn dynamic_relocations(&self) -> Result<Vec<Relocation>> {
        let mut relocations = Vec::new();
        for section in self.elf.relocation_sections().filter(|section| section.is_allocated()) {
            relocations.extend(self.elf.relocations_in(section)?);
        }
        Ok(relocations)
    }

    /// The bytes from `address` to the end of the loaded section that holds it.
    pub fn bytes_at(&self, address: u64) -> Option<&'a [u8]> {
        self.sections().iter().filter(|section| section.is_allocated()).find_map(|section| {
            let rest = section.data.get(usize::try_from(address.checked_sub(section.address)?).ok()?..)?;
            (!rest.is_empty()).then_some(rest)
        })
    }

    /// All kernels, in the order of the metadata. Those that have a descriptor but no metadata come last.
    pub fn kernels(&self) -> Result<Vec<Kernel<'a>>> {
        self.cached_kernels().map(<[_]>::to_vec)
    }

    /// How many kernels it has. This is quicker than [`Self::kernels`], since it reads no metadata.
    pub fn kernel_count(&self) -> Result<usize> {
        kernels::count(self)
    }

    /// The kernels that `is_wanted` accepts. This is quicker than filtering [`Self::kernels`], which copies them all.
    pub fn kernels_where(&self, is_wanted: impl Fn(&Kernel<'a>) -> bool) -> Result<Vec<Kernel<'a>>> {
        Ok(self.cached_kernels()?.iter().filter(|kernel| is_wanted(kernel)).cloned().collect())
    }

    /// The kernel with exactly this mangled name.
    pub fn kernel(&self, name: &str) -> Result<Kernel<'a>> {
        let kernel = self.cached_kernels()?.iter().find(|kernel| kernel.name == name).cloned();
        kernel.ok_or_else(|| Error::Invalid(format!("no kernel is named {name}")))
    }

    /// All kernels and device functions, by section and address. Of several names for one address, one is kept.
    pub fn functions(&self) -> Result<Vec<Function<'a>>> {
        functions::find_all(self)
    }

    /// The metadata of all notes as one tree, with their lists joined. Versions 1 and 2 have their own keys.
    pub fn metadata(&self) -> Result<Option<Value>> {
        let mut merged: Option<Value> = None;
        for note in self.notes()? {
            let tree = if note.is(NoteKind::AMDGPU_METADATA) {
                note.msgpack()?
            } else if note.is(NoteKind::AMD_HSA_METADATA) {
                Value::from_yaml(&note.text(), note.offset)?
            } else {
                continue;
            };
            match &mut merged {
                Some(merged) => merged.merge(tree),
                None => merged = Some(tree),
            }
        }
        Ok(merged)
    }

    /// The DWARF source lines and inlined frames. If the object has none, this succeeds and every look-up finds
    /// nothing.
    pub fn debug_info(&self) -> Result<DebugInfo> {
        DebugInfo::load(&self.elf)
    }

    /// The bytes of a section such as `.debug_info`, decompressed and with its relocations applied. A missing section
    /// gives no bytes.
    pub fn debug_section(&self, name: &str) -> Result<Vec<u8>> {
        self.elf
            .section_by_name(name)
            .map_or(Ok(Vec::new()), |section| debug_info::section_contents(&self.elf, section))
    }

    /// The original instruction that the one at `address` was copied from or inserted at, if wavetap has rewritten this
    /// object and the address is in the new code.
    pub fn provenance(&self, address: u64) -> Result<Option<Provenance>> {
        provenance::find(self, address)
    }
}
