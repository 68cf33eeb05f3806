//! Formats the counts, for both the summary and the annotated listings.

use wavetap_tools::report::{Counts, Traffic};

pub(super) const PROFILE_HEADINGS: [&str; 3] = ["instructions", "share", "full"];
pub(super) const TRAFFIC_HEADINGS: [&str; 4] = ["waves", "bytes", "lines/wave", "conflicts/wave"];

/// Formats a number with commas between thousands.
pub(super) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// The cells under [`PROFILE_HEADINGS`]; blank for code that did not run.
pub(super) fn profile_cells(counts: Counts, total: Counts) -> [String; 3] {
    let share = counts.wave_instructions as f64 / total.wave_instructions as f64;
    let cells = |fullness| [grouped(counts.wave_instructions), percent(share), percent(fullness)];
    counts.fullness().map(cells).unwrap_or_default()
}

/// The cells under [`TRAFFIC_HEADINGS`]; blank for what was not measured.
pub(super) fn traffic_cells(traffic: Traffic) -> [String; 4] {
    let mean = |sum: u64, waves| if waves > 0 { format!("{:.1}", sum as f64 / waves as f64) } else { String::new() };
    if traffic.waves == 0 {
        return Default::default();
    }
    [
        grouped(traffic.waves),
        grouped(traffic.bytes),
        mean(traffic.cache_lines, traffic.cached_waves),
        mean(traffic.bank_conflicts, traffic.lds_waves),
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_are_grouped() {
        assert_eq!([0, 999, 1000, 12_003_040].map(super::grouped), ["0", "999", "1,000", "12,003,040"]);
    }
}
