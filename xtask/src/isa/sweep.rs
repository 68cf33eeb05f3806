//! Seeded random instructions for every opcode of every encoding.

use anyhow::{Context, Result};
use fastrand::Rng;
use wavetap_isa::{Chip, Inst, Isa, WaveSize};
use wavetap_isa_spec::{Classes, Description, Field, Layout, Shape, Use};

use super::description_folder;
use crate::conformance::Depth;

/// Literals that print in special ways.
const LITERALS: [u32; 12] =
    [0, 5, 64, 65, 0x3c00, 0x3f80, 0xffff, 0x3f80_0000, 0x3ff0_0000, 0x3c00_3c00, 0xffff_fff0, 0x8000_0000];

/// An instruction, with words to spare.
pub type Words = [u32; 6];

/// The sequences for each instruction set and wave size.
pub fn all(depth: Depth) -> Result<Vec<(Isa, Vec<Words>)>> {
    let description = Description::read(&description_folder())?;
    let (columns, samples) = match depth {
        Depth::Sample => ("gfx803,gfx90a,gfx950,gfx1030,gfx1100,gfx1200,gfx1250", 2),
        Depth::Full => ("gfx8..", 16),
    };
    let mut all = Vec::new();
    for column in description.columns.parse(columns)?.iter() {
        let chip =
            Chip::from_name(&description.columns.0[column].chips[0]).context("a column names an unknown chip")?;
        for wave in [WaveSize::Wave32, WaveSize::Wave64].into_iter().filter(|&wave| chip.supports_wave_size(wave)) {
            let samples = if wave == chip.default_wave_size() { samples } else { samples / 2 };
            let mut rng = Rng::with_seed(column as u64 * 100 + u64::from(wave.lanes()));
            all.push((Isa::new(chip, wave)?, instructions(&description, column, wave.lanes(), samples, &mut rng)));
        }
    }
    Ok(all)
}

pub fn decode(isa: Isa, words: &[u32]) -> Option<Inst> {
    isa.decode_canonical(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>()).ok()
}

/// `samples` for each form that the tables know and one for each that they do not.
fn instructions(description: &Description, column: usize, wave: u32, samples: usize, rng: &mut Rng) -> Vec<Words> {
    let cells: Vec<_> =
        description.operations.iter().flat_map(|row| &row.cells).filter(|cell| cell.column == column).collect();
    let mut all = Vec::new();
    for layout in description.layouts[column].iter().filter(|layout| layout.wave.is_none_or(|only| only == wave)) {
        let family: Vec<_> = cells.iter().filter(|cell| cell.family == layout.family).collect();
        let same_family = description.layouts[column].iter().filter(|other| other.family == layout.family);
        for opcode in 0..same_family.map(|form| 1 << form.opcode.width).min().unwrap_or(0) {
            let signature =
                family.iter().find(|cell| cell.opcode == opcode).map(|cell| &description.signatures[&cell.signature]);
            let shape = signature.map(|signature| signature.shape(layout));
            for _ in 0..if signature.is_some_and(|signature| signature.exists(layout)) { samples } else { 1 } {
                let bits = instruction(layout, opcode, shape.as_ref(), rng);
                let mut words =
                    [0; 6].map(|_| if rng.u8(..3) > 0 { LITERALS[rng.usize(..LITERALS.len())] } else { rng.u32(..) });
                (0..layout.words as usize).for_each(|at| words[at] = (bits >> (32 * at)) as u32);
                all.push(words);
            }
        }
    }
    all
}

/// Wholly random bits are nearly always invalid. So most fields get likely values, and a few bits are then flipped.
fn instruction(layout: &Layout, opcode: u32, shape: Option<&Shape>, rng: &mut Rng) -> u128 {
    let mut bits = 0;
    for (index, field) in layout.fields.iter().enumerate() {
        if let Use::Fixed(value) | Use::Required(value) | Use::Ignored(value) =
            shape.map_or(field.default, |shape| shape.uses[index])
        {
            bits |= field.bits.set(0, value);
        }
    }
    for (index, field) in layout.fields.iter().enumerate() {
        let operand = shape.and_then(|shape| shape.operands.iter().find(|operand| operand.field == field.name));
        match (operand, shape.map(|shape| shape.uses[index])) {
            (Some(operand), _) => {
                let classes = operand.classes(layout);
                let classes = classes.with('k', classes.has('k') && layout.literal);
                bits = field.bits.set(bits, code(field, classes, operand.registers(), rng));
                bits |= field.acc.map_or(0, |acc| u128::from(rng.bool()) << acc);
            }
            (_, Some(Use::On)) if rng.bool() => bits = field.bits.set(bits, modifier(field, rng)),
            // An operation that the tables lack may need registers, and all of `op_sel_hi`.
            (_, None) if field.classes.is_some() && field.bits.width >= 9 => bits = field.bits.set(bits, 256),
            (_, None) if field.name.starts_with("op_sel_hi") && opcode.is_multiple_of(2) => {
                bits = field.bits.set(bits, 1)
            }
            _ if field.name == "partner" => bits = field.bits.set(bits, rng.u32(..14)),
            _ => {}
        }
    }
    match rng.u8(..48) {
        0 => bits = rng.u128(..),
        1..=12 => bits ^= 1 << rng.u32(..32 * layout.words),
        _ => {}
    }
    bits & !(layout.mask | layout.opcode.mask()) | layout.instruction(opcode)
}

/// A source code that is probably valid. Codes that name no register crash llvm-mc, which is slow, so they are rare.
fn code(field: &Field, classes: Classes, registers: u32, rng: &mut Rng) -> u32 {
    let (vector, scalar) = (classes.has('v') || classes.has('a'), classes.has('s'));
    let (vgpr, sgpr) = (256 + (rng.u32(..224) & if rng.u8(..8) > 0 { !1 } else { !0 }), rng.u32(..88));
    let pick = |rng: &mut Rng, codes: &[u32]| codes[rng.usize(..codes.len())];
    match rng.u8(..16) {
        _ if !vector && !scalar => [rng.u32(..80), rng.u32(..)][rng.usize(..2)],
        0 if rng.u8(..8) == 0 => rng.u32(..),
        _ if vector && (field.bits.width < 9 || registers > 16 || !scalar && rng.u8(..4) > 0) => vgpr,
        0..=6 if vector => vgpr,
        9 | 10 if registers == 1 => pick(rng, &[102, 104, 106, 107, 108, 112, 124, 125, 126, 127]),
        9 | 10 if registers == 2 => pick(rng, &[102, 104, 106, 108, 112, 126, 124, 125, 127]),
        _ if field.bits.width < 8 => sgpr,
        11 => rng.u32(128..=208),
        12 => rng.u32(240..=248),
        13 if registers <= 2 => pick(rng, &[235, 236, 237, 238, 239, 251, 252, 253]),
        14 | 15 if classes.has('k') => pick(rng, &[255, 255, 255, if registers == 1 { 254 } else { 255 }]),
        _ => sgpr,
    }
}

fn modifier(field: &Field, rng: &mut Rng) -> u32 {
    match field.meaning() {
        "dpp_ctrl" => [rng.u32(..0x100), rng.u32(0x100..0x170), rng.u32(0x150..0x160)][rng.usize(..3)],
        "dst_sel" | "src0_sel" | "src1_sel" => rng.u32(..7),
        _ if field.bits.width == 1 => 1,
        _ => rng.u32(..),
    }
}
