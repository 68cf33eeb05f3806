//! Turns the files in `description` into the arrays that `src/tables.rs` declares.

mod effects;
mod facts;
mod semantics;
mod shape;
mod source;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use wavetap_isa_spec::{Description, Layout, Operation, Rule};

use crate::facts::Facts;
use crate::shape::{FieldFacts, Shapes};
use crate::source::{Pool, camel_case, words};

#[derive(Default)]
struct Tables {
    shapes: Shapes,
    effects: Pool,
    semantics: Pool,
    /// For each operation, its index in `semantics`.
    semantics_of_op: Vec<String>,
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
    if let Err(error) = generate(Path::new("description")) {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}

fn generate(folder: &Path) -> Result<(), Box<dyn Error>> {
    let description = Description::read(folder)?;
    let tables = Tables::of(&description, &description.read_rules(folder)?)?;
    let out = PathBuf::from(std::env::var_os("OUT_DIR").ok_or("cargo must set OUT_DIR")?);
    std::fs::write(out.join("op.rs"), operations(&description))?;
    Ok(std::fs::write(out.join("tables.rs"), tables.source())?)
}

fn operations(description: &Description) -> String {
    let rows = description
        .operations
        .iter()
        .map(|operation| format!("{} {:?}\n", camel_case(&operation.name), operation.name));
    format!("operations! {{\n{}}}", rows.collect::<String>())
}

impl Tables {
    /// The error has a line for each operation whose facts are wrong or incomplete.
    fn of(description: &Description, rules: &[Rule]) -> Result<Tables, String> {
        let (mut tables, mut errors) = (Tables::default(), Vec::new());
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
            let op = camel_case(&operation.name);
            let facts_of_cells = tables.add_facts(operation, rules, description).unwrap_or_else(|problem| {
                errors.push(format!("{} {problem} (see crates/isa/description/effects.txt)", operation.name));
                Vec::new()
            });
            for (cell, (effects, field_facts)) in operation.cells.iter().zip(facts_of_cells) {
                let signature = &description.signatures[&cell.signature];
                let layouts = description.layouts[cell.column].iter().zip(&ids[cell.column]);
                for (layout, id) in
                    layouts.filter(|(layout, _)| layout.family == cell.family && signature.exists(layout))
                {
                    let (shape, suffix) =
                        shapes.entry((id, &cell.signature, field_facts.clone())).or_insert_with(|| {
                            let shape = signature.shape(layout);
                            (tables.shapes.add(layout, &shape, &field_facts), shape.suffix)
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
        if errors.is_empty() { Ok(tables) } else { Err(errors.join("\n")) }
    }

    /// Adds the operation's semantics. Gives each of its cells the index of its effects, and the facts about its fields.
    fn add_facts(
        &mut self,
        operation: &Operation,
        rules: &[Rule],
        description: &Description,
    ) -> facts::Result<Vec<(usize, FieldFacts)>> {
        let is_operation = |name: &str| description.operations.iter().any(|other| other.name == name);
        let rows: Vec<_> = rules.iter().filter_map(|rule| Some((rule, rule.facts_of(&operation.name)?))).collect();
        // Most cells of an operation are covered by the same rows, so each set of rows is added up once.
        let (mut known, mut semantics, mut of_cells) = (HashMap::new(), None, Vec::new());
        for cell in &operation.cells {
            let covering: Vec<usize> = (0..rows.len()).filter(|&row| rows[row].0.covers(cell)).collect();
            of_cells.push(match known.entry(covering) {
                Entry::Occupied(entry) => Clone::clone(entry.get()),
                Entry::Vacant(entry) => {
                    let given = entry.key().iter().flat_map(|&row| &rows[row].1);
                    let facts = Facts::gather(given.map(|(key, value)| (*key, value.as_str())))?;
                    let index = self.semantics.add(semantics::source(&facts, is_operation)?);
                    if semantics.replace(index).is_some_and(|earlier| earlier != index) {
                        return Err("has `is` or arithmetic facts that differ between instruction sets".into());
                    }
                    entry.insert((self.effects.add(effects::source(&facts)?), FieldFacts::of(&facts))).clone()
                }
            });
        }
        self.semantics_of_op.push(semantics.ok_or("is in no instruction set")?.to_string());
        Ok(of_cells)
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
            ("SLOTS", "&[Slot]", &self.shapes.slots.items),
            ("MODIFIERS", "&[ModifierField]", &self.shapes.modifiers.items),
            ("SHAPES", "Shape", &self.shapes.shapes.items),
            ("EFFECTS", "Effects", &self.effects.items),
            ("SEMANTICS", "Semantics", &self.semantics.items),
            ("SEMANTICS_OF_OP", "u16", &self.semantics_of_op),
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
