//! The files that describe the machine, as Linux has them under `/sys/devices/virtual/kfd/kfd/topology`.

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use wavetap_emu::{PRIVATE_APERTURE, SHARED_APERTURE};
use wavetap_isa::Setting;

use crate::abi::Apertures;
use crate::abi::debug::DeviceEntry;
use crate::config::{Config, ENGINE_MHZ, FIRST_RENDER_MINOR, GpuId, PCI_DOMAIN, SHADER_ENGINES};
use crate::debug::{Format, WATCHPOINTS};
use crate::os;

pub(crate) const VENDOR_ID: u32 = 0x1002;
/// The runtime would let the ID of a real product overrule the chip that the topology names.
pub(crate) const DEVICE_ID: u32 = 0x7fff;
/// RCCL refuses an older one on gfx942.
pub(crate) const FIRMWARE_VERSION: u32 = 177;

/// Bits of a node's `capability`.
const AQL_DOORBELLS: u64 = 2 << 12;
const SRAM_ECC: u64 = 1 << 26;
const SHARED_VIRTUAL_MEMORY: u64 = 1 << 27;
/// Without this bit, ROCr neither names its loader's list nor listens for a queue's exceptions.
const DEBUG_FIRMWARE: u64 = 1 << 29;
/// Watchpoints and their number, the debug interface, trap overrides, launch modes and precise memory.
const DEBUGGING: u64 = 1 << 7 | (WATCHPOINTS.ilog2() as u64) << 8 | 0xf << 15;

/// A node's `debug_prop`: a watchpoint can leave out address bits 0 to 29, waves always know their dispatch, and
/// watchpoints are the process's own.
const DEBUG_PROPERTIES: u32 = 29 << 4 | 1 << 10 | 1 << 11;

/// Bits of a link's `flags`: that they are valid, and that it carries atomics of neither 32 nor 64 bits.
const LINK_ENABLED: u64 = 1;
const NO_ATOMICS: u64 = 1 << 2 | 1 << 3;

const SYSTEM_HEAP: u64 = 0;
/// Device memory that the CPU and other GPUs can reach, as with a large BAR.
const PUBLIC_DEVICE_HEAP: u64 = 1;

/// Writes the topology's files into `directory`.
pub(crate) fn write(config: &Config, directory: &Path) -> io::Result<()> {
    os::write_text(directory, "generation_id", "1\n")?;
    os::write_text(
        directory,
        "system_properties",
        &lines(&[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)]),
    )?;
    cpu(config).write(directory)?;
    config.gpu_ids().try_for_each(|id| gpu(config, id).write(directory))
}

struct Node {
    number: u32,
    gpu_id: u32,
    properties: Vec<(&'static str, u64)>,
    heap: u64,
    memory: u64,
    /// Level and size in KiB.
    caches: &'static [(u64, u64)],
    /// The nodes at the other end of a PCIe link, and the GPUs that can be reached through those.
    links: Vec<u32>,
    peers: Vec<u32>,
    link_flags: u64,
}

fn cpu(config: &Config) -> Node {
    Node {
        number: 0,
        gpu_id: 0,
        properties: vec![("cpu_cores_count", os::cpu_count()), ("simd_count", 0), ("cpu_core_id_base", 0)],
        heap: SYSTEM_HEAP,
        memory: os::host_memory(),
        caches: &[],
        links: config.gpu_ids().map(GpuId::node).collect(),
        peers: Vec::new(),
        link_flags: LINK_ENABLED,
    }
}

pub(crate) fn apertures(id: GpuId) -> Apertures {
    let window = |start: u64| [start, start + u64::from(u32::MAX)];
    Apertures {
        lds: window(SHARED_APERTURE),
        scratch: window(PRIVATE_APERTURE),
        global: [0x1_0000, (1 << 47) - 1],
        gpu_id: id.raw(),
        _pad: 0,
    }
}

/// What a debugger is told of a GPU. The files say the same.
pub(crate) fn device_entry(config: &Config, id: GpuId) -> DeviceEntry {
    let chip = config.target.chip();
    let (major, minor, stepping) = chip.version();
    let sram_ecc = if config.target.sramecc() == Setting::On { SRAM_ECC } else { 0 };
    let debugging = if Format::of(chip).is_some() { DEBUGGING } else { 0 };
    let Apertures { lds, scratch, global, gpu_id, .. } = apertures(id);
    DeviceEntry {
        exceptions: 0,
        lds,
        scratch,
        global,
        gpu_id,
        location: id.node() << 8,
        vendor: VENDOR_ID,
        device: DEVICE_ID,
        _revision_and_subsystem: [0; 3],
        firmware: FIRMWARE_VERSION,
        target_version: u32::from(major) * 10_000 + u32::from(minor) * 100 + u32::from(stepping),
        simds: config.simds(),
        waves_per_simd: chip.max_waves_per_simd(),
        arrays: SHADER_ENGINES,
        arrays_per_engine: 1,
        dies: 1,
        capability: (AQL_DOORBELLS | SHARED_VIRTUAL_MEMORY | DEBUG_FIRMWARE | debugging | sram_ecc) as u32,
        debug_properties: DEBUG_PROPERTIES,
    }
}

fn gpu(config: &Config, id: GpuId) -> Node {
    let (chip, entry) = (config.target.chip(), device_entry(config, id));
    let properties = vec![
        ("cpu_cores_count", 0),
        ("simd_count", entry.simds.into()),
        ("cpu_core_id_base", 0),
        ("simd_id_base", first_simd(id.node())),
        ("max_waves_per_simd", entry.waves_per_simd.into()),
        ("lds_size_in_kb", (chip.max_lds() / 1024).into()),
        ("gds_size_in_kb", 0),
        ("num_gws", if config.is_cooperative() { 64 } else { 0 }),
        ("wave_front_size", chip.default_wave_size().lanes().into()),
        ("array_count", entry.arrays.into()),
        ("simd_arrays_per_engine", entry.arrays_per_engine.into()),
        ("cu_per_simd_array", config.compute_units().div_ceil(SHADER_ENGINES).into()),
        ("simd_per_cu", chip.simds_per_compute_unit().into()),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", entry.target_version.into()),
        ("vendor_id", entry.vendor.into()),
        ("device_id", entry.device.into()),
        ("location_id", entry.location.into()),
        ("domain", PCI_DOMAIN.into()),
        ("drm_render_minor", u64::from(FIRST_RENDER_MINOR) + id.index() as u64),
        ("hive_id", 0),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", ENGINE_MHZ),
        ("local_mem_size", 0),
        ("fw_version", entry.firmware.into()),
        ("capability", entry.capability.into()),
        ("debug_prop", entry.debug_properties.into()),
        ("sdma_fw_version", 1),
        ("unique_id", id.raw().into()),
        ("num_xcc", entry.dies.into()),
    ];
    Node {
        number: id.node(),
        gpu_id: id.raw(),
        properties,
        heap: PUBLIC_DEVICE_HEAP,
        memory: config.memory,
        caches: &[(1, 16), (2, 4096)],
        links: vec![0],
        peers: config.gpu_ids().filter(|&other| other != id).map(GpuId::node).collect(),
        link_flags: if config.has_pcie_atomics { LINK_ENABLED } else { LINK_ENABLED | NO_ATOMICS },
    }
}

fn first_simd(node: u32) -> u64 {
    0x8000_0000 + u64::from(node) * 0x1000
}

impl Node {
    fn write(&self, topology: &Path) -> io::Result<()> {
        const GPU_DATA_CACHE: u64 = 0b1001;
        const PCIE: u64 = 2;

        let node = topology.join(format!("nodes/{}", self.number));
        let counts = [
            ("caches_count", self.caches.len() as u64),
            ("io_links_count", self.links.len() as u64),
            ("p2p_links_count", self.peers.len() as u64),
        ];
        os::write_text(&node, "gpu_id", &format!("{}\n", self.gpu_id))?;
        os::write_text(
            &node,
            "properties",
            &lines(&[&self.properties[..], &counts, &[("mem_banks_count", 1)]].concat()),
        )?;

        let bank = [("heap_type", self.heap), ("size_in_bytes", self.memory), ("width", 64), ("mem_clk_max", 1000)];
        os::write_text(&node, "mem_banks/0/properties", &lines(&bank))?;
        for (index, &(level, size)) in self.caches.iter().enumerate() {
            let cache = [
                ("processor_id_low", first_simd(self.number)),
                ("level", level),
                ("size", size),
                ("cache_line_size", 64),
                ("type", GPU_DATA_CACHE),
            ];
            os::write_text(&node, &format!("caches/{index}/properties"), &lines(&cache))?;
        }
        for (kind, nodes, weight) in [("io_links", &self.links, 20), ("p2p_links", &self.peers, 40)] {
            fs::create_dir_all(node.join(kind))?;
            for (index, &to) in nodes.iter().enumerate() {
                let ends = [("node_from", self.number.into()), ("node_to", to.into())];
                let link = [&[("type", PCIE)], &ends[..], &[("weight", weight), ("flags", self.link_flags)]].concat();
                os::write_text(&node, &format!("{kind}/{index}/properties"), &lines(&link))?;
            }
        }
        Ok(())
    }
}

fn lines(properties: &[(&str, u64)]) -> String {
    properties.iter().fold(String::new(), |mut text, (name, value)| {
        let _ = writeln!(text, "{name} {value}");
        text
    })
}
