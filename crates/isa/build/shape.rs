//! Turns a form's shape into the operand slots, modifier fields and bit masks that the decoder reads.

use std::collections::BTreeMap;

use wavetap_isa_spec::{Bits, Layout, Operand, Shape, Use};

use crate::{Tables, camel_case, words};

const VGPR: u32 = 0x100;
const LITERAL: u32 = 255;
const NO_BIT: u32 = 255;

pub fn field(bits: &Bits) -> String {
    assert!(bits.pieces.len() <= 3, "a field has at most three pieces");
    let pieces =
        [0, 1, 2].map(|index| bits.pieces.get(index).map_or([0; 3], |piece| [piece.from, piece.width, piece.to]));
    format!("Field::new({pieces:?}, {})", bits.flip)
}

impl Tables {
    pub fn add_shape(&mut self, layout: &Layout, shape: &Shape, roles: &BTreeMap<&str, &str>) -> usize {
        let fields = || layout.fields.iter().zip(&shape.uses);
        let (mut claimed, mut fixed, mut ignored, mut usual) = (layout.mask | layout.opcode.mask(), 0, 0, 0);
        let mut only_for_llvm = 0;
        for (field, used) in fields() {
            match *used {
                Use::Operand | Use::On => claimed |= field.bits.mask(),
                Use::Fixed(_) if shape.ignores(field) || shape.obeys_unlisted(layout, field) => {
                    only_for_llvm |= field.bits.mask()
                }
                Use::Fixed(_) | Use::Required(_) => fixed |= field.bits.mask(),
                Use::Ignored(_) => ignored |= field.bits.mask(),
                Use::Absent => {}
            }
            if let Use::Fixed(value) | Use::Required(value) | Use::Ignored(value) = *used {
                usual |= field.bits.set(0, value);
            }
        }
        let slots: Vec<String> =
            shape.operands.iter().map(|operand| slot(layout, shape, operand, roles, &mut claimed)).collect();
        fixed &= !claimed & !ignored;
        let canonical = fixed | only_for_llvm & !claimed & !ignored;
        usual &= !claimed;
        let unused = !claimed & !fixed & u128::MAX >> (128 - 32 * layout.words);

        let shown =
            fields().filter(|(field, used)| matches!(used, Use::On | Use::Required(_)) && field.name != "spare");
        let modifier_bits = shown.clone().fold(0, |bits, (field, _)| bits | field.bits.mask());
        let modifiers: Vec<(String, String)> = shown
            .map(|(shown, _)| {
                (
                    format!("Modifier::{}", camel_case(shown.meaning())),
                    format!("{}, {:?}", field(&shown.bits), shown.meaning()),
                )
            })
            .collect();
        let present = modifiers.iter().map(|(name, _)| format!("1 << {name} as u8"));
        let present = present.reduce(|all, bit| format!("{all} | {bit}")).unwrap_or_else(|| "0".into());
        let modifiers: Vec<String> =
            modifiers.iter().map(|(name, field)| format!("ModifierField({name}, {field})")).collect();

        let extension = layout.extension.as_ref().map_or("None".into(), |name| format!("Some(Extension::{name})"));
        let source = format!(
            "Shape {{ encoding: Encoding::{}, extension: {extension}, words: {}, wave: {}, list: {}, second_half: {}, has_short_form: {}, \
             slots: {}, modifiers: {}, present: {present}, modifier_bits: {}, fixed: {}, canonical: {}, unused: {}, usual: {} }}",
            layout.encoding,
            layout.words,
            layout.wave.unwrap_or(0),
            shape.list,
            layout.family.ends_with("_y"),
            matches!(layout.family.as_str(), "vop1" | "vop2" | "vopc"),
            self.slots.add(format!("&[{}]", slots.join(", "))),
            self.modifiers.add(format!("&[{}]", modifiers.join(", "))),
            words(modifier_bits),
            words(fixed),
            words(canonical),
            words(unused),
            words(usual),
        );
        self.shapes.add(source)
    }
}

fn slot(layout: &Layout, shape: &Shape, operand: &Operand, roles: &BTreeMap<&str, &str>, claimed: &mut u128) -> String {
    let name = operand.field.as_str();
    let role = match name {
        // A field keeps its own role where the layout has a field for the other one.
        _ if roles.get(name).is_some_and(|role| layout.field(&role.to_lowercase()).is_none()) => roles[name].into(),
        "dst" if roles.get(name) == Some(&"Data") => "Data".into(),
        "k" => "Constant".into(),
        "carry" => "CarryOut".into(),
        "soffset" => "SOffset".into(),
        _ => camel_case(name),
    };
    let (ty, immediate) = match operand.ty.as_str() {
        "b16" | "b32" | "b64" | "i64" | "f16" | "bf16" | "f32" | "f64" | "mask" => {
            (camel_case(&operand.ty), "Decimal".into())
        }
        "pk16" => ("PackedB16".into(), "Decimal".into()),
        "pkf16" => ("PackedF16".into(), "Decimal".into()),
        "pkbf16" => ("PackedBf16".into(), "Decimal".into()),
        "splatf16" => ("SplatF16".into(), "Decimal".into()),
        style => ("Imm".into(), camel_case(style)),
    };
    let role =
        if ty == "Imm" && !shape.operands.iter().any(|other| other.field == "imm") { "Imm".into() } else { role };

    let mut classes =
        operand.classes(layout).with('k', name == "k" || layout.literal && operand.classes(layout).has('k'));
    let definition = layout.field(name);
    let mut bits = definition.map_or(Bits { flip: LITERAL, ..Bits::default() }, |field| field.bits.clone());
    let vector = classes.has('v') || classes.has('a');
    if ty != "Imm" && vector && bits.width < 9 {
        bits.flip |= VGPR;
    }
    if bits.width == 0 && name != "k" {
        classes = classes.with('s', true);
    }
    let acc = definition.and_then(|field| field.acc).filter(|_| classes.has('v') && classes.has('a'));
    *claimed |= acc.map_or(0, |bit| 1 << bit);

    let bit = |modifier: &str| {
        let name = if name == "dst" { format!("{modifier}_dst") } else { name.replace("src", modifier) };
        let found = layout.fields.iter().zip(&shape.uses).find(|(field, used)| field.name == name && **used == Use::On);
        found.map_or(NO_BIT, |(field, _)| field.bits.pieces[0].from)
    };
    // Packed operations print their negations in lists, but the mixed-precision ones have none.
    let listed = layout.encoding == "Vop3p" && bit("abs") == NO_BIT;
    let neg = if listed { NO_BIT } else { bit("neg") };
    format!(
        "Slot::new(Role::{role}, Type::{ty}, Immediate::{immediate}, {}, {}, {}, {:?})",
        field(&bits),
        operand.registers(),
        classes.0,
        [acc.unwrap_or(NO_BIT), neg, bit("abs"), bit("sext")],
    )
}
