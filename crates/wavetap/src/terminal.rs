//! Text for people: safe names, tables and the progress bar.

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
pub(crate) use wavetap_object::text::{escape, escape_keeping_layout, shorten};

/// The columns of the terminal, if standard output is one.
pub(crate) fn width() -> Option<usize> {
    let stated = || std::env::var("COLUMNS").ok()?.parse().ok().filter(|&columns| columns > 0);
    let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    io::stdout().is_terminal().then(|| measured().or_else(stated).unwrap_or(80))
}

/// Writes rows in aligned columns. `right` lists the columns that hold numbers.
pub(crate) fn write_table<const N: usize>(
    out: &mut dyn Write,
    right: &[usize],
    rows: &[[String; N]],
) -> io::Result<()> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| escape(&row[column]).chars().count()).max().unwrap_or(0));
    for row in rows {
        let cells = row.iter().zip(widths).enumerate().filter(|(_, (_, width))| *width != 0);
        let pad = |(column, (cell, width)): (usize, (&String, usize))| {
            let (cell, gap) = (escape(cell), " ".repeat(width - escape(cell).chars().count()));
            if right.contains(&column) { gap + &cell } else { cell.into_owned() + &gap }
        };
        writeln!(out, "{}", cells.map(pad).collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// The bar appears only after this long, so that quick commands do not flicker.
const PROGRESS_DELAY: Duration = Duration::from_millis(400);
const PROGRESS_STEPS: u64 = 1000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static PROGRESS: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Shows on standard error, if that is a terminal, that the share `done` of a long job is done.
pub(crate) fn show_progress(done: f64) {
    if done >= 1.0 {
        return end_progress();
    }
    if START.elapsed() >= PROGRESS_DELAY {
        let new = || {
            let style = ProgressStyle::with_template("reading {wide_bar} {percent:>3}%");
            ProgressBar::new(PROGRESS_STEPS).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        };
        let mut bar = PROGRESS.lock().unwrap_or_else(PoisonError::into_inner);
        bar.get_or_insert_with(new).set_position((done * PROGRESS_STEPS as f64) as u64);
    }
}

/// Takes the progress bar off the screen.
pub(crate) fn end_progress() {
    if let Some(bar) = PROGRESS.lock().unwrap_or_else(PoisonError::into_inner).take() {
        bar.finish_and_clear();
    }
}

/// Runs `write` with the progress bar off the screen. The next progress brings it back.
pub(crate) fn without_progress<T>(write: impl FnOnce() -> T) -> T {
    end_progress();
    write()
}
