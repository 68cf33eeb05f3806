//! The 64 bytes that tell the hardware how to start a kernel's waves.

use wavetap_isa::{Chip, Generation, WaveSize};

use super::{Field, LEGACY_HEADER_SIZE};
use crate::{Error, Result};

const ENTRY_OFFSET: std::ops::Range<usize> = 16..24;

/// A value that a dispatch can pass in the first SGPRs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UserSgpr {
    /// The buffer resource for scratch.
    PrivateSegmentBuffer,
    /// The address of the dispatch packet.
    DispatchPtr,
    /// The address of the queue.
    QueuePtr,
    /// The address of the arguments.
    KernargSegmentPtr,
    /// The number of the dispatch in its queue.
    DispatchId,
    /// The value for FLAT_SCRATCH.
    FlatScratchInit,
    /// A lane's scratch size.
    PrivateSegmentSize,
}

impl UserSgpr {
    /// All of them, in the order in which they fill the registers. Preloaded arguments follow the last.
    pub const ALL: [Self; 7] = [
        Self::PrivateSegmentBuffer,
        Self::DispatchPtr,
        Self::QueuePtr,
        Self::KernargSegmentPtr,
        Self::DispatchId,
        Self::FlatScratchInit,
        Self::PrivateSegmentSize,
    ];

    /// How many registers it takes.
    pub fn dwords(self) -> u32 {
        match self {
            Self::PrivateSegmentBuffer => 4,
            Self::PrivateSegmentSize => 1,
            _ => 2,
        }
    }

    /// The bit of the descriptor that enables it.
    pub fn field(self) -> Field {
        match self {
            Self::PrivateSegmentBuffer => Field::EnableSgprPrivateSegmentBuffer,
            Self::DispatchPtr => Field::EnableSgprDispatchPtr,
            Self::QueuePtr => Field::EnableSgprQueuePtr,
            Self::KernargSegmentPtr => Field::EnableSgprKernargSegmentPtr,
            Self::DispatchId => Field::EnableSgprDispatchId,
            Self::FlatScratchInit => Field::EnableSgprFlatScratchInit,
            Self::PrivateSegmentSize => Field::EnableSgprPrivateSegmentSize,
        }
    }
}

/// A kernel descriptor, read for one chip. Any 64 bytes are accepted, and reserved bits survive every change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelDescriptor {
    bytes: [u8; Self::SIZE],
    chip: Chip,
}

impl KernelDescriptor {
    /// Its size in bytes, which is also its alignment.
    pub const SIZE: usize = 64;

    /// Reads `bytes` as a descriptor for `chip`.
    pub fn new(bytes: [u8; Self::SIZE], chip: Chip) -> Self {
        Self { bytes, chip }
    }

    /// Takes the fields that an `amd_kernel_code_t` shares with a descriptor.
    pub(crate) fn from_legacy_header(header: &[u8; LEGACY_HEADER_SIZE], chip: Chip) -> Self {
        let mut bytes = [0; Self::SIZE];
        // The offset in the descriptor, the offset in the header and the length of: the LDS size, the scratch size, the
        // kernarg size, the entry offset, and COMPUTE_PGM_RSRC1 and 2.
        for (to, from, length) in [(0, 64, 4), (4, 60, 4), (8, 72, 4), (16, 16, 8), (48, 48, 8)] {
            bytes[to..to + length].copy_from_slice(&header[from..from + length]);
        }
        let dynamic_stack = header[58] >> 4 & 1;
        bytes[56] = header[56] & 0x7f;
        bytes[57] = header[57] & 4 | dynamic_stack << 3;
        Self { bytes, chip }
    }

    /// A descriptor that has nothing but the values of `COMPUTE_PGM_RSRC1`, 2 and 3, and a wave size.
    pub fn from_registers(resources: [u32; 3], wave_size: WaveSize, chip: Chip) -> Self {
        let mut descriptor = Self { bytes: [0; Self::SIZE], chip };
        for (byte, value) in [48, 52, 44].into_iter().zip(resources) {
            descriptor.bytes[byte..byte + 4].copy_from_slice(&value.to_le_bytes());
        }
        descriptor.replace(Field::EnableWavefrontSize32, (wave_size == WaveSize::Wave32).into());
        descriptor
    }

    /// The bytes as they stand in a file.
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        self.bytes
    }

    /// The chip that it is read for.
    pub fn chip(&self) -> Chip {
        self.chip
    }

    fn word(&self, byte: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|index| self.bytes[byte + index]))
    }

    fn replace(&mut self, field: Field, value: u32) {
        let (byte, bit, width) = field.layout();
        let word = self.word(byte) & !(mask(width) << bit) | value << bit;
        self.bytes[byte..byte + 4].copy_from_slice(&word.to_le_bytes());
    }

    /// The value of a field; 0 if the chip lacks it.
    pub fn get(&self, field: Field) -> u32 {
        let (byte, bit, width) = field.layout();
        if field.exists_on(self.chip) { self.word(byte) >> bit & mask(width) } else { 0 }
    }

    /// Whether a field is not 0.
    pub fn is_set(&self, field: Field) -> bool {
        self.get(field) != 0
    }

    /// Changes a field. It fails if the chip lacks the field or the value does not fit.
    pub fn set(&mut self, field: Field, value: u32) -> Result<()> {
        if !field.exists_on(self.chip) {
            return Err(Error::Invalid(format!("kernel descriptors of {} have no {field}", self.chip)));
        }
        if value > mask(field.layout().2) {
            return Err(Error::Invalid(format!("{value} does not fit in a kernel descriptor's {field}")));
        }
        self.replace(field, value);
        Ok(())
    }

    /// The chip's fields with their values, by position.
    pub fn fields(&self) -> impl Iterator<Item = (Field, u32)> {
        Field::ALL.iter().filter(|field| field.exists_on(self.chip)).map(|&field| (field, self.get(field)))
    }

    /// Bits that are set although they belong to no field of this chip, as the byte offset of a dword and a mask.
    pub fn reserved_bits(&self) -> Vec<(usize, u32)> {
        let mut rest = *self;
        rest.set_entry_offset(0);
        self.fields().for_each(|(field, _)| rest.replace(field, 0));
        (0..Self::SIZE).step_by(4).map(|byte| (byte, rest.word(byte))).filter(|&(_, bits)| bits != 0).collect()
    }

    /// The distance from the descriptor to the kernel's first instruction.
    pub fn entry_offset(&self) -> i64 {
        i64::from_le_bytes(std::array::from_fn(|index| self.bytes[ENTRY_OFFSET.start + index]))
    }

    /// Changes [`Self::entry_offset`].
    pub fn set_entry_offset(&mut self, offset: i64) {
        self.bytes[ENTRY_OFFSET].copy_from_slice(&offset.to_le_bytes());
    }

    /// The bytes of LDS that each workgroup needs, without dynamic LDS.
    pub fn lds_size(&self) -> u32 {
        self.get(Field::GroupSegmentFixedSize)
    }

    /// The bytes of scratch that each lane needs, without a dynamic stack.
    pub fn scratch_size(&self) -> u32 {
        self.get(Field::PrivateSegmentFixedSize)
    }

    /// The size of its waves.
    pub fn wave_size(&self) -> WaveSize {
        let is_wave32 = self.is_set(Field::EnableWavefrontSize32) || !self.chip.supports_wave_size(WaveSize::Wave64);
        if is_wave32 { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// The VGPRs that each lane is allocated, rounded up to whole granules. With a unified register file this includes
    /// the AGPRs. gfx908 allocates the same number of AGPRs in addition.
    pub fn vgprs(&self) -> u32 {
        (self.get(Field::GranulatedWorkitemVgprCount) + 1) * self.chip.vgpr_encoding_granule(self.wave_size())
    }

    /// Asks for at least `count` VGPRs, counted as in [`Self::vgprs`].
    pub fn set_vgprs(&mut self, count: u32) -> Result<()> {
        if count > self.chip.max_vgprs() {
            return Err(Error::Invalid(format!("{} has {} VGPRs, not {count}", self.chip, self.chip.max_vgprs())));
        }
        let granule = self.chip.vgpr_encoding_granule(self.wave_size());
        self.set(Field::GranulatedWorkitemVgprCount, count.max(1).div_ceil(granule) - 1)
    }

    /// The index of `a0` in a unified register file.
    pub fn accum_offset(&self) -> Option<u32> {
        self.chip.has_unified_vgprs().then(|| (self.get(Field::AccumOffset) + 1) * 4)
    }

    /// Puts `a0` at `offset`, rounded up to a multiple of 4.
    pub fn set_accum_offset(&mut self, offset: u32) -> Result<()> {
        self.set(Field::AccumOffset, offset.max(1).div_ceil(4) - 1)
    }

    /// The SGPRs that each wave is allocated, rounded up to whole granules and including VCC, FLAT_SCRATCH and
    /// XNACK_MASK. From gfx10 on, every wave gets 128.
    pub fn sgprs(&self) -> u32 {
        if self.chip.generation() >= Generation::Gfx10 {
            return 128;
        }
        (self.get(Field::GranulatedWavefrontSgprCount) + 1) * 8
    }

    /// Asks for at least `count` SGPRs, counted as in [`Self::sgprs`].
    pub fn set_sgprs(&mut self, count: u32) -> Result<()> {
        if self.chip.generation() >= Generation::Gfx10 {
            return Ok(());
        }
        self.set(Field::GranulatedWavefrontSgprCount, count.max(1).div_ceil(8) - 1)
    }

    fn user_sgpr_field(&self) -> Field {
        if self.chip.is_gfx125x() { Field::UserSgprCountGfx125 } else { Field::UserSgprCount }
    }

    /// How many SGPRs the dispatch fills, preloaded arguments included. The system SGPRs follow them.
    pub fn user_sgpr_count(&self) -> u32 {
        self.get(self.user_sgpr_field())
    }

    /// Changes [`Self::user_sgpr_count`].
    pub fn set_user_sgpr_count(&mut self, count: u32) -> Result<()> {
        self.set(self.user_sgpr_field(), count)
    }

    /// The user SGPRs that it enables, each with the number of its first register.
    pub fn user_sgprs(&self) -> impl Iterator<Item = (UserSgpr, u32)> {
        UserSgpr::ALL.into_iter().filter(|value| self.is_set(value.field())).scan(0, |next, value| {
            *next += value.dwords();
            Some((value, *next - value.dwords()))
        })
    }

    /// The number of the first SGPR that holds `value`, if the kernel asks for it.
    pub fn user_sgpr(&self, value: UserSgpr) -> Option<u32> {
        self.user_sgprs().find_map(|(other, first)| (other == value).then_some(first))
    }
}

fn mask(width: u32) -> u32 {
    u32::MAX >> (32 - width)
}
