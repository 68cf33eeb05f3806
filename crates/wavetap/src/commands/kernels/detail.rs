//! The details of a single kernel: its arguments and the fields of its descriptor.

use std::io::{self, Write};

use wavetap_object::{Field, KernelDescriptor, KernelDetail, KernelRow, UserSgpr};

use crate::terminal::{escape, write_table};

/// Writes the detail of the first row, if all rows are copies of one kernel.
pub(super) fn write_if_one_kernel(out: &mut dyn Write, rows: &[KernelRow]) -> io::Result<()> {
    let [KernelRow { kernel: first, detail }, others @ ..] = rows else { return Ok(()) };
    let Some(detail) = detail.as_ref().filter(|_| others.iter().all(|row| row.kernel.name == first.name)) else {
        return Ok(());
    };
    writeln!(out, "\nKernel     {}", escape(&first.demangled))?;
    writeln!(out, "Symbol     {}", escape(&first.name))?;
    writeln!(out, "Object     {}", first.uri)?;
    let choice = if others.is_empty() { "" } else { " (the first row; choose another with --target or by URI)" };
    writeln!(out, "Target     {}, wave{}{choice}", escape(&first.target), first.resources.wave_size)?;
    writeln!(out, "Entry      {:#x}", detail.entry)?;
    match (detail.required_workgroup_size, detail.max_workgroup_size) {
        (Some([x, y, z]), _) => writeln!(out, "Workgroup  exactly {x},{y},{z}")?,
        (None, Some(most)) => writeln!(out, "Workgroup  at most {most}")?,
        (None, None) => {}
    }
    write_arguments(out, detail)?;

    writeln!(out, "\nDescriptor at {:#x}", detail.descriptor_address)?;
    let descriptor = &detail.descriptor;
    let row = |name: &str, value: i64, meaning| [format!("  {name}"), value.to_string(), meaning];
    let mut table = vec![row("kernel_code_entry_byte_offset", descriptor.entry_offset(), String::new())];
    table.extend(descriptor.fields().map(|(field, value)| row(field.name(), value.into(), meaning(descriptor, field))));
    write_table(out, &[1], &table)?;
    detail.notes.iter().try_for_each(|note| writeln!(out, "  note: {note}"))
}

fn write_arguments(out: &mut dyn Write, detail: &KernelDetail) -> io::Result<()> {
    let Some(arguments) = &detail.arguments else { return writeln!(out, "\nArguments: unknown, there is no metadata") };
    writeln!(out, "\nArguments, {} bytes", detail.kernarg_size)?;
    let mut table = vec![["  OFFSET", "SIZE", "KIND", "DETAIL"].map(str::to_owned)];
    table.extend(arguments.iter().map(|argument| {
        let words = [argument.name.as_deref(), argument.type_name.as_deref(), argument.address_space, argument.access];
        let words: Vec<_> = words.into_iter().flatten().collect();
        [argument.offset.to_string(), argument.size.to_string(), argument.kind.to_owned(), words.join(", ")]
    }));
    if arguments.is_empty() { Ok(()) } else { write_table(out, &[0, 1], &table) }
}

/// Explains a field's encoded value, such as `24 VGPRs`. It is empty if the number speaks for itself.
fn meaning(descriptor: &KernelDescriptor, field: Field) -> String {
    let pick = |words: [&str; 4]| words[descriptor.get(field) as usize & 3].to_owned();
    let registers = |(value, first): (UserSgpr, u32)| format!("s[{first}:{}]", first + value.dwords() - 1);
    match field {
        Field::GranulatedWorkitemVgprCount => format!("{} VGPRs allocated", descriptor.vgprs()),
        Field::GranulatedWavefrontSgprCount => format!("{} SGPRs allocated", descriptor.sgprs()),
        Field::AccumOffset => format!("a0 is v{}", descriptor.accum_offset().unwrap_or(0)),
        Field::EnableVgprWorkitemId => pick(["x", "x, y", "x, y, z", "undefined"]),
        Field::FloatRoundMode32 | Field::FloatRoundMode16_64 => pick(["to nearest even", "up", "down", "toward zero"]),
        Field::FloatDenormMode32 | Field::FloatDenormMode16_64 => {
            pick(["flush inputs and results", "flush results", "flush inputs", "keep denormals"])
        }
        _ => descriptor.user_sgprs().find(|(value, _)| value.field() == field).map(registers).unwrap_or_default(),
    }
}
