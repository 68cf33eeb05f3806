//! Prints the summary of a report: a few tables, each with the busiest rows first.

use std::cmp::Reverse;
use std::io::{self, Write};

use wavetap_object::demangle;
use wavetap_object::sources::Sources;
use wavetap_tools::report::{Function, Traffic};
use wavetap_tools::{Report, Tool};

use super::caveats;
use super::cells::{PROFILE_HEADINGS, TRAFFIC_HEADINGS, grouped, percent, profile_cells, traffic_cells};
use super::table::{self, build_number, file_and_line, short_name, source_text};

pub(super) fn write(out: &mut dyn Write, report: &Report, rows: usize, sources: &mut Sources) -> io::Result<()> {
    let mut summary = Summary { out, report, rows, sources };
    caveats::write(summary.out, report, rows)?;
    if report.functions.is_empty() {
        let reason = if report.partial_because.is_empty() { ": no instrumented kernel ran" } else { "" };
        return writeln!(summary.out, "Nothing was counted{reason}.");
    }
    let has_profile = report.tools.contains(&Tool::Profile);
    if has_profile {
        summary.profile()?;
    }
    if report.tools.contains(&Tool::Memtrace) {
        write!(summary.out, "{}", if has_profile { "\n" } else { "" })?;
        summary.memtrace()?;
    }
    Ok(())
}

struct Summary<'a> {
    out: &'a mut dyn Write,
    report: &'a Report,
    rows: usize,
    sources: &'a mut Sources,
}

impl Summary<'_> {
    fn profile(&mut self) -> io::Result<()> {
        let (report, total) = (self.report, self.report.counts());
        let (instructions, fullness) = (grouped(total.wave_instructions), percent(total.fullness().unwrap_or(0.0)));
        writeln!(self.out, "Profile: {instructions} wave instructions, with {fullness} of their lanes active")?;
        let [a, b, c] = PROFILE_HEADINGS;

        self.table([a, b, c, "build", "target", "kernel"], 4, &report.kernels(), |_, &(kernel, counts)| {
            let [a, b, c] = profile_cells(counts, total);
            [a, b, c, build_number(kernel.build), kernel.target.to_owned(), demangle(kernel.name).into_owned()]
        })?;

        if !report.functions.iter().all(Function::is_kernel) {
            let mut functions: Vec<_> = report.functions.iter().map(|it| (it, it.counts())).collect();
            functions.sort_by_key(|(_, counts)| Reverse(counts.wave_instructions));
            self.table([a, b, c, "build", "function", "called in"], 4, &functions, |_, &(function, counts)| {
                let [a, b, c] = profile_cells(counts, total);
                let kernel = if function.is_kernel() { String::new() } else { short_name(&function.kernel) };
                [a, b, c, build_number(function.build), short_name(&function.name), kernel]
            })?;
        }

        self.table([a, b, c, "build", "class"], 4, &report.classes(), |_, &((class, number), counts)| {
            let [a, b, c] = profile_cells(counts, total);
            [a, b, c, build_number(number), class.replace('_', " ").replace("alu", "ALU").replace("lds", "LDS")]
        })?;

        let lines = report.lines();
        if lines.iter().any(|((line, _), _)| line.is_some()) {
            self.table([a, b, c, "build", "line", "source"], 4, &lines, |sources, &((line, number), counts)| {
                let [a, b, c] = profile_cells(counts, total);
                [a, b, c, build_number(number), file_and_line(line), source_text(sources, line)]
            })?;
        }

        let blocks = report.functions.iter().flat_map(|function| function.blocks.iter().map(move |it| (function, it)));
        let mut blocks: Vec<_> = blocks.filter(|(_, block)| block.waves > 0).collect();
        blocks.sort_by_cached_key(|(function, block)| Reverse(function.counts_in(block).wave_instructions));
        self.table([a, b, c, "waves", "build", "block", "in", "from"], 5, &blocks, |_, &(function, block)| {
            let [a, b, c] = profile_cells(function.counts_in(block), total);
            let line = block.instructions.iter().find_map(|instruction| function.line(instruction));
            let from = line.map(|line| file_and_line(Some(line))).unwrap_or_default();
            let address = format!("{:#x}", block.address);
            [a, b, c, grouped(block.waves), build_number(function.build), address, short_name(&function.name), from]
        })
    }

    fn memtrace(&mut self) -> io::Result<()> {
        let report = self.report;
        let total: Traffic = report.accesses().map(|(_, access)| access).collect();
        let [bytes, lines, conflicts] = [total.bytes, total.cache_lines, total.bank_conflicts].map(grouped);
        writeln!(self.out, "Memory: {bytes} bytes, {lines} cache lines touched, {conflicts} LDS bank conflicts")?;
        let [a, b, c, d] = TRAFFIC_HEADINGS;

        let lines = report.traffic();
        if lines.iter().any(|((line, _), _)| line.is_some()) {
            self.table([a, b, c, d, "build", "line", "source"], 5, &lines, |sources, &((line, number), traffic)| {
                let [a, b, c, d] = traffic_cells(traffic);
                [a, b, c, d, build_number(number), file_and_line(line), source_text(sources, line)]
            })?;
        }

        let mut accesses: Vec<_> = report.accesses().collect();
        accesses.sort_by_cached_key(|&(_, access)| Reverse(Traffic::from_iter([access]).cost()));
        self.table([a, b, c, d, "build", "access", "at", "in", "from"], 5, &accesses, |_, &(function, access)| {
            let ([a, b, c, d], instruction) = (traffic_cells(Traffic::from_iter([access])), &access.instruction);
            let mnemonic = instruction.text.split(' ').next().unwrap_or_default().to_owned();
            let from = function.line(instruction).map(|line| file_and_line(Some(line))).unwrap_or_default();
            let address = format!("{:#x}", instruction.address);
            [a, b, c, d, build_number(function.build), mnemonic, address, short_name(&function.name), from]
        })
    }

    fn table<T, const N: usize>(
        &mut self,
        headings: [&str; N],
        numbers: usize,
        items: &[T],
        mut cells: impl FnMut(&mut Sources, &T) -> [String; N],
    ) -> io::Result<()> {
        table::write(self.out, self.rows, headings, numbers, items, |item| cells(self.sources, item))
    }
}
