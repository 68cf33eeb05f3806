//! Finds the commands of a page, and the output that the page shows for each.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// Starts a line that the user types at the debugger.
pub const DEBUGGER_PROMPT: &str = "(wavetap) ";

/// One command of a page.
pub struct Step {
    pub command: String,
    /// The line of the page on which the command starts, from 1.
    pub line: usize,
    /// The bytes of the page that show its output.
    pub output: Range<usize>,
    /// False for an `sh` block with no `text` block after it, which must print nothing.
    pub has_room_for_output: bool,
    /// What the page types at the debugger's prompt.
    pub typed: Vec<String>,
}

/// A fenced block of code.
struct Block<'a> {
    language: String,
    /// The bytes of the page between the fences.
    body: Range<usize>,
    /// The HTML comment that stands directly above the block, without its brackets.
    comment: &'a str,
}

pub fn parse(page: &str) -> Vec<Step> {
    let step = |command: &str, start: usize, output: Range<usize>| Step {
        command: command.trim_end().to_owned(),
        line: page[..start].lines().count() + 1,
        typed: page[output.clone()].lines().filter_map(|it| it.strip_prefix(DEBUGGER_PROMPT)).map(Into::into).collect(),
        output,
        has_room_for_output: true,
    };
    let (mut blocks, mut steps) = (blocks(page), Vec::new());
    blocks.retain(|block| !block.comment.starts_with("not run:"));
    for (index, Block { language, body, comment }) in blocks.iter().enumerate() {
        if let Some(file) = comment.strip_prefix("file:") {
            steps.push(step(&format!("cat {}", file.trim()), body.start, body.clone()));
        } else if language == "sh" {
            let shown = blocks.get(index + 1).filter(|next| next.language == "text");
            let output = shown.map_or(body.end..body.end, |shown| shown.body.clone());
            steps.push(Step { has_room_for_output: shown.is_some(), ..step(&page[body.clone()], body.start, output) });
        } else if language == "console" {
            for (command, output) in split_transcript(page, body.clone()) {
                steps.push(step(&page[command.clone()], command.start - "$ ".len(), output));
            }
        }
    }
    steps
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let block = |(event, whole): (Event, Range<usize>)| {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { return None };
        let source = page[whole.clone()].trim_end();
        let body = whole.start + source.find('\n')? + 1..whole.start + source.rfind('\n')? + 1;
        let above = page[..whole.start].trim_end().strip_suffix("-->").and_then(|above| above.rsplit_once("<!--"));
        Some(Block { language: language.into_string(), body, comment: above.map_or("", |(_, text)| text.trim()) })
    };
    Parser::new(page).into_offset_iter().filter_map(block).collect()
}

/// The bytes of each command in a `console` block, and those of its output.
fn split_transcript(page: &str, body: Range<usize>) -> Vec<(Range<usize>, Range<usize>)> {
    let mut parts: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    let mut start = body.start;
    for line in page[body].split_inclusive('\n') {
        let end = start + line.len();
        match parts.last_mut() {
            Some((command, output)) if page[command.clone()].ends_with("\\\n") => {
                (command.end, *output) = (end, end..end);
            }
            _ if line.starts_with("$ ") => parts.push((start + "$ ".len()..end, end..end)),
            Some((_, output)) => output.end = end,
            None => panic!("a `console` block must start with `$ `, not with {line:?}"),
        }
        start = end;
    }
    parts
}
