//! Turns a form's shape into the operand slots, modifier fields and bit masks that the decoder reads.

use wavetap_isa_spec::{Bits, Field, Layout, Operand, Shape, Use};

use crate::facts::Facts;
use crate::source::{Pool, camel_case, words};

const VGPR: u32 = 0x100;
const LITERAL: u32 = 255;
const NO_BIT: u32 = 255;

/// The Rust expression for a field at these bits.
pub fn field(bits: &Bits) -> String {
    assert!(bits.pieces.len() <= 3, "a field has at most three pieces");
    let pieces =
        [0, 1, 2].map(|index| bits.pieces.get(index).map_or([0; 3], |piece| [piece.from, piece.width, piece.to]));
    format!("Field::new({pieces:?}, {})", bits.flip)
}

/// What `effects.txt` and `memory.txt` say about an operation's fields: the items of the facts of the same names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FieldFacts {
    role: Vec<String>,
    obeys: Vec<String>,
    ignores: Vec<String>,
}

impl FieldFacts {
    pub fn of(facts: &Facts) -> FieldFacts {
        let [role, obeys, ignores] =
            ["role", "obeys", "ignores"].map(|key| facts.list(key).map(String::from).collect());
        FieldFacts { role, obeys, ignores }
    }

    fn role(&self, field: &str) -> Option<&str> {
        self.role.iter().find_map(|item| item.strip_prefix(field)?.strip_prefix('='))
    }
}

/// Whether a list of `ENCODING/FIELD` has the field.
fn lists(items: &[String], layout: &Layout, field: &Field) -> bool {
    items.iter().any(|item| item.split_once('/') == Some((&layout.encoding, &field.name)))
}

/// The shapes, and the arrays that they point into.
#[derive(Default)]
pub struct Shapes {
    pub shapes: Pool,
    pub slots: Pool,
    pub modifiers: Pool,
}

impl Shapes {
    /// Adds a list of modifiers. Gives its index, and an expression with a bit for each of them.
    fn add_modifiers<'a>(&mut self, fields: impl Iterator<Item = &'a Field>) -> (usize, String) {
        let (mut items, mut present) = (Vec::new(), Vec::new());
        for modifier in fields {
            let variant = format!("Modifier::{}", camel_case(modifier.meaning()));
            items.push(format!("ModifierField({variant}, {}, {:?})", field(&modifier.bits), modifier.meaning()));
            present.push(format!("1 << {variant} as u8"));
        }
        let present = if present.is_empty() { "0".into() } else { present.join(" | ") };
        (self.modifiers.add(format!("&[{}]", items.join(", "))), present)
    }

    /// Gives the index of the shape.
    pub fn add(&mut self, layout: &Layout, shape: &Shape, facts: &FieldFacts) -> usize {
        let is_obeyed = |field: &Field| lists(&facts.obeys, layout, field);
        let fields = || layout.fields.iter().zip(&shape.uses);
        let (mut claimed, mut fixed, mut ignored, mut usual) = (layout.mask | layout.opcode.mask(), 0, 0, 0);
        // Bits that may be anything for hardware, but that LLVM's disassembler wants at their usual value.
        let mut only_for_llvm = 0;
        for (field, used) in fields() {
            match *used {
                Use::Operand | Use::On => claimed |= field.bits.mask(),
                Use::Fixed(_) if shape.ignores(field) || is_obeyed(field) || lists(&facts.ignores, layout, field) => {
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
            shape.operands.iter().map(|operand| slot(layout, shape, operand, facts, &mut claimed)).collect();
        fixed &= !claimed & !ignored;
        let canonical = fixed | only_for_llvm & !claimed & !ignored;
        usual &= !claimed;
        let unused = !claimed & !fixed & u128::MAX >> (128 - 32 * layout.words);

        let is_printed = |used: &Use| matches!(used, Use::On | Use::Required(_));
        let printed = fields().filter(|(field, used)| is_printed(used) && field.name != "spare").map(|it| it.0);
        let modifier_bits = printed.clone().fold(0, |bits, field| bits | field.bits.mask());
        let (modifiers, present) = self.add_modifiers(printed);
        let unprinted = fields().filter(|(field, used)| !is_printed(used) && is_obeyed(field)).map(|it| it.0);
        let (unprinted, _) = self.add_modifiers(unprinted);
        let op_sel_dst = layout.field("op_sel_dst").map_or(NO_BIT, |field| field.bits.pieces[0].from);

        let extension = layout.extension.as_ref().map_or("None".into(), |name| format!("Some(Extension::{name})"));
        let source = format!(
            "Shape {{ encoding: Encoding::{}, extension: {extension}, words: {}, wave: {}, list: {}, is_dual_y: {}, has_short_form: {}, \
             slots: {}, modifiers: {modifiers}, present: {present}, unprinted: {unprinted}, op_sel_dst: Bit({op_sel_dst}), \
             modifier_bits: {}, fixed: {}, canonical: {}, unused: {}, usual: {} }}",
            layout.encoding,
            layout.words,
            layout.wave.unwrap_or(0),
            shape.list,
            layout.family.ends_with("_y"),
            matches!(layout.family.as_str(), "vop1" | "vop2" | "vopc"),
            self.slots.add(format!("&[{}]", slots.join(", "))),
            words(modifier_bits),
            words(fixed),
            words(canonical),
            words(unused),
            words(usual),
        );
        self.shapes.add(source)
    }
}

/// The Rust expression for an operand's `Slot`. Adds the bit that selects AGPRs to `claimed`.
fn slot(layout: &Layout, shape: &Shape, operand: &Operand, facts: &FieldFacts, claimed: &mut u128) -> String {
    let name = operand.field.as_str();
    let role = match name {
        // A field keeps its own role where the layout has a field for the other one.
        _ if let Some(role) = facts.role(name).filter(|role| layout.field(&role.to_lowercase()).is_none()) => {
            role.into()
        }
        "dst" if facts.role(name) == Some("Data") => "Data".into(),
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
