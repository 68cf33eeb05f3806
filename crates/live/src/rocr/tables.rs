//! The one description of the API tables in `hsa_api_trace.h`.
//!
//! A table is a version followed by function pointers. ROCr calls through it, so a tool hooks a function by replacing
//! its entry. Within a major version a table only grows at its end, so an entry keeps its index.

use std::ffi::{c_char, c_int, c_void};
use std::mem::offset_of;
use std::ops::RangeInclusive;

use super::assumptions::{Assumption, same_fields};
use super::queue_descriptor::QueueDescriptor;
use super::types::{Agent, Executable, LoadedObject, OnItem, OnPackets, Pool, Reader, Region, Signal, Status};

/// The major versions of the core table and of AMD's that have the entries below.
const KNOWN_VERSIONS: RangeInclusive<u32> = 1..=2;

/// The most entries that each table is known to have. Before raising a number, check that none of the new entries
/// creates a queue, or hook it.
const KNOWN_LENGTHS: [(&str, usize); 3] = [("HsaApiTable", 6), ("CoreApiTable", 125), ("AmdExtTable", 93)];

/// `ApiTableVersion`, with which every table starts.
#[repr(C)]
struct Version {
    major: u32,
    /// The header calls this the minor version. ROCr sets it to the size of the table in bytes.
    size: u32,
    step: u32,
    reserved: u32,
}

/// The start of `HsaApiTable`, which ROCr passes to `OnLoad`.
#[repr(C)]
pub struct Tables {
    version: Version,
    core: *mut Version,
    amd: *mut Version,
}

/// Why the functions that wavetap needs cannot be taken from a runtime's tables.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    /// The table's entries may have moved.
    #[error("this ROCm runtime is too new for wavetap: its {table} has version {version}")]
    UnknownVersion {
        /// The table's name in the header.
        table: &'static str,
        /// Its major version.
        version: u32,
    },
    /// The table ends before the entry, or the entry is null.
    #[error("this ROCm runtime is too old for wavetap: its {table} lacks {entry}")]
    Missing {
        /// The table's name in the header.
        table: &'static str,
        /// The entry's name in the header.
        entry: &'static str,
    },
}

/// A table has entries that wavetap does not know. Those that it knows still work.
#[derive(Debug, thiserror::Error)]
#[error("its {table} has {entries} entries, of which wavetap knows {known}")]
pub(crate) struct UnknownEntries {
    table: &'static str,
    entries: usize,
    known: usize,
}

impl UnknownEntries {
    /// Looks for a table that is longer than any known release has it.
    ///
    /// # Safety
    ///
    /// `tables` must be what ROCr has passed to `OnLoad`, and both [`CoreApi`] and [`AmdApi`] must be readable from it.
    pub unsafe fn find(tables: *const Tables) -> Option<Self> {
        // SAFETY: since both tables are readable, their pointers are there, and each leads to a version.
        let sizes = unsafe { [(*tables).version.size, (*(*tables).core).size, (*(*tables).amd).size] };
        KNOWN_LENGTHS.into_iter().zip(sizes).find_map(|((table, known), size)| {
            let entries = (size as usize).saturating_sub(size_of::<Version>()) / size_of::<usize>();
            (entries > known).then_some(Self { table, entries, known })
        })
    }
}

/// A table of a known version.
struct Table {
    name: &'static str,
    start: *mut Version,
    size: usize,
}

impl Table {
    /// The table that the pointer at `offset` in `tables` leads to.
    ///
    /// # Safety
    ///
    /// `tables`, and the tables that it points to, must have as many bytes as their versions say.
    unsafe fn find(tables: *const Tables, offset: usize, name: &'static str) -> Result<Self, TableError> {
        let missing = TableError::Missing { table: "HsaApiTable", entry: name };
        // SAFETY: every table starts with its version, and the pointer is read only if it lies within the stated size.
        unsafe {
            if ((*tables).version.size as usize) < offset + size_of::<usize>() {
                return Err(missing);
            }
            let start = tables.byte_add(offset).cast::<*mut Version>().read();
            let &Version { major, size, .. } = start.as_ref().ok_or(missing)?;
            if !KNOWN_VERSIONS.contains(&major) {
                return Err(TableError::UnknownVersion { table: name, version: major });
            }
            Ok(Self { name, start, size: size as usize })
        }
    }

    /// The address of an entry, if the table is long enough to have it.
    fn entry<F>(&self, index: usize) -> Option<*mut Option<F>> {
        (offset_of_entry(index + 1) <= self.size).then(|| self.start.wrapping_byte_add(offset_of_entry(index)).cast())
    }
}

const fn offset_of_entry(index: usize) -> usize {
    size_of::<Version>() + index * size_of::<usize>()
}

/// Declares a struct with the entries that wavetap uses of one table. Each line gives the entry's index, its name
/// here, and its function in the header.
macro_rules! table {
    (
        $(#[$doc:meta])*
        $visibility:vis struct $api:ident is $c_table:literal at $pointer:ident {
            $($index:literal $entry_visibility:vis $name:ident = $c_name:ident($($parameter:ty),*) -> $result:ty;)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        $visibility struct $api {$(
            #[doc = concat!("`", stringify!($c_name), "`")]
            $entry_visibility $name: unsafe extern "C" fn($($parameter),*) -> $result,
        )*}

        impl $api {
            /// Copies the entries out of the runtime's table.
            ///
            /// # Safety
            ///
            /// `tables` must be what ROCr has passed to `OnLoad`.
            $visibility unsafe fn read(tables: *const Tables) -> Result<Self, TableError> {
                // SAFETY: an entry that lies within its table is null or has the signature that is declared for it.
                unsafe {
                    let table = Table::find(tables, offset_of!(Tables, $pointer), $c_table)?;
                    let missing = |entry| TableError::Missing { table: table.name, entry };
                    Ok(Self {$(
                        $name: table.entry($index).and_then(|entry| entry.read()).ok_or(missing(stringify!($c_name)))?,
                    )*})
                }
            }

            /// Puts these entries into the runtime's table, which installs those that were changed as hooks.
            ///
            /// # Safety
            ///
            /// `tables` must be what ROCr has passed to `OnLoad`, which must not have returned yet.
            $visibility unsafe fn write(self, tables: *const Tables) {
                // SAFETY: only entries within the table are written, and no other thread uses it during `OnLoad`.
                unsafe {
                    let Ok(table) = Table::find(tables, offset_of!(Tables, $pointer), $c_table) else { return };
                    $(if let Some(entry) = table.entry($index) {
                        entry.write(Some(self.$name));
                    })*
                }
            }

            #[allow(dead_code, reason = "entries that are newer than the pinned headers cannot be checked")]
            fn assumptions() -> Vec<Assumption> {
                let mut all = vec![Assumption::new(concat!("offsetof(", $c_table, ", version)"), 0)];
                $(
                    let field = concat!(stringify!($c_name), "_fn");
                    all.push(Assumption::new(format!("offsetof({}, {field})", $c_table), offset_of_entry($index)));
                    let sizes = [size_of::<$result>(), $(size_of::<$parameter>()),*];
                    all.extend(Assumption::signature(&format!("decltype({}::{field})", $c_table), &sizes));
                )*
                all
            }
        }
    };
}

table! {
    /// The functions that wavetap calls or hooks in the table of the standard HSA API.
    pub struct CoreApi is "CoreApiTable" at core {
        4 pub(crate) system_get_extension_table = hsa_system_get_extension_table(u16, u16, u16, *mut c_void) -> Status;
        5 pub(crate) iterate_agents = hsa_iterate_agents(OnItem<Agent>, *mut c_void) -> Status;
        6 pub(crate) agent_get_info = hsa_agent_get_info(Agent, u32, *mut u32) -> Status;
        7 pub(crate) queue_create =
            hsa_queue_create(Agent, u32, u32, *const c_void, *mut c_void, u32, u32, *mut *mut c_void) -> Status;
        9 pub(crate) queue_destroy = hsa_queue_destroy(*mut c_void) -> Status;
        27 pub(crate) agent_iterate_regions = hsa_agent_iterate_regions(Agent, OnItem<Region>, *mut c_void) -> Status;
        28 pub(crate) region_get_info = hsa_region_get_info(Region, u32, *mut u32) -> Status;
        33 pub(crate) memory_allocate = hsa_memory_allocate(Region, usize, *mut *mut u8) -> Status;
        34 pub memory_free = hsa_memory_free(u64) -> Status;
        35 pub(crate) memory_copy = hsa_memory_copy(u64, *const u8, usize) -> Status;
        37 pub(crate) signal_create = hsa_signal_create(i64, u32, *const Agent, *mut Signal) -> Status;
        43 pub signal_wait_relaxed = hsa_signal_wait_relaxed(Signal, u32, i64, u64, u32) -> i64;
        44 pub signal_wait_scacquire = hsa_signal_wait_scacquire(Signal, u32, i64, u64, u32) -> i64;
        84 pub(crate) executable_destroy = hsa_executable_destroy(Executable) -> Status;
        85 pub(crate) executable_load_code_object =
            hsa_executable_load_code_object(Executable, Agent, u64, *const c_char) -> Status;
        86 pub(crate) executable_freeze = hsa_executable_freeze(Executable, *const c_char) -> Status;
        89 pub(crate) executable_define_variable =
            hsa_executable_agent_global_variable_define(Executable, Agent, *const c_char, u64) -> Status;
        98 pub(crate) system_get_major_extension_table =
            hsa_system_get_major_extension_table(u16, u16, usize, *mut c_void) -> Status;
        115 pub(crate) reader_create_from_file = hsa_code_object_reader_create_from_file(c_int, *mut Reader) -> Status;
        116 pub(crate) reader_create_from_memory =
            hsa_code_object_reader_create_from_memory(*const u8, usize, *mut Reader) -> Status;
        117 pub(crate) reader_destroy = hsa_code_object_reader_destroy(Reader) -> Status;
        118 pub(crate) executable_create =
            hsa_executable_create_alt(u32, u32, *const c_char, *mut Executable) -> Status;
        120 pub(crate) executable_load_agent_code_object = hsa_executable_load_agent_code_object(
            Executable, Agent, Reader, *const c_char, *mut LoadedObject
        ) -> Status;
    }
}

table! {
    /// The functions that wavetap calls or hooks in the table of AMD's extensions.
    pub struct AmdApi is "AmdExtTable" at amd {
        2 pub(crate) queue_set_profiling = hsa_amd_profiling_set_profiler_enabled(*mut c_void, c_int) -> Status;
        10 pub(crate) queue_set_cu_mask = hsa_amd_queue_cu_set_mask(*mut c_void, u32, *const u32) -> Status;
        11 pub pool_get_info = hsa_amd_memory_pool_get_info(Pool, u32, *mut u32) -> Status;
        12 pub(crate) agent_iterate_pools = hsa_amd_agent_iterate_memory_pools(Agent, OnItem<Pool>, *mut c_void) -> Status;
        13 pub pool_allocate = hsa_amd_memory_pool_allocate(Pool, usize, u32, *mut u64) -> Status;
        14 pub pool_free = hsa_amd_memory_pool_free(u64) -> Status;
        18 pub(crate) agent_pool_get_info = hsa_amd_agent_memory_pool_get_info(Agent, Pool, u32, *mut c_void) -> Status;
        22 pub memory_lock = hsa_amd_memory_lock(u64, usize, *mut Agent, c_int, *mut u64) -> Status;
        23 pub memory_unlock = hsa_amd_memory_unlock(u64) -> Status;
        24 pub(crate) memory_fill = hsa_amd_memory_fill(u64, u32, usize) -> Status;
        30 pub ipc_memory_create = hsa_amd_ipc_memory_create(u64, usize, *mut c_void) -> Status;
        37 pub(crate) queue_intercept_create = hsa_amd_queue_intercept_create(
            Agent, u32, u32, *const c_void, *mut c_void, u32, u32, *mut *mut c_void
        ) -> Status;
        38 pub(crate) queue_intercept_register =
            hsa_amd_queue_intercept_register(*mut c_void, OnPackets, *mut c_void) -> Status;
        39 pub(crate) queue_set_priority = hsa_amd_queue_set_priority(*mut c_void, u32) -> Status;
        42 pub memory_lock_to_pool = hsa_amd_memory_lock_to_pool(u64, usize, *mut Agent, c_int, Pool, u32, *mut u64) -> Status;
    }
}

table! {
    /// The functions for queues that share a pool of hardware queues. ROCr 7.2 and older have no such queues.
    pub(crate) struct CountedQueueApi is "AmdExtTable" at amd {
        68 pub get_info = hsa_amd_queue_get_info(*mut c_void, u32, *mut c_void) -> Status;
        76 pub acquire = hsa_amd_counted_queue_acquire(
            Agent, u32, u32, *const c_void, *mut c_void, u64, *mut *mut c_void
        ) -> Status;
        77 pub release = hsa_amd_counted_queue_release(*mut c_void) -> Status;
    }
}

table! {
    /// The function that creates queues from descriptors. It came later than [`CountedQueueApi`].
    pub(crate) struct DescriptorQueueApi is "AmdExtTable" at amd {
        86 pub create = hsa_amd_queue_create(Agent, *mut QueueDescriptor, u32) -> Status;
    }
}

pub(super) fn assumptions() -> Vec<Assumption> {
    let (first, last) = KNOWN_VERSIONS.into_inner();
    let is_known = |version| Assumption::new(format!("{first} <= {version} && {version} <= {last}"), 1);
    let has_no_more_entries =
        |(table, known)| Assumption::new(format!("sizeof({table}) <= {}", offset_of_entry(known)), 1);
    [
        vec![Assumption::new("sizeof(ApiTableVersion)", size_of::<Version>())],
        ["HSA_CORE_API_TABLE_MAJOR_VERSION", "HSA_AMD_EXT_API_TABLE_MAJOR_VERSION"].map(is_known).into(),
        same_fields!(Version = "ApiTableVersion": major = "major_id", size = "minor_id"),
        same_fields!(Tables = "HsaApiTable": version = "version", core = "core_", amd = "amd_ext_"),
        KNOWN_LENGTHS.map(has_no_more_entries).into(),
        CoreApi::assumptions(),
        AmdApi::assumptions(),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    extern "C" fn original() {}

    /// A table with room for 200 entries, whatever its version says.
    #[repr(C)]
    struct FakeTable(Version, [usize; 200]);

    fn version(major: u32, size: usize) -> Version {
        Version { major, size: size as u32, step: 0, reserved: 0 }
    }

    fn table(major: u32, entries: usize) -> FakeTable {
        FakeTable(version(major, offset_of_entry(entries)), [original as extern "C" fn() as usize; 200])
    }

    fn root(core: &mut FakeTable, amd: &mut FakeTable) -> Tables {
        let [core, amd] = [core, amd].map(|table| std::ptr::from_mut(table).cast());
        Tables { version: version(3, size_of::<Tables>()), core, amd }
    }

    fn errors(tables: &Tables) -> [Option<TableError>; 2] {
        // SAFETY: the tables are at least as long as they say, and no entry is called.
        unsafe { [CoreApi::read(tables).err(), AmdApi::read(tables).err()] }
    }

    #[test]
    fn a_short_table_is_refused_with_the_first_entry_that_it_lacks() {
        assert_eq!(errors(&root(&mut table(2, 121), &mut table(2, 43))), [None, None]);
        let core = TableError::Missing { table: "CoreApiTable", entry: "hsa_executable_load_agent_code_object" };
        assert_eq!(errors(&root(&mut table(2, 120), &mut table(2, 43))), [Some(core), None]);
        let amd = TableError::Missing { table: "AmdExtTable", entry: "hsa_amd_queue_intercept_create" };
        assert_eq!(errors(&root(&mut table(2, 121), &mut table(2, 37))), [None, Some(amd)]);
    }

    #[test]
    fn a_table_or_an_entry_that_is_absent_is_not_used() {
        let (mut core, mut amd) = (table(2, 200), table(2, 200));
        core.1[44] = 0;
        let mut tables = root(&mut core, &mut amd);
        let expected = [
            Some(TableError::Missing { table: "CoreApiTable", entry: "hsa_signal_wait_scacquire" }),
            Some(TableError::Missing { table: "HsaApiTable", entry: "AmdExtTable" }),
        ];
        tables.version.size = offset_of!(Tables, amd) as u32;
        assert_eq!(errors(&tables), expected);
        (tables.version.size, tables.amd) = (size_of::<Tables>() as u32, std::ptr::null_mut());
        assert_eq!(errors(&tables), expected);
    }

    #[test]
    fn an_unknown_major_version_is_refused() {
        let unknown = TableError::UnknownVersion { table: "CoreApiTable", version: 3 };
        assert_eq!(errors(&root(&mut table(3, 200), &mut table(2, 200))), [Some(unknown), None]);
    }

    #[test]
    fn nothing_is_written_past_the_end_of_a_table() {
        let mut short = FakeTable(version(2, offset_of_entry(14)), [0; 200]);
        // SAFETY: the tables are at least as long as they say, and no entry is called.
        unsafe {
            let entries = AmdApi::read(&root(&mut table(2, 200), &mut table(2, 200))).unwrap();
            entries.write(&root(&mut table(2, 200), &mut short));
        }
        assert_eq!(short.1.iter().rposition(|&entry| entry != 0), Some(13));
    }
}
