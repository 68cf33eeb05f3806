//! Turns the files in `description` into the arrays that `src/tables.rs` declares.

mod effects;
mod shape;

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use wavetap_isa_spec::{Description, Layout};

/// An array of Rust expressions in which each stands once.
#[derive(Default)]
struct Pool {
    indices: HashMap<String, usize>,
    items: Vec<String>,
}

impl Pool {
    fn add(&mut self, item: String) -> usize {
        *self.indices.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

#[derive(Default)]
struct Tables {
    slots: Pool,
    modifiers: Pool,
    shapes: Pool,
    effects: Pool,
    forms: Pool,
    patterns: Pool,
    /// Runs of form numbers, indexed by opcode.
    opcodes: Vec<u16>,
    opcode_runs: HashMap<Vec<u16>, usize>,
    columns: Vec<String>,
}

const NO_FORM: u16 = u16::MAX;

fn main() {
    println!("cargo::rerun-if-changed=description");
    let description = Description::read(Path::new("description")).unwrap_or_else(|error| {
        println!("cargo::error={error}");
        std::process::exit(1)
    });
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for (file, text) in [("op.rs", operations(&description)), ("tables.rs", Tables::of(&description).source())] {
        std::fs::write(out.join(file), text).expect("OUT_DIR is writable");
    }
}

fn camel_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn words(bits: u128) -> String {
    format!("{:?}", [0, 32, 64, 96].map(|shift| (bits >> shift) as u32))
}

fn operations(description: &Description) -> String {
    let rows = description
        .operations
        .iter()
        .map(|operation| format!("{} {:?}\n", camel_case(&operation.name), operation.name));
    format!("operations! {{\n{}}}", rows.collect::<String>())
}

impl Tables {
    fn of(description: &Description) -> Tables {
        let mut tables = Tables::default();
        // Columns share most layouts, and operations most signatures, so each pair is worked out once.
        let mut distinct: HashMap<&Layout, usize> = HashMap::new();
        let mut identify = |layout| {
            let next = distinct.len();
            *distinct.entry(layout).or_insert(next)
        };
        let ids: Vec<Vec<usize>> =
            description.layouts.iter().map(|all| all.iter().map(&mut identify).collect()).collect();
        let mut shapes = HashMap::new();

        // For each column: its forms, each with layout and opcode, ordered by operation.
        let mut placed = vec![Vec::new(); description.columns.0.len()];
        for operation in &description.operations {
            let rules: Vec<_> = description.rules.iter().filter(|rule| rule.names(&operation.name)).collect();
            let op = camel_case(&operation.name);
            for cell in &operation.cells {
                let facts = effects::Facts::gather(rules.iter().copied().filter(|rule| rule.covers(cell)));
                let effects = tables.effects.add(facts.source());
                let signature = &description.signatures[&cell.signature];
                let layouts = description.layouts[cell.column].iter().zip(&ids[cell.column]);
                for (layout, id) in
                    layouts.filter(|(layout, _)| layout.family == cell.family && signature.exists(layout))
                {
                    let (shape, suffix) =
                        shapes.entry((id, &cell.signature, facts.roles.clone())).or_insert_with(|| {
                            let shape = signature.shape(layout);
                            (tables.add_shape(layout, &shape, &facts.roles), shape.suffix)
                        });
                    let (spelling, bits) = (&cell.spelling, words(layout.instruction(cell.opcode)));
                    let form = format!("Form::new(Op::{op}, \"{spelling}{suffix}\", {shape}, {effects}, {bits})");
                    let form = u16::try_from(tables.forms.add(form)).expect("forms are numbered in 16 bits");
                    placed[cell.column].push((layout, cell.opcode + layout.opcode_offset, form));
                }
            }
        }
        for (column, placed) in description.columns.0.iter().zip(placed) {
            let patterns = [32, 64].map(|wave| tables.add_patterns(&placed, wave));
            let forms: Vec<u16> = placed.iter().map(|&(.., form)| form).collect();
            let chips = &column.chips;
            tables
                .columns
                .push(format!("Column {{ chips: &{chips:?}, forms: &{forms:?}, patterns: [{}] }}", patterns.join(",")));
        }
        tables
    }

    /// For each value of the top nine bits, the patterns that could match, the most specific first.
    fn add_patterns(&mut self, placed: &[(&Layout, u32, u16)], wave: u32) -> String {
        let mut groups: Vec<(&Layout, Vec<u16>)> = Vec::new();
        for &(layout, opcode, form) in placed.iter().filter(|(layout, ..)| layout.wave.is_none_or(|only| only == wave))
        {
            let same = |(other, _): &(&Layout, _)| {
                (other.mask, other.value, &other.opcode) == (layout.mask, layout.value, &layout.opcode)
            };
            let index = groups.iter().position(same).unwrap_or_else(|| {
                groups.push((layout, vec![NO_FORM; 1 << layout.opcode.width]));
                groups.len() - 1
            });
            let old = std::mem::replace(&mut groups[index].1[opcode as usize], form);
            assert!(
                old == NO_FORM,
                "{} and {} share an opcode",
                self.forms.items[old as usize],
                self.forms.items[form as usize]
            );
        }
        // The X half of a dual instruction comes right before its Y half.
        groups.sort_by_key(|(layout, _)| (std::cmp::Reverse(layout.mask.count_ones()), layout.family.clone()));
        let mut patterns = Vec::new();
        for (layout, forms) in groups {
            let forms = *self.opcode_runs.entry(forms).or_insert_with_key(|forms| {
                self.opcodes.extend(forms);
                self.opcodes.len() - forms.len()
            });
            let (mask, value, opcode) = (words(layout.mask), words(layout.value), shape::field(&layout.opcode));
            let pattern = format!("Pattern {{ mask: {mask}, value: {value}, opcode: {opcode}, forms: {forms} }}");
            patterns.push((layout, self.patterns.add(pattern)));
        }
        let lists = (0..512u128).map(|prefix| {
            let fits = |layout: &Layout| (prefix << 23 ^ layout.value) & layout.mask & 0xff80_0000 == 0;
            patterns.iter().filter(|(layout, _)| fits(layout)).map(|&(_, index)| index).collect::<Vec<_>>()
        });
        let (mut starts, mut all) = (vec![0], Vec::new());
        for list in lists {
            all.extend(list);
            starts.push(all.len());
        }
        format!("Patterns {{ starts: &{starts:?}, candidates: &{all:?} }}")
    }

    fn source(&self) -> String {
        let opcodes: Vec<String> = self.opcodes.iter().map(u16::to_string).collect();
        let mut source = String::new();
        for (name, ty, items) in [
            ("SLOTS", "&[Slot]", &self.slots.items),
            ("MODIFIERS", "&[ModifierField]", &self.modifiers.items),
            ("SHAPES", "Shape", &self.shapes.items),
            ("EFFECTS", "Effects", &self.effects.items),
            ("FORMS", "Form", &self.forms.items),
            ("PATTERNS", "Pattern", &self.patterns.items),
            ("OPCODES", "u16", &opcodes),
            ("COLUMNS", "Column", &self.columns),
        ] {
            let _ = writeln!(source, "pub(crate) static {name}: [{ty}; {}] = [\n{}];", items.len(), items.join(",\n"));
        }
        source
    }
}
