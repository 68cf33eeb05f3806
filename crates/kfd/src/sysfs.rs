//! The files that Linux has for AMD GPUs under `/sys` and `/dev`, written into a tree that mirrors those paths.
//!
//! Links are relative, as in sysfs, so they lead to the same places in the tree as they would outside it.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use wavetap_isa::Generation;

use crate::config::{Config, FIRST_RENDER_MINOR, GpuId, PCI_DOMAIN};
use crate::os::write_text;
use crate::topology::{self, DEVICE_ID, FIRMWARE_VERSION, VENDOR_ID};

/// The major device number of all DRM nodes.
pub const DRM_MAJOR: u32 = 226;
/// A GPU's `card*` number is this much lower than that of its render node.
const CARD_DISTANCE: u32 = 128;
/// Their PCI class.
const DISPLAY_CONTROLLER: u32 = 0x03_8000;

/// The directories that belong to the driver whole.
const OWN_DIRECTORIES: [&str; 3] = ["/sys/module/amdgpu", "/sys/class/kfd", "/sys/devices/virtual/kfd"];
/// The directories in which the GPUs are listed beside the host's devices.
const SHARED_DIRECTORIES: [&str; 3] = ["/sys/class/drm", "/dev/dri", "/sys/bus/pci/devices"];
/// The beginnings of the paths that have the GPUs' PCI domain in them.
const PCI_PATHS: [&str; 3] = ["/sys/devices/pci1002:", "/sys/bus/pci/devices/1002:", "/sys/class/pci_bus/1002:"];

/// What a path is to the virtual driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SystemPath {
    /// `/dev/kfd`.
    Kfd,
    /// The DRM node with this minor number, if there are that many GPUs.
    Node(u32),
    /// Whatever the tree of [`write_system_files`] has at this path, which may be nothing.
    InTree,
}

impl SystemPath {
    /// `None` for a path that is the host's. This neither allocates nor looks at any file.
    pub fn of(path: &str) -> Option<Self> {
        let below =
            |directory: &str| path.strip_prefix(directory).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        if !path.starts_with("/sys/") && !path.starts_with("/dev/") {
            return None;
        } else if path == "/dev/kfd" {
            return Some(Self::Kfd);
        } else if let Some(minor) = below("/dev/dri").and_then(|rest| node_minor(rest.trim_start_matches('/'))) {
            return Some(Self::Node(minor));
        }
        let node = SHARED_DIRECTORIES.into_iter().find_map(below).map(first_name);
        let by_number = path.strip_prefix("/sys/dev/char/226:").and_then(|rest| first_name(rest).parse().ok());
        let is_in_tree = OWN_DIRECTORIES.into_iter().any(|directory| below(directory).is_some())
            || PCI_PATHS.iter().any(|start| path.starts_with(start))
            || node.is_some_and(|name| matches!(name, "" | ".") || node_minor(name).is_some())
            || by_number.is_some_and(|minor| gpu_of_minor(minor).is_some())
            // Under WSL, ROCr would take this way to a real GPU. The tree has no such file.
            || path == "/dev/dxg";
        is_in_tree.then_some(Self::InTree)
    }
}

/// Whether the tree's file at this path can differ from chip to chip.
pub fn depends_on_chip(path: &str) -> bool {
    path.starts_with("/sys/") && path.contains("/kfd") || path.contains("/ip_discovery")
}

/// The same path without `//` and `/./`, and without a `..` that leaves one of the driver's directories. `None` if it
/// has none of those, or cannot be the driver's.
pub fn simplified(path: &str) -> Option<String> {
    if !path.starts_with("/sys/") && !path.starts_with("/dev/") {
        return None;
    }
    let mut directories = SHARED_DIRECTORIES.into_iter().chain(OWN_DIRECTORIES);
    let above = directories.find_map(|it| Some((it.rsplit_once('/')?.0, path.strip_prefix(it)?.strip_prefix("/..")?)));
    match above.filter(|(_, rest)| rest.is_empty() || rest.starts_with('/')) {
        Some((parent, rest)) => Some(format!("{parent}{rest}")),
        None if path.contains("//") || path.contains("/./") => Some(path.replace("/./", "/").replace("//", "/")),
        None => None,
    }
}

fn first_name(path: &str) -> &str {
    path.trim_start_matches('/').split('/').next().unwrap_or_default()
}

/// The minor number of a node that can be a virtual GPU's.
fn node_minor(name: &str) -> Option<u32> {
    let minor = name.strip_prefix("renderD").or_else(|| name.strip_prefix("card"))?.parse().ok()?;
    gpu_of_minor(minor).filter(|_| name.starts_with("card") == (minor < CARD_DISTANCE)).map(|_| minor)
}

/// The position of the virtual GPU that has, or would have, the DRM node with this minor number.
pub fn gpu_of_minor(minor: u32) -> Option<u32> {
    (minor | CARD_DISTANCE).checked_sub(FIRST_RENDER_MINOR).filter(|&index| index < crate::MAX_GPUS)
}

/// Whether this file of the tree is one that a real GPU has, and that the virtual one is not known to do without.
pub fn is_unimplemented_attribute(path: &str) -> bool {
    /// Parts of the names of sensors, of the controls for power and partitions, and of what describes a board
    /// or the bridge above it.
    const ABSENT: &str = "hwmon pp_ power gpu_metrics pm_ _busy_ pcie_ ras/ aer_ xgmi partition xcp board_ vbios \
                          serial_ product_ manufacturer _used vram_vendor fw_version thermal fru_ uma/ /proc/ \
                          srcversion local_cpu /version /name sriov physfn /parameters /iommu /../";
    path.starts_with("/sys/") && !ABSENT.split_whitespace().any(|part| path.contains(part))
}

/// Writes the tree into `root`.
pub fn write_system_files(config: &Config, root: &Path) -> io::Result<()> {
    let kfd = root.join("sys/devices/virtual/kfd/kfd");
    topology::write(config, &kfd.join("topology"))?;
    fs::create_dir(kfd.join("proc"))?;
    link(root, "sys/class/kfd/kfd", "sys/devices/virtual/kfd/kfd")?;
    write_text(root, "sys/module/amdgpu/initstate", "live\n")?;
    write_text(root, "dev/kfd", "")?;
    config.gpu_ids().try_for_each(|id| write_gpu(config, id, root))?;
    for directory in SHARED_DIRECTORIES {
        // With a second slash in front, the path is not taken for one of the tree, which does not exist yet.
        for entry in fs::read_dir(format!("/{directory}")).into_iter().flatten().flatten() {
            // A host with very many GPUs can have a node of the same name, which stays hidden.
            let _ = symlink(entry.path(), root.join(&directory[1..]).join(entry.file_name()));
        }
    }
    Ok(())
}

fn write_gpu(config: &Config, id: GpuId, root: &Path) -> io::Result<()> {
    let bus = format!("{PCI_DOMAIN:04x}:{:02x}", id.node());
    let (address, bridge) = (format!("{bus}:00.0"), format!("sys/devices/pci{bus}"));
    let device = format!("{bridge}/{address}");
    fs::create_dir_all(root.join(format!("{bridge}/pci_bus/{bus}")))?;
    link(root, &format!("sys/class/pci_bus/{bus}"), &format!("{bridge}/pci_bus/{bus}"))?;
    link(root, &format!("sys/bus/pci/devices/{address}"), &device)?;
    link(root, &format!("{device}/subsystem"), "sys/bus/pci")?;
    link(root, &format!("{device}/driver"), "sys/bus/pci/drivers/amdgpu")?;
    fs::create_dir_all(root.join("sys/bus/pci/drivers/amdgpu"))?;
    for (name, text) in attributes(config, id, &address) {
        write_text(root, &format!("{device}/{name}"), &format!("{text}\n"))?;
    }
    fs::write(root.join(format!("{device}/config")), configuration_space())?;
    for (hardware, version) in block_versions(config) {
        for (name, number) in ["major", "minor", "revision"].into_iter().zip(version) {
            write_text(root, &format!("{device}/ip_discovery/die/0/{hardware}/0/{name}"), &format!("{number}\n"))?;
        }
    }
    let render_minor = FIRST_RENDER_MINOR + id.index() as u32;
    for (kind, minor) in [("card", render_minor - CARD_DISTANCE), ("renderD", render_minor)] {
        let (name, node) = (format!("{kind}{minor}"), format!("{device}/drm/{kind}{minor}"));
        write_text(root, &format!("{node}/dev"), &format!("{DRM_MAJOR}:{minor}\n"))?;
        write_text(
            root,
            &format!("{node}/uevent"),
            &format!("MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/{name}\n"),
        )?;
        symlink(format!("../../../{address}"), root.join(format!("{node}/device")))?;
        link(root, &format!("sys/class/drm/{name}"), &node)?;
        link(root, &format!("sys/dev/char/{DRM_MAJOR}:{minor}"), &node)?;
        // This only puts the name into the directory's listing.
        write_text(root, &format!("dev/dri/{name}"), "")?;
    }
    Ok(())
}

/// The header of the PCI configuration space, which is all that Linux shows to users other than root.
fn configuration_space() -> Vec<u8> {
    let mut words = [0; 16];
    let ids = DEVICE_ID << 16 | VENDOR_ID;
    (words[0], words[2], words[11]) = (ids, DISPLAY_CONTROLLER << 8, ids);
    words.map(u32::to_le_bytes).concat()
}

fn attributes(config: &Config, id: GpuId, address: &str) -> Vec<(&'static str, String)> {
    let (vendor, device) = (format!("{VENDOR_ID:#06x}"), format!("{DEVICE_ID:#06x}"));
    let (speed, width) = ("32.0 GT/s PCIe", "16");
    let event = format!(
        "DRIVER=amdgpu\nPCI_CLASS={DISPLAY_CONTROLLER:X}\nPCI_ID={VENDOR_ID:04X}:{DEVICE_ID:04X}\n\
         PCI_SUBSYS_ID={VENDOR_ID:04X}:{DEVICE_ID:04X}\nPCI_SLOT_NAME={address}"
    );
    vec![
        ("vendor", vendor.clone()),
        ("device", device.clone()),
        ("subsystem_vendor", vendor),
        ("subsystem_device", device),
        ("revision", "0x00".into()),
        ("class", format!("{DISPLAY_CONTROLLER:#08x}")),
        ("uevent", event),
        ("numa_node", "0".into()),
        ("max_link_speed", speed.into()),
        ("current_link_speed", speed.into()),
        ("max_link_width", width.into()),
        ("current_link_width", width.into()),
        ("product_name", "wavetap virtual GPU".into()),
        ("unique_id", format!("{:016x}", id.raw())),
        ("mem_info_vram_total", config.memory.to_string()),
        ("mem_info_vis_vram_total", config.memory.to_string()),
        ("mem_info_gtt_total", crate::os::host_memory().to_string()),
        ("fw_version/mec_fw_version", format!("{FIRMWARE_VERSION:#010x}")),
    ]
}

/// The hardware ID and the version of the graphics, copy and bus blocks, by which programs pick register layouts. Only
/// the families that tinygrad drives are listed.
fn block_versions(config: &Config) -> Vec<(u32, [u32; 3])> {
    const HARDWARE_IDS: [u32; 3] = [11, 42, 108];
    let chip = config.target.chip();
    let versions = match chip.version() {
        (9, 4, _) => [[9, 4, 3], [4, 4, 2], [7, 9, 0]],
        (9, 5, _) => [[9, 5, 0], [4, 4, 4], [7, 9, 0]],
        (11, 5, _) => [[11, 5, 0], [6, 1, 0], [7, 11, 0]],
        (11, ..) => [[11, 0, 0], [6, 0, 0], [4, 3, 0]],
        _ if chip.generation() == Generation::Gfx12 => [[12, 0, 0], [7, 0, 0], [6, 3, 1]],
        _ => return Vec::new(),
    };
    HARDWARE_IDS.into_iter().zip(versions).collect()
}

/// Both paths start with `sys/`.
fn link(root: &Path, path: &str, target: &str) -> io::Result<()> {
    let up_to_sys = "../".repeat(path.matches('/').count() - 1);
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    symlink(format!("{up_to_sys}{}", &target["sys/".len()..]), path)
}
