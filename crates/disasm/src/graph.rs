//! The basic blocks of one function, as Graphviz text or as a picture.

use std::fmt::Write;

use wavetap_analysis::{Edge, Function, Program};
use wavetap_object::text::{escape, shorten};
use wavetap_object::{Entry, demangle};

use crate::error::{Error, Observer, Result};

/// Sizes in the picture, in pixels, for a 12-pixel monospace font.
const CHAR_WIDTH: f64 = 7.25;
const LINE_HEIGHT: usize = 15;
const PADDING: usize = 6;
const GAP: usize = 26;
const TRACK: usize = 12;

const TAKEN: &str = "#1a7f37";
const BACKWARD: &str = "#cf222e";
const NEXT: &str = "#57606a";

/// The control-flow graph of one function.
pub struct Graph {
    title: String,
    /// The lines of each block.
    blocks: Vec<Vec<String>>,
    /// From, to and colour.
    edges: Vec<(usize, usize, &'static str)>,
}

impl Graph {
    /// The graph of the kernel or function with this mangled name.
    pub fn of_kernel((entry, name): (Entry, String), observer: &dyn Observer) -> Result<Self> {
        let program = Program::with_roots(&entry.code_object()?, |function| function.name == name)?;
        let function = program.functions().first().ok_or_else(|| Error::NoCode(demangle(&name).into_owned()))?;
        if let Some(defect) = function.defect() {
            observer.note(format!("the graph may be incomplete: {defect}"));
        }
        Ok(Self::of(function, &program))
    }

    fn of(function: &Function, program: &Program) -> Graph {
        let name = |function: &Function| escape(&demangle(function.name())).into_owned();
        let line = |index: usize| {
            let (instruction, callee) =
                (&function.instructions()[index], function.call_at(index).and_then(|call| call.callee));
            let callee = callee.map(|id| format!(" <{}>", shorten(&name(program.function(id)), 60)));
            format!("{:x}: {}{}", instruction.address, instruction.inst, callee.unwrap_or_default())
        };
        let mut graph = Graph { title: name(function), blocks: Vec::new(), edges: Vec::new() };
        for (from, block) in function.blocks().iter().enumerate() {
            graph.blocks.push(block.instructions.clone().map(line).collect());
            for (edge, colour) in [(block.next, NEXT), (block.taken, TAKEN)] {
                if let Some(Edge::Block(to)) = edge {
                    graph.edges.push((from, to, if to <= from { BACKWARD } else { colour }));
                }
            }
        }
        graph
    }

    /// The graph in Graphviz's language.
    pub fn dot(&self) -> Result<String, std::fmt::Error> {
        let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
        let mut dot = format!(
            "digraph {{\n  label=\"{}\" labelloc=t\n  node [shape=box fontname=monospace]\n",
            quoted(&self.title)
        );
        for (index, lines) in self.blocks.iter().enumerate() {
            writeln!(
                dot,
                "  b{index} [label=\"{}\"]",
                lines.iter().map(|line| quoted(line) + "\\l").collect::<String>()
            )?;
        }
        for (from, to, colour) in &self.edges {
            writeln!(dot, "  b{from} -> b{to} [color=\"{colour}\"]")?;
        }
        Ok(dot + "}\n")
    }

    /// The blocks stand in one column, in the order of their addresses, which stays readable at any size. Loops run
    /// up its left side, and jumps ahead down its right.
    pub fn svg(&self) -> Result<String, std::fmt::Error> {
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let mut tops = vec![2 * GAP];
        for lines in &self.blocks {
            tops.push(tops[tops.len() - 1] + lines.len() * LINE_HEIGHT + 2 * PADDING + GAP);
        }
        let columns = self.blocks.iter().flatten().map(|line| line.chars().count()).max().unwrap_or(0).max(40);
        let width = (columns as f64 * CHAR_WIDTH) as usize + 2 * PADDING;
        let [loops, jumps] = [BACKWARD, TAKEN].map(|colour| self.tracks(colour));
        let margin =
            |tracks: &[(usize, usize, usize)]| TRACK * (3 + tracks.iter().map(|edge| edge.2).max().unwrap_or(0));
        let (left, right) = (margin(&loops), margin(&loops) + width);

        let (total, height) = (right + margin(&jumps), tops[self.blocks.len()]);
        let mut svg = String::new();
        writeln!(
            svg,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{total}" height="{height}" font-family="monospace" font-size="12">"#
        )?;
        writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        let title = escaped(&shorten(&self.title, columns));
        writeln!(svg, r#"<text x="{left}" y="{GAP}" font-weight="bold">{title}</text>"#)?;
        for (lines, top) in self.blocks.iter().zip(&tops) {
            let height = lines.len() * LINE_HEIGHT + 2 * PADDING;
            writeln!(
                svg,
                r##"<rect x="{left}" y="{top}" width="{width}" height="{height}" rx="4" fill="#f6f8fa" stroke="{NEXT}"/>"##
            )?;
            for (row, line) in lines.iter().enumerate() {
                writeln!(
                    svg,
                    r#"<text x="{}" y="{}">{}</text>"#,
                    left + PADDING,
                    top + (row + 1) * LINE_HEIGHT + 2,
                    escaped(line)
                )?;
            }
        }
        // Each arrow is the path of its line, followed by the path of its head.
        let mut arrow = |line: String, head: &str, colour: &str| {
            writeln!(svg, r#"<path d="{line} {head}" fill="none" stroke="{colour}" stroke-width="1.5"/>"#)
        };
        for &(_, to, _) in self.edges.iter().filter(|edge| edge.2 == NEXT) {
            arrow(format!("M{} {} v{GAP}", left + width / 2, tops[to] - GAP), "m-4 -6 l4 6 l4 -6", NEXT)?;
        }
        let ends = |from: usize, to: usize| (tops[from + 1] - GAP - PADDING - 3, tops[to] + PADDING + 3);
        for (from, to, track) in loops {
            let (start, end) = ends(from, to);
            arrow(
                format!("M{left} {start} H{} V{end} H{left}", left - TRACK * (track + 2)),
                "m-6 -4 l6 4 l-6 4",
                BACKWARD,
            )?;
        }
        for (from, to, track) in jumps {
            let (start, end) = ends(from, to);
            arrow(
                format!("M{right} {start} H{} V{end} H{right}", right + TRACK * (track + 2)),
                "m6 -4 l-6 4 l6 4",
                TAKEN,
            )?;
        }
        Ok(svg + "</svg>\n")
    }

    /// The edges of one colour, each with a vertical track in which it meets no other. Short edges get the inner
    /// tracks.
    fn tracks(&self, colour: &str) -> Vec<(usize, usize, usize)> {
        let mut edges: Vec<_> = self.edges.iter().filter(|edge| edge.2 == colour).collect();
        edges.sort_by_key(|(from, to, _)| from.abs_diff(*to));
        // The first free track beside each block's top and bottom.
        let mut free = vec![0; 2 * self.blocks.len()];
        let assign_track = |&&(from, to, _): &&(usize, usize, &str)| {
            let span = &mut free[(2 * from + 1).min(2 * to)..=(2 * from + 1).max(2 * to)];
            let track = span.iter().copied().max().unwrap_or(0);
            span.fill(track + 1);
            (from, to, track)
        };
        edges.iter().map(assign_track).collect()
    }
}
