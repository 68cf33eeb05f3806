//! `cargo xtask isa learn`: finds every operation of a column, observes its forms, and infers a signature from them.

mod completeness;
mod observe;
mod oracle;
mod signature;
mod text;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;

use anyhow::{Result, ensure};
use wavetap_isa_spec::{Cell, ColumnSet, Description, Layout, Operation, Signature};

use super::description_folder;
use crate::conformance::Depth;
use observe::observe;
use oracle::Oracle;

#[derive(clap::Args)]
pub struct Options {
    /// The columns to learn, as the description spells them [default: all]
    columns: Option<String>,
    /// Write nothing; list what differs from the tables, and fail if anything does
    #[arg(long)]
    check: bool,
    /// Another llvm-mc to ask, such as a newer one
    #[arg(long, value_name = "PROGRAM")]
    llvm_mc: Option<String>,
}

/// The conformance check: learning again would change nothing.
pub fn check_tables(depth: Depth) -> Result<String> {
    let columns = if depth == Depth::Full { "gfx8.." } else { "gfx942,gfx1200" };
    Options { columns: Some(columns.into()), check: true, llvm_mc: None }.run()?;
    Ok(format!("every operation and signature of {columns}"))
}

/// A cell of `operations.txt`, with its whole signature in place of the signature's name.
type LearnedCell = (Cell, Signature);

impl Options {
    pub fn run(self) -> Result<()> {
        let description = Description::read(&description_folder())?;
        let columns = description.columns.parse(self.columns.as_deref().unwrap_or("gfx8.."))?;
        let mut rows: BTreeMap<String, Vec<LearnedCell>> = BTreeMap::new();
        for operation in &description.operations {
            let found =
                operation.cells.iter().map(|cell| (cell.clone(), description.signatures[&cell.signature].clone()));
            rows.insert(operation.name.clone(), found.collect());
        }
        let before = facts(&rows, columns, &description);

        for column in columns.iter() {
            let chip = &description.columns.0[column].chips[0];
            let found = learn_column(&description.layouts[column], column, Oracle::new(chip, self.llvm_mc.as_deref()));
            eprintln!("{chip}: {} operations", found.len());
            rows.values_mut().for_each(|cells| cells.retain(|(cell, _)| cell.column != column));
            for found in found {
                rows.entry(row_of(&found.0, &description)).or_default().push(found);
            }
        }

        let missing = completeness::missing(&rows, columns, &description, self.llvm_mc.as_deref())?;
        missing.iter().for_each(|missing| eprintln!("{missing}: encodings.txt needs a layout or a `try` for it"));
        let after = facts(&rows, columns, &description);
        if self.check {
            let mut differences: Vec<String> = after.difference(&before).map(|fact| format!("{fact} (LLVM)")).collect();
            differences.extend(before.difference(&after).map(|fact| format!("{fact} (the tables)")));
            differences.sort();
            ensure!(differences.is_empty(), "the tables and LLVM differ:\n{}", differences.join("\n"));
            ensure!(missing.is_empty(), "the tables lack {} operations", missing.len());
            return Ok(());
        }
        write(rows, &description)
    }
}

/// One line of text for each cell, so that two versions of the tables can be compared.
fn facts(rows: &BTreeMap<String, Vec<LearnedCell>>, columns: ColumnSet, description: &Description) -> HashSet<String> {
    let cells = rows.values().flatten().filter(|(cell, _)| columns.contains(cell.column));
    let fact = |(cell, signature): &LearnedCell| {
        let column = &description.columns.0[cell.column].name;
        format!("{column} {} {}:{} {signature}", cell.spelling, cell.family, cell.opcode)
    };
    cells.map(fact).collect()
}

/// The row that has this spelling in the nearest column.
fn row_of(cell: &Cell, description: &Description) -> String {
    let distance = |operation: &Operation| {
        let same = operation.cells.iter().filter(|old| old.spelling == cell.spelling);
        same.map(|old| old.column.abs_diff(cell.column)).min()
    };
    let nearest =
        description.operations.iter().filter_map(|operation| Some((distance(operation)?, &operation.name))).min();
    nearest.map_or_else(|| cell.spelling.replace("v_dual_", "v_"), |(_, name)| name.clone())
}

fn learn_column(layouts: &[Layout], column: usize, mut oracle: Oracle) -> Vec<LearnedCell> {
    let mut families: Vec<&str> = layouts.iter().map(|layout| layout.family.as_str()).collect();
    let mut seen = HashSet::new();
    families.retain(|&family| seen.insert(family));

    // Families share encodings: the first to recognise an instruction owns it.
    let mut owned = HashSet::new();
    let mut found = Vec::new();
    for family in families {
        let forms: Vec<&Layout> = layouts.iter().filter(|layout| layout.family == family).collect();
        let key = |opcode| (forms[0].mask, forms[0].instruction(opcode), forms[0].opcode.mask(), forms[0].wave);
        let count = forms.iter().map(|form| 1u32 << form.opcode.width).min().unwrap_or(0);
        let opcodes: Vec<u32> = (0..count).filter(|&opcode| !owned.contains(&key(opcode))).collect();
        let observed = oracle.solve(&opcodes, |oracle, &opcode| {
            let free = |form: &Layout| !is_shadowed(form, opcode, layouts);
            forms.iter().map(|form| free(form).then(|| observe(oracle, form, opcode)).flatten()).collect::<Vec<_>>()
        });
        for (opcode, mut shapes) in opcodes.into_iter().zip(observed) {
            let Some(spelling) = shapes.iter().flatten().next().map(|shape| shape.spelling.clone()) else { continue };
            let claims = |layout: &Layout| layout.only.iter().any(|pattern| pattern.matches(&spelling));
            if !(claims(forms[0]) || forms[0].only.is_empty() && !layouts.iter().any(claims)) {
                continue;
            }
            for shape in &mut shapes {
                if let Some(other) = shape.take_if(|shape| shape.spelling != spelling) {
                    eprintln!("{family} {opcode} is {spelling} and also {}, which is left out", other.spelling);
                }
            }
            owned.insert(key(opcode));
            let cell = Cell { column, family: family.into(), signature: String::new(), spelling, opcode };
            found.push((cell, signature::infer(&forms, &shapes)));
        }
    }
    found
}

/// Whether the opcode's bits are what identifies another encoding, as SOP2's highest ones are.
fn is_shadowed(form: &Layout, opcode: u32, layouts: &[Layout]) -> bool {
    const PREFIX: u128 = 0xff80_0000;
    layouts.iter().any(|other| {
        let (mask, own) = (other.mask & PREFIX, form.mask & PREFIX);
        other.words < 4 && mask & own == own && mask != own && form.instruction(opcode) & mask == other.value & mask
    })
}

fn write(rows: BTreeMap<String, Vec<LearnedCell>>, description: &Description) -> Result<()> {
    let mut names: HashMap<Signature, String> = HashMap::new();
    let (mut signatures, mut operations) = (Vec::new(), Vec::new());
    for (name, mut found) in rows.into_iter().filter(|(_, found)| !found.is_empty()) {
        found.sort_by_key(|(cell, _)| (cell.family.starts_with("dual").then(|| cell.family.clone()), cell.column));
        let mut fresh = 0;
        for (cell, signature) in &mut found {
            cell.signature.clone_from(names.entry(signature.clone()).or_insert_with(|| {
                fresh += 1;
                let label = if fresh == 1 { name.clone() } else { format!("{name}.{fresh}") };
                signatures.push(format!("{label:31} {signature}").trim_end().to_owned());
                label
            }));
        }
        operations.push(
            Operation { name, cells: found.into_iter().map(|(cell, _)| cell).collect() }.row(&description.columns),
        );
    }
    for (file, rows) in [("signatures.txt", signatures), ("operations.txt", operations)] {
        let path = description_folder().join(file);
        let old = fs::read_to_string(&path)?;
        let header: Vec<&str> = old.lines().take_while(|line| line.starts_with('#')).collect();
        fs::write(&path, format!("{}\n\n{}\n", header.join("\n"), rows.join("\n")))?;
    }
    Ok(())
}
