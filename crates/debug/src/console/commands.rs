//! The table of commands, and the lookup of a command by its name or an abbreviation.

use super::Interpreter;
use super::arguments::suggestion;
use crate::Result;
use crate::error::command_error;
use crate::session::StepMode;
use crate::target::WatchKind;

/// The groups in which `help` lists the commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Running,
    Breakpoints,
    Stack,
    Data,
    Status,
    Support,
}

/// What an empty line does after a command.
#[derive(Clone, Copy)]
pub(super) enum Repeat {
    Never,
    Same,
    /// Repeat the command without its arguments, so that it continues where it ended.
    WithoutArguments,
}

/// What completion offers for the arguments.
#[derive(Clone, Copy)]
pub(super) enum ArgumentKind {
    Other,
    Location,
    Expression,
    Command,
}

/// One entry of the table of commands.
pub(super) struct Command {
    /// One word, or `info` and another.
    pub(super) name: &'static str,
    /// Other names, and abbreviations that select this command although they are ambiguous.
    pub(super) aliases: &'static [&'static str],
    pub(super) usage: &'static str,
    pub(super) summary: &'static str,
    pub(super) class: Class,
    pub(super) repeat: Repeat,
    pub(super) argument_kind: ArgumentKind,
    pub(super) run: fn(&mut Interpreter, &str) -> Result<()>,
}

/// Builds the table. Each entry has a name, its aliases in brackets, the usage, the [`ArgumentKind`], the [`Repeat`],
/// the handler and the summary.
macro_rules! commands {
    ($($class:ident { $(
        $name:literal [$($alias:literal),*] $usage:literal $argument_kind:ident $repeat:ident $run:expr,
        $summary:literal;
    )* })*) => {
        &[$($(Command {
            name: $name,
            aliases: &[$($alias),*],
            usage: $usage,
            summary: $summary,
            class: Class::$class,
            repeat: Repeat::$repeat,
            argument_kind: ArgumentKind::$argument_kind,
            run: $run,
        },)*)*]
    };
}

pub(super) const ALL: &[Command] = commands! {
    Running {
        "run" ["r"] "[ARGUMENTS]" Other Never |it, text| it.run(text),
            "Start the program from the beginning. A shell expands the arguments, so < and > work";
        "continue" ["c", "cont", "fg"] "[N]" Other Same |it, text| it.continue_(text),
            "Resume all threads and waves. With N, ignore the current breakpoint N-1 times";
        "step" ["s"] "[N]" Other Same |it, text| it.step(text, |session| session.step_line(StepMode::Into)),
            "Step to the next line that the selected lane runs, entering called functions";
        "next" ["n"] "[N]" Other Same |it, text| it.step(text, |session| session.step_line(StepMode::Over)),
            "Step to the next line that the selected lane runs, without entering called functions";
        "stepi" ["si"] "[N]" Other Same |it, text| it.step(text, |session| session.step_instruction(StepMode::Into)),
            "Execute one instruction of the selected wave";
        "nexti" ["ni"] "[N]" Other Same |it, text| it.step(text, |session| session.step_instruction(StepMode::Over)),
            "Like `stepi`, but run a called function until it returns";
        "finish" ["fin"] "" Other Same |it, text| it.finish(text),
            "Run until the selected frame returns, and print its return value";
        "advance" [] "LOCATION" Location Never |it, text| it.advance(text),
            "Run the selected wave until it reaches a location or its function returns";
        "until" ["u"] "[LOCATION]" Location Same |it, text| it.until(text),
            "Like `next`, but run a loop to its end. With a location, the same as `advance`";
        "signal" [] "SIGNAL" Other Never |it, text| it.signal(text),
            "Resume, and deliver a signal to the selected thread; 0 discards the one that stopped it";
        "kill" ["k"] "" Other Never |it, text| it.kill(text),
            "Kill the program";
        "detach" [] "" Other Never |it, text| it.detach(text),
            "Remove all breakpoints, and let the program run without the debugger";
        "quit" ["q", "exit"] "[STATUS]" Other Never |it, text| it.quit(text),
            "Exit the debugger. A program that it started is killed, and any other keeps running";
    }
    Breakpoints {
        "break" ["b"] "[LOCATION] [thread N] [if CONDITION]" Location Never |it, text| it.add_breakpoint(text, false),
            "Set a breakpoint. With a condition, a wave stops only if it is true in an active lane";
        "tbreak" ["tb"] "[LOCATION] [thread N] [if CONDITION]" Location Never |it, text| it.add_breakpoint(text, true),
            "Set a temporary breakpoint, which is deleted when the first wave hits it";
        "watch" [] "EXPRESSION [if CONDITION]" Expression Never |it, text| it.watch(text, WatchKind::Write),
            "Stop when a wave changes a value in global memory, LDS or private memory";
        "rwatch" [] "EXPRESSION [if CONDITION]" Expression Never |it, text| it.watch(text, WatchKind::Read),
            "Stop when a wave reads a value in global memory";
        "awatch" [] "EXPRESSION [if CONDITION]" Expression Never |it, text| it.watch(text, WatchKind::Access),
            "Stop when a wave reads or writes a value in global memory";
        "delete" ["d", "del"] "[NUMBERS]" Other Never |it, text| it.delete(text),
            "Delete the given breakpoints and watchpoints, or all of them";
        "clear" [] "[LOCATION]" Location Never |it, text| it.clear(text),
            "Delete the breakpoints at a location";
        "disable" ["dis", "disa"] "[NUMBERS]" Other Never |it, text| it.enable(text, false),
            "Disable the given breakpoints, or all of them";
        "enable" ["en"] "[NUMBERS]" Other Never |it, text| it.enable(text, true),
            "Enable the given breakpoints, or all of them";
        "condition" [] "N [CONDITION]" Expression Never |it, text| it.condition(text),
            "Change or remove a breakpoint's condition";
        "ignore" [] "N COUNT" Other Never |it, text| it.ignore(text),
            "Ignore the next hits of a breakpoint. Each wave that reaches it is one hit";
        "commands" [] "[NUMBERS]" Other Never |it, text| it.begin_recording(text),
            "Give a breakpoint commands to run, up to `end`. Start with `silent` to hide the stop";
    }
    Stack {
        "backtrace" ["bt", "where"] "[full] [N | -N]" Other Same |it, text| it.backtrace(text),
            "Show the selected wave's call stack: all frames, the innermost N or the outermost N";
        "frame" ["f"] "[N]" Other Never |it, text| it.frame(text),
            "Select and show a frame";
        "up" [] "[N]" Other Same |it, text| it.move_frame(text, 1),
            "Select the frame that called this one";
        "down" ["dow"] "[N]" Other Same |it, text| it.move_frame(text, -1),
            "Select the frame that this one called";
        "thread" ["t", "thr"] "[N | apply all|NUMBERS [-q] [-c] [-s] COMMAND]" Command Never |it, text| it.thread(text),
            "Select a wave or a host thread, or run a command in several";
        "lane" [] "[N | apply all|active|inactive|NUMBERS [-q] [-c] [-s] COMMAND]" Command Never |it, text| it.lane(text),
            "Select the lane whose variables are shown, or run a command in several";
    }
    Data {
        "print" ["p", "inspect"] "[/FORMAT] [EXPRESSION]" Expression Same |it, text| it.print(text),
            "Show a C expression's value in the selected lane";
        "lanes" [] "[/FORMAT] EXPRESSION" Expression Same |it, text| it.across_lanes(text),
            "Show an expression's value in every active lane";
        "output" [] "[/FORMAT] EXPRESSION" Expression Same |it, text| it.output(text),
            "Like `print`, but without the `$1 = ` and the newline";
        "x" [] "[/COUNT FORMAT SIZE] [ADDRESS]" Expression WithoutArguments |it, text| it.examine(text),
            "Examine memory, as in x/8dw p, x/4xw local#0, x/2xg private#16, x/s name or x/5i $pc";
        "set" [] "var ASSIGNMENT | SETTING VALUE" Expression Never |it, text| it.set(text),
            "Assign in the selected lane, or change a setting: args, confirm, listsize, amdgpu precise-memory";
        "whatis" [] "EXPRESSION" Expression Same |it, text| it.whatis(text),
            "Show an expression's type";
        "ptype" [] "EXPRESSION | TYPE" Expression Same |it, text| it.ptype(text),
            "Show a type's definition with its data members, resolving typedefs";
        "display" ["disp"] "[/FORMAT] [EXPRESSION]" Expression Never |it, text| it.display(text),
            "Show a value at each stop; `display/i $pc` shows the next instruction";
        "undisplay" [] "[NUMBERS]" Other Never |it, text| it.undisplay(text),
            "Stop displaying values";
        "list" ["l"] "[LOCATION | FIRST,LAST | -]" Location WithoutArguments |it, text| it.list(text),
            "Show source lines";
        "disassemble" ["disas"] "[/s] [/r] [ADDRESS | START,END | START,+BYTES]" Expression Same |it, text| it.disassemble(text),
            "Show a function's instructions; /s adds source lines and /r the bytes";
    }
    Status {
        "info threads" ["t", "th"] "[NUMBERS]" Other Same |it, text| it.info_threads(text),
            "The host's threads and the GPUs' waves";
        "info lanes" [] "[-all | -active | -inactive] [NUMBERS]" Other Same |it, text| it.info_lanes(text),
            "The selected wave's lanes: A for active, I for inactive, and with -all U for unused";
        "info locals" ["lo"] "" Other Same |it, text| it.info_locals(text),
            "The frame's variables in the selected lane";
        "info args" [] "" Other Same |it, text| it.info_args(text),
            "The frame's arguments in the selected lane";
        "info registers" ["r", "all-registers"] "[NAMES | scalar | vector | system]" Other Same |it, text| it.info_registers(text),
            "The selected wave's registers";
        "info frame" ["f"] "" Other Same |it, text| it.info_frame(text),
            "The selected frame";
        "info line" ["li"] "[LOCATION]" Location Same |it, text| it.info_line(text),
            "The addresses of a source line";
        "info symbol" [] "ADDRESS" Expression Same |it, text| it.info_symbol(text),
            "The function or variable at an address";
        "info breakpoints" ["b", "watchpoints"] "[NUMBERS]" Other Same |it, text| it.info_breakpoints(text),
            "The breakpoints and watchpoints";
        "info display" [] "" Other Same |it, text| it.info_display(text),
            "The expressions that `display` shows at each stop";
        "info agents" [] "[NUMBERS]" Other Same |it, text| it.info_agents(text),
            "The GPUs";
        "info queues" [] "[NUMBERS]" Other Same |it, text| it.info_queues(text),
            "The GPUs' queues";
        "info dispatches" [] "[-full] [NUMBERS]" Other Same |it, text| it.info_dispatches(text),
            "The kernels that are running";
        "info sharedlibrary" ["dll"] "[TEXT]" Other Same |it, text| it.info_libraries(text),
            "The host's libraries and then the code objects, or those with TEXT in their names";
    }
    Support {
        "help" ["h"] "[COMMAND]" Command Never |it, text| it.help(text),
            "List the commands, or explain one";
        "source" [] "FILE" Other Never |it, text| it.source(text),
            "Run the commands in a file, up to the first that fails";
        "directory" ["dir"] "FOLDER" Other Never |it, text| it.directory(text),
            "Add a folder to search for source files";
        "echo" [] "TEXT" Other Never |it, text| it.echo(text),
            "Print text, in which \\n is a newline";
        "shell" ["!"] "COMMAND" Other Never |it, text| it.shell(text),
            "Run a shell command";
    }
};

/// GDB commands that wavetap does not have, each with advice. They would otherwise be reported as typing mistakes.
const UNSUPPORTED: [(&[&str], &str); 5] = [
    (&["start", "starti"], "wavetap debugs only GPU code: use `tbreak KERNEL` and `run`."),
    (&["attach", "file", "target"], "Name the program or process on wavetap's command line: see `wavetap help debug`."),
    (&["call", "jump", "return"], "wavetap cannot call functions or skip code, but `set var $pc = ADDRESS` works."),
    (&["printf", "dprintf"], "Use `echo` and `output` instead. `commands` runs them at a breakpoint."),
    (
        &["catch", "define", "handle", "hbreak", "if", "layout", "python", "rbreak", "record", "show", "while"],
        "wavetap does not have this GDB command. Try \"help\".",
    ),
];

/// Splits a line into its command, which may be abbreviated, and its arguments.
pub(super) fn find(line: &str) -> Result<(&'static Command, &str)> {
    let (word, rest) = name_and_rest(line);
    if !is_info(word) {
        return Ok((look_up("", word)?, rest));
    }
    match name_and_rest(rest) {
        ("", _) => Ok((look_up("", "help")?, "info")),
        (topic, rest) => Ok((look_up("info ", topic)?, rest)),
    }
}

pub(super) fn is_info(word: &str) -> bool {
    ["i", "inf", "info"].contains(&word)
}

/// The commands in `group`, which is `""` or `"info "`, each with its name without that prefix.
pub(super) fn members(group: &str) -> impl Iterator<Item = (&'static str, &'static Command)> {
    let named = ALL.iter().filter_map(move |command| Some((command.name.strip_prefix(group)?, command)));
    named.filter(|(word, _)| !word.contains(' '))
}

/// Splits off a command's name. It ends at the first character that cannot be in a name, so `p/x` and `p$pc` need no
/// space.
fn name_and_rest(line: &str) -> (&str, &str) {
    let line = line.trim();
    let is_in_name = |(at, c): (usize, char)| c.is_alphanumeric() || c == '_' || c == '-' && at > 1;
    let end = line.char_indices().find(|&it| !is_in_name(it)).map_or(line.len(), |(at, _)| at);
    let (name, rest) = line.split_at(if end == 0 { line.chars().next().map_or(0, char::len_utf8) } else { end });
    (name, rest.trim_start())
}

fn look_up(group: &str, word: &str) -> Result<&'static Command> {
    if let Some((_, command)) = members(group).find(|(name, it)| *name == word || it.aliases.contains(&word)) {
        return Ok(command);
    } else if let Some((_, advice)) = UNSUPPORTED.iter().find(|(names, _)| group.is_empty() && names.contains(&word)) {
        return Err(command_error!("Undefined command: \"{word}\".  {advice}"));
    }
    let (mut names, commands): (Vec<_>, Vec<_>) = members(group).filter(|(name, _)| name.starts_with(word)).unzip();
    names.sort_unstable();
    match commands[..] {
        [command] => Ok(command),
        [] => {
            let known = members(group).map(|(name, _)| name).chain(group.is_empty().then_some("info"));
            let guess = suggestion(word, known);
            Err(command_error!(
                "Undefined {group}command: \"{word}\".  Try \"{}\".{guess}",
                format!("help {group}").trim()
            ))
        }
        _ => Err(command_error!("Ambiguous {group}command \"{word}\": {}.", names.join(", "))),
    }
}

/// Fails if a command that takes no arguments was given some.
pub(super) fn no_arguments(arguments: &str) -> Result<()> {
    if arguments.is_empty() { Ok(()) } else { Err(command_error!("Junk at end of command: {arguments}")) }
}
