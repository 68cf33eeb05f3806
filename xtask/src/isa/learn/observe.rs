//! Finds the shape of one form of one opcode, by changing one field at a time and reading llvm-mc's text.

use std::rc::Rc;

use wavetap_isa_spec::{Classes, Field, Layout, Use};

use super::oracle::{Oracle, Question};
use super::text;
use crate::isa::llvm_mc::{Answer, PAD, encoding};

/// The register that a field is set to, to find it in the text. All others are register 0.
const MARK: u32 = 16;
const VGPR: u32 = 256;
const ONE: u32 = 242;
const LITERAL: u32 = 255;

/// Modifiers that are there whenever their encoding is.
const ALWAYS_PRESENT: [&str; 9] =
    ["dpp_ctrl", "dpp8", "row_mask", "bank_mask", "target", "enable", "compr", "nsa", "partner"];

/// What llvm-mc has shown about one form of an operation.
pub struct ObservedForm {
    pub spelling: String,
    pub suffix: String,
    /// In the order of the text.
    pub operands: Vec<ObservedOperand>,
    /// For each field; `None` where nothing can be said.
    pub uses: Vec<Option<Use>>,
    pub list: Option<u32>,
}

pub struct ObservedOperand {
    pub field: String,
    pub registers: u32,
    /// `None` if the operand takes no constant that would show its type.
    pub ty: Option<&'static str>,
    pub classes: Classes,
    /// The classes that could be tried.
    pub tried: Classes,
    position: usize,
}

/// A valid instruction whose fields are changed one at a time.
struct Experiment<'a> {
    oracle: &'a mut Oracle,
    layout: &'a Layout,
    base: u128,
    /// The text of `base`.
    text: String,
    /// Whether a literal always follows, as in `v_fmaak_f32`.
    has_constant: bool,
}

/// `None` if LLVM does not know the form, or has yet to answer.
pub fn observe(oracle: &mut Oracle, layout: &Layout, opcode: u32) -> Option<ObservedForm> {
    let mut experiment = Experiment { oracle, layout, base: 0, text: String::new(), has_constant: false };
    experiment.find_base(opcode)?;
    let (spelling, suffix) = text::mnemonic(&experiment.text);
    let mut seen =
        ObservedForm { spelling: spelling.into(), suffix: suffix.into(), operands: vec![], uses: vec![], list: None };
    for field in &layout.fields {
        let used = match field.classes {
            _ if field.bits.width == 0 || ALWAYS_PRESENT.contains(&field.meaning()) => None,
            Some(_) => experiment.operand(field, &mut seen),
            None => experiment.modifier(field, &mut seen),
        };
        seen.uses.push(used);
    }
    experiment.add_implied_operands(&mut seen);
    seen.operands.sort_by_key(|operand| operand.position);
    prefer_widest_layout(layout, &mut seen.uses);
    experiment.find_usual_values(&mut seen);
    Some(seen)
}

impl Experiment<'_> {
    fn ask(&mut self, bits: u128, extra: &[u32], detailed: bool) -> Option<Rc<Answer>> {
        let words = (0..self.layout.words).map(|word| (bits >> (32 * word)) as u32).chain(extra.iter().copied());
        self.oracle.ask(Question { words: words.collect(), wave64: self.layout.wave == Some(64), detailed })
    }

    /// The half of a dual instruction that is being observed, or all of any other.
    fn own<'t>(&self, text: &'t str) -> &'t str {
        text.split_once(" :: ").map_or(text, |(x, y)| if self.layout.family.ends_with('x') { x } else { y })
    }

    /// The text, if it is still the same operation in the same form.
    fn text(&mut self, bits: u128, literal: Option<u32>) -> Option<String> {
        let extra: &[u32] = if self.has_constant { &[PAD, PAD] } else { literal.as_slice() };
        let answer = self.ask(bits, extra, false).filter(|answer| !answer.leftovers)?;
        let text = self.own(&answer.text);
        (text::mnemonic(text) == text::mnemonic(&self.text)).then(|| text.to_owned())
    }

    fn find_base(&mut self, opcode: u32) -> Option<()> {
        let layout = self.layout;
        let plain = [Vec::new()];
        for values in if layout.tries.is_empty() { &plain } else { &layout.tries[..] } {
            let set = |bits, (name, value): &(String, u32)| {
                layout.field(name).map_or(bits, |field| field.bits.set(bits, *value))
            };
            let bits = values.iter().fold(layout.instruction(opcode), set);
            let answer = self.ask(bits, &[PAD, PAD], false)?;
            let has_constant = answer.text.contains("7b7b");
            if !answer.text.is_empty()
                && !answer.leftovers
                && (answer.pads == 2 || has_constant && layout.extension.is_none())
            {
                (self.base, self.text, self.has_constant) = (bits, self.own(&answer.text).to_owned(), has_constant);
                return Some(());
            }
        }
        None
    }

    fn unused(&self, field: &Field, changed: Option<&str>) -> Option<Use> {
        match changed {
            _ if field.default == Use::Absent => Some(Use::Absent),
            Some(text) if text == self.text => Some(Use::Ignored(0)),
            _ => Some(Use::Fixed(field.bits.get(self.base))),
        }
    }

    fn modifier(&mut self, field: &Field, seen: &mut ObservedForm) -> Option<Use> {
        let (name, value) = (field.meaning(), field.bits.get(self.base));
        // An alternative layout must account for all its bits. The mask of an image operation must not be empty.
        let flips = match name {
            "dmask" => 1..2,
            _ if field.default == Use::Absent => 0..field.bits.width,
            _ => 0..1,
        };
        let texts: Vec<_> = flips.map(|bit| self.text(field.bits.set(self.base, value ^ 1 << bit), None)).collect();
        let shown = |text: &String| *text != self.text && (text::shows(name, text) || text::shows(name, &self.text));
        if texts.iter().all(|text| text.as_ref().is_some_and(shown)) {
            // Some operations show `op_sel` only by the halves of their registers.
            let unlisted = name.starts_with("op_sel").then_some(0);
            seen.list = seen.list.max(texts[0].as_deref().and_then(text::list_length).or(unlisted));
            return Some(Use::On);
        }
        match &texts[0] {
            None if value != 0 && text::shows(name, &self.text) => Some(Use::Required(value)),
            Some(text) if *text != self.text && field.default != Use::On && field.condition.is_none() => None,
            changed => self.unused(field, changed.as_deref()),
        }
    }

    fn operand(&mut self, field: &Field, seen: &mut ObservedForm) -> Option<Use> {
        let general = field.bits.width >= 9;
        let mut base = self.base;
        if field.name == "addr" && self.text.starts_with("scratch_") && self.layout.field("sve").is_none() {
            // Here the address is in a VGPR only if it is not in an SGPR.
            let off = if self.oracle.chip().starts_with("gfx9") { 127 } else { 125 };
            base = self.layout.field("base")?.bits.set(base, off);
        }
        let marked = self.text(field.bits.set(base, if general { VGPR + MARK } else { MARK }), None);
        let found = marked.as_deref().and_then(|text| {
            let is_marked =
                |(position, operand)| Some((position, text::register(operand).filter(|found| found.first == MARK)?));
            text::operands(text).into_iter().enumerate().find_map(is_marked)
        });
        let Some((position, register)) = found else {
            return match marked {
                Some(text) if text::shows("bitop3", &text) && !text::shows("bitop3", &self.text) => None,
                Some(text) if text != self.text && field.default != Use::Absent => self.immediate(field, seen),
                _ if self.text.contains("gpr_idx(") && field.name != "src0" => self.immediate(field, seen),
                changed => self.unused(field, changed.as_deref()),
            };
        };

        let mut operand = ObservedOperand {
            field: field.name.clone(),
            registers: register.count,
            ty: None,
            classes: Classes::default().with('h', register.half),
            tried: Classes::default().with('h', true),
            position,
        };
        self.classes(field, base, register.file, &mut operand);
        if operand.classes.has('i') {
            operand.ty = self.constant_type(field, &operand);
        }
        seen.operands.push(operand);
        Some(Use::Operand)
    }

    /// The operand's text, unless LLVM complains about it.
    fn accepted(&mut self, bits: u128, literal: Option<u32>, position: usize) -> Option<String> {
        let text = self.text(bits, literal)?;
        text::operands(&text).get(position).filter(|operand| !operand.contains("/*")).map(|&operand| operand.to_owned())
    }

    fn classes(&mut self, field: &Field, base: u128, file: char, operand: &mut ObservedOperand) {
        let (general, vector) = (field.bits.width >= 9, file != 's');
        let offset = if general { VGPR } else { 0 };
        let swapped = self.oracle.chip().starts_with("gfx11") || self.oracle.chip().starts_with("gfx12");
        let (m0, null) = if swapped { (125, 124) } else { (124, 125) };
        let mut tries = Vec::new();
        if vector {
            tries.push((file, field.bits.set(base, offset + MARK)));
            tries.extend(field.acc.map(|acc| ('a', field.bits.set(base | 1 << acc, offset + MARK))));
            let chip = self.oracle.chip();
            if operand.registers > 1
                && ["gfx90a", "gfx94", "gfx9-4", "gfx95", "gfx125"].iter().any(|name| chip.starts_with(name))
            {
                tries.push(('o', field.bits.set(base, offset + MARK + 1)));
            }
        }
        if general || !vector {
            let codes = [
                ('s', MARK, 16),
                ('m', m0, 1),
                ('e', 126, 2),
                ('n', null, 8),
                ('p', 235, 2),
                ('i', ONE, 32),
                ('d', 254, 1),
            ];
            let has_literal64 = self.oracle.chip().starts_with("gfx125");
            let possible = codes.into_iter().filter(|&(class, code, widest)| {
                field.bits.can_hold(code)
                    && operand.registers <= widest
                    && !(class == 'd' && (has_literal64 || !general))
            });
            // Runs of 32 SGPRs do not exist, and crash LLVM.
            tries.extend(possible.map(|(class, code, _)| (class, field.bits.set(base, code))));
            if self.layout.literal && field.bits.can_hold(LITERAL) {
                tries.push(('k', field.bits.set(base, LITERAL)));
            }
        }
        for (class, bits) in tries {
            let text = self.accepted(bits, (class == 'k').then_some(0x1234), operand.position);
            let accepted = text.is_some_and(|text| match class {
                'v' | 'a' | 's' => text.trim_start_matches('[').starts_with(class),
                _ => class == 'o' || text::register(&text).is_none(),
            });
            operand.classes = operand.classes.with(class, accepted || operand.classes.has(class));
            operand.tried = operand.tried.with(class, true);
        }
        operand.tried = operand.tried.with('v', true).with('a', true);
    }

    fn constant_type(&mut self, field: &Field, operand: &ObservedOperand) -> Option<&'static str> {
        let one = field.bits.set(self.base, ONE);
        let literal = operand.classes.has('k') && !self.has_constant;
        let literals = [0x1234_5678, 0x3ff0_0000].map(|value| {
            literal.then(|| self.accepted(field.bits.set(self.base, LITERAL), Some(value), operand.position)).flatten()
        });
        let printed = self.accepted(one, None, operand.position);
        let details = self.ask(one, if self.has_constant { &[PAD, PAD] } else { &[] }, true)?;
        let is = |value: u64| details.details.contains(&format!("Imm:{value}>"));
        let spelling = text::mnemonic(&self.text).0;
        let named = text::named_types(spelling).1;
        let pairs = operand.registers > 1
            || spelling.contains("_pk_") && self.layout.encoding != "Vop3"
            || spelling.contains("dot2") && field.name != "src2";
        let whole = literals[0].as_ref().map_or(pairs, |text| text == "0x12345678");
        Some(match printed?.as_str() {
            "0x3c00" => "b16",
            _ if is(0x3c00_3c00) => "splatf16",
            _ if is(0x3c00) => {
                if whole {
                    "pkf16"
                } else {
                    "f16"
                }
            }
            _ if is(0x3f80) => {
                if pairs {
                    "pkbf16"
                } else {
                    "bf16"
                }
            }
            _ if is(0x3ff0 << 48) => match literals[1].as_ref().map_or(named == "f64", |text| text == "1.0") {
                true => "f64",
                false if named == "i64" || spelling.contains("_i64_") => "i64",
                false => "b64",
            },
            _ if pairs && matches!(named, "i16" | "u16" | "b16") && operand.registers == 1 => "pk16",
            _ if named.starts_with('f') => "f32",
            _ => "b32",
        })
    }

    fn immediate(&mut self, field: &Field, seen: &mut ObservedForm) -> Option<Use> {
        let [zero, one, large] =
            [0, 1, 69].map(|value| self.text(field.bits.set(self.base, value), None).unwrap_or_default());
        let (before, after) = (text::operands(&zero), text::operands(&one));
        let position = (0..after.len()).find(|&at| before.get(at) != after.get(at)).unwrap_or(0);
        let ty = match text::immediate_type([&zero, &one, &large]) {
            "attr" if field.name != "imm" => "slot",
            ty => ty,
        };
        let none = Classes::default();
        seen.operands.push(ObservedOperand {
            field: field.name.clone(),
            registers: 1,
            ty: Some(ty),
            classes: none,
            tried: none,
            position,
        });
        Some(Use::Operand)
    }

    /// Adds the operands that no field holds.
    fn add_implied_operands(&mut self, seen: &mut ObservedForm) {
        let mut add = |field: &str, ty, position| {
            let none = Classes::default();
            let registers = if ty == "f64" { 2 } else { 1 };
            seen.operands.push(ObservedOperand {
                field: field.into(),
                registers,
                ty: Some(ty),
                classes: none,
                tried: none,
                position,
            });
        };
        if let Some(position) = text::operands(&self.text).iter().position(|operand| operand.contains("7b7b")) {
            let named = ["f16", "f32", "f64"].into_iter().find(|ty| seen.spelling.ends_with(ty));
            add("k", named.unwrap_or("b32"), position);
        }
        if self.layout.family.starts_with("dual_") && seen.spelling.contains("cndmask") {
            add("src2", "mask", usize::MAX);
        }
    }

    /// Learns what assemblers write into ignored fields, from LLVM's encoding of what it has disassembled.
    fn find_usual_values(&mut self, seen: &mut ObservedForm) {
        if !seen.uses.iter().any(|used| matches!(used, Some(Use::Ignored(_)))) {
            return;
        }
        let Some(answer) = self.ask(self.base, if self.has_constant { &[PAD, PAD] } else { &[] }, true) else { return };
        let encoded =
            encoding(&answer.details).into_iter().take(4).rev().fold(0, |bits, word| bits << 32 | u128::from(word));
        for (field, used) in self.layout.fields.iter().zip(&mut seen.uses) {
            if let Some(Use::Ignored(value)) = used {
                *value = field.bits.get(encoded);
            }
        }
    }
}

/// Where a modifier has a narrow and a wide layout, the narrow one fits whenever the wide one does.
fn prefer_widest_layout(layout: &Layout, uses: &mut [Option<Use>]) {
    for (index, field) in layout.fields.iter().enumerate() {
        let wider = |(other, used): (&Field, &Option<Use>)| {
            other.meaning() == field.meaning() && other.bits.width > field.bits.width && *used == Some(Use::On)
        };
        if layout.fields.iter().zip(uses.iter()).any(wider) {
            uses[index] = Some(Use::Absent);
        }
    }
}
