//! The options that belong to the `--probe` before them.

use clap::error::ErrorKind;
use clap::{ArgAction, ArgMatches, Args, Command, Error, FromArgMatches};
use wavetap_rewrite::probe::{Argument, Destination, Point, Request};

/// clap has no notion of options that belong to an earlier one. So it collects each into a flat list, and their positions
/// on the command line then say which `--probe` each follows.
#[derive(Args)]
struct Flags {
    /// Insert calls to this device function, from FILE or from the code itself. The --at, --after, --arg, --result and
    /// --probe-stack that follow apply to it
    #[arg(long, value_name = "[FILE:]FUNCTION")]
    probe: Vec<Request>,
    /// Where to call the probe: entry, exit, function, block, instruction, memory, call, mnemonic:GLOB, FILE:LINE or an address
    #[arg(long, value_name = "POINT")]
    at: Vec<Point>,
    /// Call the probe after the instruction, not before it
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    after: Vec<bool>,
    /// The probe's next argument: a scalar such as u32:7, pc, exec, scc, site, address, size, a register such as s4 or v[2:3],
    /// or the instruction's dst, src0, src1, src2, data or data2
    #[arg(long, value_name = "VALUE")]
    arg: Vec<Argument>,
    /// Store the probe's return value in this register, or with dst in the instruction's destination
    #[arg(long, value_name = "REGISTER")]
    result: Vec<Destination>,
    /// The probe's stack for each lane [default: what its code needs, plus 4096 if that cannot be known]
    #[arg(long, value_name = "BYTES", value_parser = crate::options::numbers::unsigned::<u32>)]
    probe_stack: Vec<u32>,
}

/// Each `--probe`, with the options that follow it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Probes {
    pub requests: Vec<Request>,
}

impl Args for Probes {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}

impl FromArgMatches for Probes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let Flags { probe: mut requests, at, after, arg, result, probe_stack } = Flags::from_arg_matches(matches)?;
        let positions = |id: &str| matches.indices_of(id).into_iter().flatten().collect::<Vec<_>>();
        let starts = positions("probe");
        let owners = |id: &str| {
            let owner = |position: &usize| starts.partition_point(|start| start < position).checked_sub(1);
            let owners: Option<Vec<_>> = positions(id).iter().map(owner).collect();
            owners
                .ok_or_else(|| usage(format!("--{} must follow the --probe that it belongs to", id.replace('_', "-"))))
        };
        owners("at")?.into_iter().zip(at).for_each(|(owner, point)| requests[owner].points.push(point));
        owners("after")?.into_iter().zip(after).for_each(|(owner, after)| requests[owner].after = after);
        owners("arg")?.into_iter().zip(arg).for_each(|(owner, argument)| requests[owner].arguments.push(argument));
        owners("probe_stack")?
            .into_iter()
            .zip(probe_stack)
            .for_each(|(owner, bytes)| requests[owner].stack = Some(bytes));
        for (owner, result) in owners("result")?.into_iter().zip(result) {
            if requests[owner].result.replace(result).is_some() {
                return Err(usage(format!("the probe {} has more than one --result", requests[owner].function)));
            }
        }
        match requests.iter().find(|request| request.points.is_empty()) {
            Some(request) => Err(usage(format!("the probe {} needs an --at POINT after it", request.function))),
            None => Ok(Self { requests }),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|probes| *self = probes)
    }
}

fn usage(message: String) -> Error {
    Error::raw(ErrorKind::ArgumentConflict, message)
}
