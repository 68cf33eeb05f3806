//! `-d`, `-I` and `-V`

use std::ffi::CStr;

use wavetap_object::Result;
use wavetap_object::elf::SectionKind;

use super::symbols::words;
use super::{Page, plural, printable};

/// How an entry's value is shown.
#[derive(Clone, Copy)]
enum Show {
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

fn tag(tag: u64) -> Option<(&'static str, Show)> {
    Some(match tag {
        0 => ("NULL", Show::Hex),
        1 => ("NEEDED", Show::Name("Shared library")),
        2 => ("PLTRELSZ", Show::Bytes),
        3 => ("PLTGOT", Show::Hex),
        4 => ("HASH", Show::Hex),
        STRTAB => ("STRTAB", Show::Hex),
        6 => ("SYMTAB", Show::Hex),
        7 => ("RELA", Show::Hex),
        8 => ("RELASZ", Show::Bytes),
        9 => ("RELAENT", Show::Bytes),
        10 => ("STRSZ", Show::Bytes),
        11 => ("SYMENT", Show::Bytes),
        12 => ("INIT", Show::Hex),
        13 => ("FINI", Show::Hex),
        14 => ("SONAME", Show::Name("Library soname")),
        15 => ("RPATH", Show::Name("Library rpath")),
        16 => ("SYMBOLIC", Show::Hex),
        17 => ("REL", Show::Hex),
        18 => ("RELSZ", Show::Bytes),
        19 => ("RELENT", Show::Bytes),
        20 => ("PLTREL", Show::Tag),
        21 => ("DEBUG", Show::Hex),
        22 => ("TEXTREL", Show::Hex),
        23 => ("JMPREL", Show::Hex),
        24 => ("BIND_NOW", Show::Nothing),
        25 => ("INIT_ARRAY", Show::Hex),
        26 => ("FINI_ARRAY", Show::Hex),
        27 => ("INIT_ARRAYSZ", Show::Bytes),
        28 => ("FINI_ARRAYSZ", Show::Bytes),
        29 => ("RUNPATH", Show::Name("Library runpath")),
        30 => ("FLAGS", Show::Bits("", FLAGS)),
        32 => ("PREINIT_ARRAY", Show::Hex),
        33 => ("PREINIT_ARRAYSZ", Show::Bytes),
        35 => ("RELRSZ", Show::Bytes),
        36 => ("RELR", Show::Hex),
        37 => ("RELRENT", Show::Bytes),
        0x6fff_fef5 => ("GNU_HASH", Show::Hex),
        0x6fff_fff0 => ("VERSYM", Show::Hex),
        0x6fff_fff9 => ("RELACOUNT", Show::Count),
        0x6fff_fffa => ("RELCOUNT", Show::Count),
        0x6fff_fffb => ("FLAGS_1", Show::Bits("Flags: ", FLAGS_1)),
        0x6fff_fffc => ("VERDEF", Show::Hex),
        0x6fff_fffd => ("VERDEFNUM", Show::Count),
        0x6fff_fffe => ("VERNEED", Show::Hex),
        0x6fff_ffff => ("VERNEEDNUM", Show::Count),
        _ => return None,
    })
}

pub(super) fn write(page: &mut Page<'_>) -> Result<()> {
    let (elf, digits) = (page.elf, page.digits());
    let Some((offset, _)) = elf.dynamic_table() else {
        writeln!(page, "\nThere is no dynamic section in this file.");
        return Ok(());
    };
    let entries = elf.dynamic_entries()?;
    let strings = entries.iter().find(|entry| entry.tag == STRTAB).and_then(|entry| elf.offset_of(entry.value));
    let strings = strings.and_then(|start| elf.bytes().get(start as usize..)).unwrap_or_default();
    let (count, noun) = (entries.len(), plural(entries.len(), "entry", "entries"));
    writeln!(page, "\nDynamic section at offset {offset:#x} contains {count} {noun}:");
    writeln!(page, "  Tag        Type                         Name/Value");
    for entry in entries {
        let unknown = || (format!("(<unknown>: {:x})", entry.tag), Show::Hex);
        let (name, show) = tag(entry.tag).map_or_else(unknown, |(name, show)| (format!("({name})"), show));
        let string = strings.get(entry.value as usize..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
        let value = match (show, string) {
            (Show::Name(label), Some(string)) => format!("{label}: [{}]", printable(&string.to_string_lossy())),
            (Show::Hex | Show::Name(_), _) => format!("{:#x}", entry.value),
            (Show::Count, _) => entry.value.to_string(),
            (Show::Bytes, _) => format!("{} (bytes)", entry.value),
            (Show::Nothing, _) => String::new(),
            (Show::Tag, _) => tag(entry.value).map_or("<unknown>", |(name, _)| name).to_owned(),
            (Show::Bits(label, names), _) => {
                let set = (0..64).filter(|bit| entry.value >> bit & 1 != 0);
                label.to_owned()
                    + &Vec::from_iter(set.map(|bit| names.split(' ').nth(bit).unwrap_or("unknown"))).join(" ")
            }
        };
        writeln!(page, " 0x{:0digits$x} {name:1$} {value}", entry.tag, 36 - digits);
    }
    Ok(())
}

pub(super) fn write_histograms(page: &mut Page<'_>) -> Result<()> {
    let table = |kind| page.elf.section_by_kind(kind).map_or(Vec::new(), |section| words(section.data));
    let (classic, gnu) = (table(SectionKind::HASH), table(SectionKind::GNU_HASH));
    if let Some(lengths) = classic_bucket_lengths(&classic) {
        write_histogram(page, "", &lengths);
    }
    if let Some(lengths) = gnu_bucket_lengths(&gnu, page.digits() / 8).filter(|it| it.iter().any(|&length| length != 0))
    {
        write_histogram(page, "`.gnu.hash' ", &lengths);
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

fn write_histogram(page: &mut Page<'_>, table: &str, lengths: &[usize]) {
    let (buckets, symbols) = (lengths.len(), lengths.iter().sum::<usize>());
    let noun = plural(buckets, "bucket", "buckets");
    writeln!(page, "\nHistogram for {table}bucket list length (total of {buckets} {noun}):");
    writeln!(page, " Length  Number     % of total  Coverage");
    let mut counts = vec![0; lengths.iter().max().map_or(0, |longest| longest + 1)];
    lengths.iter().for_each(|&length| counts[length] += 1);
    let (percent, mut covered) = (|part: usize, whole: usize| part as f64 * 100.0 / whole as f64, 0);
    for (length, count) in counts.into_iter().enumerate() {
        covered += length * count;
        let coverage = if length == 0 { String::new() } else { format!("    {:5.1}%", percent(covered, symbols)) };
        writeln!(page, "{length:7}  {count:<10} ({:5.1}%){coverage}", percent(count, buckets));
    }
}

pub(super) fn write_versions(page: &mut Page<'_>) -> Result<()> {
    if page.elf.section_by_kind(SectionKind::VERSYM).is_some() {
        page.report.remarks.push("symbol versions are not shown; no GPU loader reads them".to_owned());
    } else {
        writeln!(page, "\nNo version information found in this file.");
    }
    Ok(())
}
