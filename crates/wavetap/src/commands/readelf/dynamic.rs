//! Prints the dynamic section (`-d`), the histograms of the hash tables (`-I`) and symbol versions (`-V`).

use std::ffi::CStr;

use wavetap_object::Result;
use wavetap_object::elf::SectionKind;

use super::symbols::words;
use super::{Printer, plural, printable};

/// How an entry's value is shown.
#[derive(Clone, Copy)]
enum ValueFormat {
    Hex,
    Count,
    Bytes,
    Nothing,
    /// Another tag.
    Tag,
    /// A string, after this label.
    Name(&'static str),
    /// A label, and the name of each bit.
    Bits(&'static str, &'static str),
}

const STRTAB: u64 = 5;
const FLAGS: &str = "ORIGIN SYMBOLIC TEXTREL BIND_NOW STATIC_TLS";
const FLAGS_1: &str = "NOW GLOBAL GROUP NODELETE LOADFLTR INITFIRST NOOPEN ORIGIN DIRECT TRANS INTERPOSE NODEFLIB \
    NODUMP CONFALT ENDFILTEE DISPRELDNE DISPRELPND NODIRECT IGNMULDEF NOKSYMS NOHDR EDITED NORELOC SYMINTPOSE \
    GLOBAUDIT SINGLETON STUB PIE";

fn tag(tag: u64) -> Option<(&'static str, ValueFormat)> {
    Some(match tag {
        0 => ("NULL", ValueFormat::Hex),
        1 => ("NEEDED", ValueFormat::Name("Shared library")),
        2 => ("PLTRELSZ", ValueFormat::Bytes),
        3 => ("PLTGOT", ValueFormat::Hex),
        4 => ("HASH", ValueFormat::Hex),
        STRTAB => ("STRTAB", ValueFormat::Hex),
        6 => ("SYMTAB", ValueFormat::Hex),
        7 => ("RELA", ValueFormat::Hex),
        8 => ("RELASZ", ValueFormat::Bytes),
        9 => ("RELAENT", ValueFormat::Bytes),
        10 => ("STRSZ", ValueFormat::Bytes),
        11 => ("SYMENT", ValueFormat::Bytes),
        12 => ("INIT", ValueFormat::Hex),
        13 => ("FINI", ValueFormat::Hex),
        14 => ("SONAME", ValueFormat::Name("Library soname")),
        15 => ("RPATH", ValueFormat::Name("Library rpath")),
        16 => ("SYMBOLIC", ValueFormat::Hex),
        17 => ("REL", ValueFormat::Hex),
        18 => ("RELSZ", ValueFormat::Bytes),
        19 => ("RELENT", ValueFormat::Bytes),
        20 => ("PLTREL", ValueFormat::Tag),
        21 => ("DEBUG", ValueFormat::Hex),
        22 => ("TEXTREL", ValueFormat::Hex),
        23 => ("JMPREL", ValueFormat::Hex),
        24 => ("BIND_NOW", ValueFormat::Nothing),
        25 => ("INIT_ARRAY", ValueFormat::Hex),
        26 => ("FINI_ARRAY", ValueFormat::Hex),
        27 => ("INIT_ARRAYSZ", ValueFormat::Bytes),
        28 => ("FINI_ARRAYSZ", ValueFormat::Bytes),
        29 => ("RUNPATH", ValueFormat::Name("Library runpath")),
        30 => ("FLAGS", ValueFormat::Bits("", FLAGS)),
        32 => ("PREINIT_ARRAY", ValueFormat::Hex),
        33 => ("PREINIT_ARRAYSZ", ValueFormat::Bytes),
        35 => ("RELRSZ", ValueFormat::Bytes),
        36 => ("RELR", ValueFormat::Hex),
        37 => ("RELRENT", ValueFormat::Bytes),
        0x6fff_fef5 => ("GNU_HASH", ValueFormat::Hex),
        0x6fff_fff0 => ("VERSYM", ValueFormat::Hex),
        0x6fff_fff9 => ("RELACOUNT", ValueFormat::Count),
        0x6fff_fffa => ("RELCOUNT", ValueFormat::Count),
        0x6fff_fffb => ("FLAGS_1", ValueFormat::Bits("Flags: ", FLAGS_1)),
        0x6fff_fffc => ("VERDEF", ValueFormat::Hex),
        0x6fff_fffd => ("VERDEFNUM", ValueFormat::Count),
        0x6fff_fffe => ("VERNEED", ValueFormat::Hex),
        0x6fff_ffff => ("VERNEEDNUM", ValueFormat::Count),
        _ => return None,
    })
}

pub(super) fn write(printer: &mut Printer<'_>) -> Result<()> {
    let (elf, digits) = (printer.elf, printer.digits());
    let Some((offset, _)) = elf.dynamic_table() else {
        writeln!(printer, "\nThere is no dynamic section in this file.");
        return Ok(());
    };
    let entries = elf.dynamic_entries()?;
    let strings = entries.iter().find(|entry| entry.tag == STRTAB).and_then(|entry| elf.offset_of(entry.value));
    let strings = strings.and_then(|start| elf.bytes().get(start as usize..)).unwrap_or_default();
    let (count, noun) = (entries.len(), plural(entries.len(), "entry", "entries"));
    writeln!(printer, "\nDynamic section at offset {offset:#x} contains {count} {noun}:");
    writeln!(printer, "  Tag        Type                         Name/Value");
    for entry in entries {
        let unknown = || (format!("(<unknown>: {:x})", entry.tag), ValueFormat::Hex);
        let (name, format) = tag(entry.tag).map_or_else(unknown, |(name, format)| (format!("({name})"), format));
        let string = strings.get(entry.value as usize..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
        let value = match (format, string) {
            (ValueFormat::Name(label), Some(string)) => format!("{label}: [{}]", printable(&string.to_string_lossy())),
            (ValueFormat::Hex | ValueFormat::Name(_), _) => format!("{:#x}", entry.value),
            (ValueFormat::Count, _) => entry.value.to_string(),
            (ValueFormat::Bytes, _) => format!("{} (bytes)", entry.value),
            (ValueFormat::Nothing, _) => String::new(),
            (ValueFormat::Tag, _) => tag(entry.value).map_or("<unknown>", |(name, _)| name).to_owned(),
            (ValueFormat::Bits(label, names), _) => {
                let set = (0..64).filter(|bit| entry.value >> bit & 1 != 0);
                label.to_owned()
                    + &Vec::from_iter(set.map(|bit| names.split(' ').nth(bit).unwrap_or("unknown"))).join(" ")
            }
        };
        writeln!(printer, " 0x{:0digits$x} {name:1$} {value}", entry.tag, 36 - digits);
    }
    Ok(())
}

pub(super) fn write_histograms(printer: &mut Printer<'_>) -> Result<()> {
    let table = |kind| printer.elf.section_by_kind(kind).map_or(Vec::new(), |section| words(section.data));
    let (classic, gnu) = (table(SectionKind::HASH), table(SectionKind::GNU_HASH));
    if let Some(lengths) = classic_bucket_lengths(&classic) {
        write_histogram(printer, "", &lengths);
    }
    if let Some(lengths) =
        gnu_bucket_lengths(&gnu, printer.digits() / 8).filter(|it| it.iter().any(|&length| length != 0))
    {
        write_histogram(printer, "`.gnu.hash' ", &lengths);
    }
    Ok(())
}

fn classic_bucket_lengths(table: &[u32]) -> Option<Vec<usize>> {
    let (buckets, chains) = table.get(2..)?.split_at_checked(table[0] as usize)?;
    // No symbol is counted twice, which also ends a chain that loops.
    let mut seen = vec![false; chains.len()];
    let length = |&first: &u32| {
        let chain =
            std::iter::successors(Some(first as usize), |&symbol| chains.get(symbol).map(|&next| next as usize));
        chain.take_while(|&it| it != 0 && seen.get_mut(it).is_some_and(|seen| !std::mem::replace(seen, true))).count()
    };
    (!buckets.is_empty()).then(|| buckets.iter().map(length).collect())
}

fn gnu_bucket_lengths(table: &[u32], words_per_mask: usize) -> Option<Vec<usize>> {
    let (&[bucket_count, first_symbol, mask_count, _], rest) = table.split_first_chunk()?;
    let (buckets, chains) =
        rest.get(mask_count as usize * words_per_mask..)?.split_at_checked(bucket_count as usize)?;
    let ends: Vec<usize> = (0..chains.len()).filter(|&index| chains[index] & 1 != 0).collect();
    let length = |&first: &u32| {
        let start = first.checked_sub(first_symbol).filter(|_| first != 0)? as usize;
        Some(ends.get(ends.partition_point(|&end| end < start))? + 1 - start)
    };
    Some(buckets.iter().map(|first| length(first).unwrap_or(0)).collect())
}

fn write_histogram(printer: &mut Printer<'_>, table: &str, lengths: &[usize]) {
    let (buckets, symbols) = (lengths.len(), lengths.iter().sum::<usize>());
    let noun = plural(buckets, "bucket", "buckets");
    writeln!(printer, "\nHistogram for {table}bucket list length (total of {buckets} {noun}):");
    writeln!(printer, " Length  Number     % of total  Coverage");
    let mut counts = vec![0; lengths.iter().max().map_or(0, |longest| longest + 1)];
    lengths.iter().for_each(|&length| counts[length] += 1);
    let (percent, mut covered) = (|part: usize, whole: usize| part as f64 * 100.0 / whole as f64, 0);
    for (length, count) in counts.into_iter().enumerate() {
        covered += length * count;
        let coverage = if length == 0 { String::new() } else { format!("    {:5.1}%", percent(covered, symbols)) };
        writeln!(printer, "{length:7}  {count:<10} ({:5.1}%){coverage}", percent(count, buckets));
    }
}

pub(super) fn write_versions(printer: &mut Printer<'_>) -> Result<()> {
    if printer.elf.section_by_kind(SectionKind::VERSYM).is_some() {
        printer.listing.notes_for_user.push("symbol versions are not shown; no GPU loader reads them".to_owned());
    } else {
        writeln!(printer, "\nNo version information found in this file.");
    }
    Ok(())
}
