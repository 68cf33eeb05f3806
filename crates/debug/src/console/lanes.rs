//! `lane`, `info lanes`, and `lanes`, which evaluates an expression in every lane of a wave.

use super::arguments::{NumberList, first_word, format_and_rest};
use super::table::marked;
use super::{Interpreter, outln};
use crate::Result;
use crate::error::command_error;
use crate::session::Focus;
use crate::target::Wave;

const PER_ROW: usize = 8;
/// Eight values of this width still fit on a line of a terminal.
const WIDEST_IN_GRID: usize = 14;
const INACTIVE: &str = "<inactive>";

/// A lane's state in the selected frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Active,
    Inactive,
    /// The lane is not a work-item, because the workgroup ends before it.
    Unused,
}

impl Interpreter<'_> {
    pub(super) fn lane(&mut self, text: &str) -> Result<()> {
        let (at, wave) = self.session.focused_wave()?;
        match first_word(text) {
            ("", _) => {
                outln!(self, "[Current lane is {}, thread {} ({})]", at.lane, at.thread, self.lane_id(wave, at.lane));
                Ok(())
            }
            ("apply", rest) => self.apply_to_lanes(rest),
            _ => {
                let lane = self.integer(text)?;
                let activity = self.activities()?.get(lane as usize).copied();
                if activity == Some(Activity::Unused) {
                    return Err(command_error!("Lane {lane} is unused: the workgroup ends before it."));
                }
                self.switch_to(Focus { lane, ..at })?;
                if activity == Some(Activity::Inactive) {
                    outln!(self, "Lane {lane} is inactive: it does not run this line.");
                }
                Ok(())
            }
        }
    }

    pub(super) fn info_lanes(&mut self, text: &str) -> Result<()> {
        let (word, rest) = first_word(text);
        let (activities, text) = match word {
            "-all" => (&[Activity::Active, Activity::Inactive, Activity::Unused][..], rest),
            _ => chosen(word.strip_prefix('-').unwrap_or("")).map_or((EXISTING, text), |it| (it, rest)),
        };
        let (wanted, (at, wave)) = (NumberList::parse(text)?, self.session.focused_wave()?);
        let frame = self.session.frame(at)?;
        let mut rows = Vec::new();
        for (activity, lane) in self.activities()?.into_iter().zip(0..) {
            if activities.contains(&activity) && wanted.includes(lane) {
                let (state, frame) = match activity {
                    Activity::Active => ("A", self.describe_frame(Focus { lane, ..at }, &frame)?),
                    Activity::Inactive => ("I", "(inactive)".into()),
                    Activity::Unused => ("U", "(unused)".into()),
                };
                rows.push(vec![marked(lane == at.lane, lane), state.into(), self.lane_id(wave, lane), frame]);
            }
        }
        if rows.is_empty() {
            outln!(self, "No lanes match.");
            return Ok(());
        }
        self.table(&["  Id", "State", "Target Id", "Frame"], &rows)
    }

    pub(super) fn across_lanes(&mut self, text: &str) -> Result<()> {
        let (format, expression) = format_and_rest(text)?;
        if expression.is_empty() {
            return Err(command_error!("Argument required (expression to compute). `info lanes` lists the lanes."));
        }
        let (at, wave) = self.session.focused_wave()?;
        let (frame, activities) = (self.session.frame(at)?, self.activities()?);
        // Check the expression first, so that a mistake in it is reported once and not for each lane.
        self.session.scope(Some((wave, &frame)), at.lane).type_of(expression)?;
        let cells =
            activities.iter().zip(0..).take_while(|(it, _)| **it != Activity::Unused).map(|(activity, lane)| {
                let scope = self.session.scope(Some((wave, &frame)), lane);
                match (*activity == Activity::Active).then(|| scope.evaluate(expression)) {
                    Some(Ok(value)) => scope.format_in_list_as(&value, format),
                    Some(Err(error)) => format!("<error: {error}>"),
                    None => INACTIVE.into(),
                }
            });
        for line in lay_out(&cells.collect::<Vec<_>>()) {
            outln!(self, "{line}");
        }
        self.session.refresh_thread(at.thread)
    }

    /// A lane's ID with its workgroup and work-item, as in `AMDGPU Lane 1:2:1:1/5 (0,0,0)[5,0,0]`.
    pub(super) fn lane_id(&self, wave: &Wave, lane: u32) -> String {
        let triple = |it: Option<[u32; 3]>| it.map_or("?,?,?".into(), |[x, y, z]| format!("{x},{y},{z}"));
        let item = self.session.dispatch_of(wave).and_then(|dispatch| wave.work_item(dispatch, lane));
        format!("AMDGPU Lane {}/{lane} ({})[{}]", wave.target_id(), triple(wave.position.map(|it| it.0)), triple(item))
    }

    /// The activity of each lane in the selected frame.
    fn activities(&self) -> Result<Vec<Activity>> {
        let (at, wave) = self.session.focused_wave()?;
        let active = self.session.with_scope(Some(at), |scope| Ok(scope.active_lanes()))?.unwrap_or(wave.exec);
        let dispatch = self.session.dispatch_of(wave).filter(|_| wave.position.is_some());
        let activity = |lane| match dispatch.map(|dispatch| wave.work_item(dispatch, lane)) {
            Some(None) => Activity::Unused,
            _ if active >> lane & 1 == 1 => Activity::Active,
            _ => Activity::Inactive,
        };
        Ok((0..wave.size.lanes()).map(activity).collect())
    }

    fn apply_to_lanes(&mut self, text: &str) -> Result<()> {
        let (wanted, command) = NumberList::leading(text)?;
        let (activities, command) = match first_word(command) {
            _ if !wanted.is_empty() => (EXISTING, command),
            (word, command) => (
                chosen(word).ok_or_else(|| command_error!("Please specify lanes: all, active, inactive or a list."))?,
                command,
            ),
        };
        let (at, wave) = self.session.focused_wave()?;
        let lanes = self.activities()?.into_iter().zip(0..).filter(|(activity, _)| activities.contains(activity));
        let lanes = wanted.pick(lanes.map(|(_, lane)| lane), "This wave has no lane")?;
        let target = |lane| (Focus { lane, ..at }, format!("Lane {lane} ({}):", self.lane_id(wave, lane)));
        let targets = lanes.into_iter().map(target).collect();
        self.apply(targets, command)
    }
}

const EXISTING: &[Activity] = &[Activity::Active, Activity::Inactive];

fn chosen(word: &str) -> Option<&'static [Activity]> {
    match word {
        "all" => Some(EXISTING),
        "active" => Some(&[Activity::Active]),
        "inactive" => Some(&[Activity::Inactive]),
        _ => None,
    }
}

/// Formats one value for each lane. Lanes are grouped by value if there are few runs of equal values, or if the values
/// are long. Otherwise the values form a grid.
fn lay_out(cells: &[String]) -> Vec<String> {
    let mut groups: Vec<(&str, Vec<usize>)> = Vec::new();
    for (lane, cell) in cells.iter().enumerate() {
        match groups.iter_mut().find(|(value, _)| value == cell) {
            Some((_, lanes)) => lanes.push(lane),
            None => groups.push((cell, vec![lane])),
        }
    }
    let runs = cells.chunk_by(|left, right| left == right).count();
    let short: Vec<_> = cells.iter().map(|cell| if cell == INACTIVE { "-" } else { cell }).collect();
    let width = short.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
    if runs <= PER_ROW || width > WIDEST_IN_GRID {
        let noun = |lanes: &[usize]| if lanes.len() == 1 { "lane" } else { "lanes" };
        return groups.iter().map(|(value, lanes)| format!("{} {}: {value}", noun(lanes), ranges(lanes))).collect();
    }
    let row = |(cells, first): (&[&str], usize)| {
        let lanes = format!("{first}-{}:", first + cells.len() - 1);
        cells.iter().fold(format!("lanes {lanes:6}"), |row, cell| format!("{row}  {cell:>width$}"))
    };
    short.chunks(PER_ROW).zip((0..).step_by(PER_ROW)).map(row).collect()
}

/// Formats lane numbers as ranges, as in `0-3, 8`.
fn ranges(lanes: &[usize]) -> String {
    let range = |run: &[usize]| match *run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    lanes.chunk_by(|left, right| left + 1 == *right).map(range).collect::<Vec<_>>().join(", ")
}
