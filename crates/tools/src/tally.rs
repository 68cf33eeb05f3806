//! Adds up what instrumenting has reached in several code objects, and decides whether that is what the user meant.

use wavetap_object::text::escape;
use wavetap_rewrite::Refusal;
use wavetap_rewrite::probe::{Point, Request};

use crate::instrumenter::{Instrumented, Matches};

/// How many refused kernels a message names.
const LISTED_KERNELS: usize = 20;

/// What the probes have matched so far, and the kernels that could not be rewritten.
#[derive(Debug, Default)]
pub struct Tally {
    matches: Vec<Matches>,
    refusals: Vec<Refusal>,
}

/// A probe is not called where the user asked for it. The message can have several lines, and escapes its names.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ProbeNotPlaced {
    message: String,
    is_unsupported: bool,
}

impl ProbeNotPlaced {
    /// Whether the request is valid, and it is wavetap that cannot carry it out.
    pub fn is_unsupported(&self) -> bool {
        self.is_unsupported
    }
}

impl Tally {
    /// Takes the matches and the refusals out of the result for one more object.
    pub fn add(&mut self, instrumented: &mut Instrumented) {
        Matches::add_up(&mut self.matches, &instrumented.matches);
        self.refusals.append(&mut instrumented.refusals);
    }

    /// Returns notes for the user. Fails if a point of a probe has matched nothing or, unless `skips_refused`, if a
    /// kernel could not get its probes. A kernel that only the tools miss is no error, since their report names it.
    pub fn check(&self, probes: &[Request], skips_refused: bool) -> Result<Vec<String>, ProbeNotPlaced> {
        let mut notes = check_matches(probes, &self.matches)?;
        if skips_refused || probes.is_empty() {
            notes.extend(self.refusals.iter().map(|refusal| format!("left unchanged: {refusal}")));
            return Ok(notes);
        }
        let mut lines: Vec<_> = self.refusals.iter().map(|refusal| escape(&refusal.to_string()).into_owned()).collect();
        let message = match lines.len() {
            0 => return Ok(notes),
            1 => format!("cannot instrument {}", lines[0]),
            count => {
                lines.truncate(LISTED_KERNELS);
                lines.extend((count > LISTED_KERNELS).then(|| format!("and {} more", count - LISTED_KERNELS)));
                format!("cannot instrument {count} kernels:\n  {}", lines.join("\n  "))
            }
        };
        Err(ProbeNotPlaced { message, is_unsupported: self.refusals.iter().all(|it| it.reason.is_unsupported()) })
    }
}

/// Fails if a point of a probe has matched nothing. Returns a note for each point that matched only in part.
pub fn check_matches(probes: &[Request], matches: &[Matches]) -> Result<Vec<String>, ProbeNotPlaced> {
    let refuse =
        |message: String| Err(ProbeNotPlaced { message: escape(&message).into_owned(), is_unsupported: false });
    let points = probes.iter().flat_map(|probe| probe.points.iter().map(move |point| (probe, point)));
    let mut notes = Vec::new();
    for ((probe, point), &Matches { called, lacking }) in points.zip(matches) {
        let lack = format!("lack an operand or address that the arguments or the result of {} need", probe.function);
        match (called, lacking) {
            (0, 0) => return refuse(format!("--at {point} matches nothing in the chosen kernels{}", advice(point))),
            (0, _) => return refuse(format!("the instructions --at {point} {lack}")),
            (_, 0) => {}
            _ => notes.push(format!("{lacking} instructions --at {point} get no call: they {lack}")),
        }
    }
    Ok(notes)
}

/// The usual reason why a point matches nothing.
fn advice(point: &Point) -> &'static str {
    match point {
        Point::Line(..) => "; `wavetap disasm` shows the lines that have code, if it was compiled with -g",
        Point::Address(_) => "; it must be where an instruction starts, as `wavetap disasm` shows it",
        _ => "",
    }
}
