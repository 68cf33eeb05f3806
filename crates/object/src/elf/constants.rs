//! The constants of ELF and of its AMDGPU supplement. They are newtypes rather than enums, so that an unknown value can
//! still be stored and printed.

macro_rules! constants {
    ($(#[$doc:meta])* $name:ident($repr:ty), $prefix:literal { $($constant:ident = $value:expr),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub $repr);

        impl $name {
            $(
                #[doc = concat!("`", $prefix, stringify!($constant), "`")]
                pub const $constant: Self = Self($value);
            )*

            #[doc = concat!("The constant's name without `", $prefix, "`.")]
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$constant => Some(stringify!($constant)),)*
                    _ => None,
                }
            }
        }
    };
}

constants! {
    /// `e_type`
    FileKind(u16), "ET_" { NONE = 0, REL = 1, EXEC = 2, DYN = 3, CORE = 4 }
}

constants! {
    /// `sh_type`
    SectionKind(u32), "SHT_" {
        NULL = 0, PROGBITS = 1, SYMTAB = 2, STRTAB = 3, RELA = 4, HASH = 5, DYNAMIC = 6, NOTE = 7, NOBITS = 8, REL = 9,
        SHLIB = 10, DYNSYM = 11, INIT_ARRAY = 14, FINI_ARRAY = 15, PREINIT_ARRAY = 16, GROUP = 17, SYMTAB_SHNDX = 18,
        RELR = 19, GNU_HASH = 0x6fff_fff6, VERDEF = 0x6fff_fffd, VERNEED = 0x6fff_fffe, VERSYM = 0x6fff_ffff,
    }
}

constants! {
    /// `p_type`
    SegmentKind(u32), "PT_" {
        NULL = 0, LOAD = 1, DYNAMIC = 2, INTERP = 3, NOTE = 4, SHLIB = 5, PHDR = 6, TLS = 7,
        GNU_EH_FRAME = 0x6474_e550, GNU_STACK = 0x6474_e551, GNU_RELRO = 0x6474_e552, GNU_PROPERTY = 0x6474_e553,
    }
}

constants! {
    /// The low half of `st_info`.
    SymbolKind(u8), "STT_" {
        NOTYPE = 0, OBJECT = 1, FUNC = 2, SECTION = 3, FILE = 4, COMMON = 5, TLS = 6, AMDGPU_HSA_KERNEL = 10,
    }
}

constants! {
    /// The high half of `st_info`.
    Binding(u8), "STB_" { LOCAL = 0, GLOBAL = 1, WEAK = 2 }
}

constants! {
    /// The low two bits of `st_other`.
    Visibility(u8), "STV_" { DEFAULT = 0, INTERNAL = 1, HIDDEN = 2, PROTECTED = 3 }
}

constants! {
    /// The type of a relocation in a GPU object.
    RelocationKind(u32), "R_AMDGPU_" {
        NONE = 0, ABS32_LO = 1, ABS32_HI = 2, ABS64 = 3, REL32 = 4, REL64 = 5, ABS32 = 6, GOTPCREL = 7,
        GOTPCREL32_LO = 8, GOTPCREL32_HI = 9, REL32_LO = 10, REL32_HI = 11, RELATIVE64 = 13, REL16 = 14,
    }
}

constants! {
    /// The type of a note whose owner is `AMD` or `AMDGPU`.
    NoteKind(u32), "NT_" {
        AMD_HSA_CODE_OBJECT_VERSION = 1, AMD_HSA_HSAIL = 2, AMD_HSA_ISA_VERSION = 3, AMD_HSA_PRODUCER = 4,
        AMD_HSA_PRODUCER_OPTIONS = 5, AMD_HSA_EXTENSION = 6, AMD_HSA_METADATA = 10, AMD_HSA_ISA_NAME = 11,
        AMD_PAL_METADATA = 12, AMDGPU_METADATA = 32, AMDGPU_KFD_CORE_STATE = 33,
    }
}
