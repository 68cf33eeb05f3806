//! Turns a tree into text. A C type wraps around what it declares, as in `int (*)[4]`, so each node has a part
//! before and a part after.

use std::fmt::Write;

use super::tree::{Binding, Id, List, Node, Tree};

/// A forward reference can make a cycle, and substitutions can chain deeper than the name nests.
const MAX_DEPTH: u32 = 768;

/// Gives up on text longer than `limit`, which substitutions can reach from a short name.
pub(super) fn print(tree: &Tree<'_>, root: Id, limit: usize) -> Option<String> {
    let out = String::with_capacity(256);
    let mut printer = Printer { tree, out, limit, steps: 0, depth: 0, pack: None, enclosure: Enclosure::None };
    printer.whole(root)?;
    Some(printer.out)
}

struct Printer<'t, 'a> {
    tree: &'t Tree<'a>,
    out: String,
    limit: usize,
    /// Empty packs take time and leave no text.
    steps: usize,
    depth: u32,
    /// The index and length of the pack that is being expanded, once one has been met.
    pack: Option<(usize, usize)>,
    enclosure: Enclosure,
}

/// What lies around the text that is being printed.
#[derive(Clone, Copy, PartialEq)]
enum Enclosure {
    /// No template arguments.
    None,
    Angles,
    /// Other brackets, within template arguments.
    Shielded,
}

impl<'a> Printer<'_, 'a> {
    fn text(&mut self, text: &str) -> Option<()> {
        self.out.push_str(text);
        Some(())
    }

    fn whole(&mut self, id: Id) -> Option<()> {
        self.before(id)?;
        self.after(id)
    }

    fn guarded(&mut self, body: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        (self.steps, self.depth) = (self.steps + 1, self.depth + 1);
        if self.depth > MAX_DEPTH || self.steps > self.limit || self.out.len() > self.limit {
            return None;
        }
        body(self)?;
        self.depth -= 1;
        Some(())
    }

    fn element(&mut self, pack: List) -> Option<Id> {
        let items = self.tree.items(pack);
        items.get(self.pack.get_or_insert((0, items.len())).0).copied()
    }

    /// Follows `id` through packs and through whatever `next` leads on from.
    fn follow(&mut self, mut id: Id, mut next: impl FnMut(Node<'a>) -> Option<Id>) -> Id {
        for _ in 0..MAX_DEPTH {
            let inner = match self.tree.node(id) {
                Node::Pack(pack) => self.element(pack),
                node => next(node),
            };
            let Some(inner) = inner else { break };
            (id, self.steps) = (inner, self.steps + 1);
        }
        id
    }

    fn unqualified(&mut self, id: Id) -> Node<'a> {
        let id = self.follow(id, |node| if let Node::Qualified(inner, _) = node { Some(inner) } else { None });
        self.tree.node(id)
    }

    fn wraps(&mut self, id: Id) -> bool {
        matches!(self.unqualified(id), Node::Array(..) | Node::Function { .. })
    }

    fn has_part_after(&mut self, id: Id) -> bool {
        let core = self.follow(id, |node| match node {
            Node::Qualified(it, _) | Node::Pointer(it) | Node::Reference(it, _) | Node::MemberPointer(_, it) => {
                Some(it)
            }
            _ => None,
        });
        self.wraps(core)
    }

    /// A reference to a reference is one reference, and an rvalue one only if both are.
    fn collapse(&mut self, id: Id) -> (Id, &'static str) {
        let mut sign = "&&";
        let referent = self.follow(id, |node| {
            let Node::Reference(inner, rvalue) = node else { return None };
            sign = if rvalue { sign } else { "&" };
            Some(inner)
        });
        (referent, sign)
    }

    fn indirection(&mut self, target: Id, sign: &str) -> Option<()> {
        self.before(target)?;
        match self.unqualified(target) {
            Node::Array(..) => self.text(" ("),
            Node::Function { .. } => self.text("("),
            _ => Some(()),
        }?;
        self.text(sign)
    }

    fn enclosed(&mut self, open: &str, id: Id, close: &str) -> Option<()> {
        let outer = self.enclosure;
        self.enclosure = match (open, outer) {
            ("<", _) => Enclosure::Angles,
            (_, Enclosure::None) => Enclosure::None,
            _ => Enclosure::Shielded,
        };
        self.text(open)?;
        self.whole(id)?;
        self.enclosure = outer;
        self.text(close)
    }

    fn operand(&mut self, id: Id, context: Binding, allows_equal: bool) -> Option<()> {
        let inner = if let Node::Greater(inner) = self.tree.node(id) { inner } else { id };
        let binding = if let Node::Sequence(_, binding) = self.tree.node(inner) { binding } else { Binding::Primary };
        if binding < context || (binding == context && allows_equal) {
            self.whole(id)
        } else {
            self.enclosed("(", id, ")")
        }
    }

    fn commas(&mut self, list: List) -> Option<()> {
        let start = self.out.len();
        for &item in self.tree.items(list) {
            let before = self.out.len();
            self.text(if before > start { ", " } else { "" })?;
            let after = self.out.len();
            self.operand(item, Binding::Comma, false)?;
            if self.out.len() == after {
                self.out.truncate(before);
            }
        }
        Some(())
    }

    fn expansion(&mut self, pattern: Id) -> Option<()> {
        let (outer, start) = (self.pack.take(), self.out.len());
        self.whole(pattern)?;
        match self.pack {
            None => self.text("...")?,
            Some((_, 0)) => self.out.truncate(start),
            Some((_, length)) => {
                for index in 1..length {
                    self.pack = Some((index, length));
                    self.text(", ")?;
                    self.whole(pattern)?;
                }
            }
        }
        self.pack = outer;
        Some(())
    }

    fn class_name(&mut self, scope: Id) -> Option<()> {
        let name = self.follow(scope, |node| match node {
            Node::Scoped(_, name) | Node::Suffixed(name, _) => Some(name),
            _ => None,
        });
        match self.tree.node(name) {
            Node::Text(name) => self.text(name),
            Node::Standard(letter, _) => self.text(standard(letter).1),
            _ => Some(()),
        }
    }

    fn before(&mut self, id: Id) -> Option<()> {
        self.guarded(|this| match this.tree.node(id) {
            Node::Text(text) => this.text(text),
            Node::Number(number) => write!(this.out, "{number}").ok(),
            Node::Float(bits, true) => write!(this.out, "{}f", hex_float(f32::from_bits(bits as u32).into())).ok(),
            Node::Float(bits, false) => this.text(&hex_float(f64::from_bits(bits))),
            Node::Sequence(list, _) => this.tree.items(list).iter().try_for_each(|&item| this.whole(item)),
            Node::Commas(list) => this.commas(list),
            Node::Scoped(scope, name) => this.whole(scope).and(this.text("::")).and_then(|()| this.whole(name)),
            Node::Suffixed(name, suffix) => this.whole(name).and_then(|()| this.whole(suffix)),
            Node::Standard(letter, spelled_out) => {
                let (short, template, arguments) = standard(letter);
                let (name, arguments) = if spelled_out { (template, arguments) } else { (short, "") };
                write!(this.out, "std::{name}{arguments}").ok()
            }
            Node::ClassName(scope) => this.class_name(scope),
            Node::Angles(inner) => this.enclosed("<", inner, ">"),
            Node::Greater(inner) if this.enclosure == Enclosure::Shielded => this.whole(inner),
            Node::Parentheses(inner) | Node::Greater(inner) => this.enclosed("(", inner, ")"),
            Node::Operand(inner, context, allows_equal) => this.operand(inner, context, allows_equal),
            Node::Qualified(inner, qualifiers) => this.before(inner).and(this.text(qualifiers)),
            Node::Pointer(target) => this.indirection(target, "*"),
            Node::Reference(..) => {
                let (referent, sign) = this.collapse(id);
                this.indirection(referent, sign)
            }
            Node::MemberPointer(class, member) => {
                this.before(member)?;
                let opening = if this.wraps(member) { "(" } else { " " };
                this.text(opening).and_then(|()| this.whole(class)).and(this.text("::*"))
            }
            Node::Array(element, _) => this.before(element),
            Node::Function { result, name, .. } => {
                if let Some(result) = result {
                    this.before(result)?;
                    let gap = if name.is_some() && this.has_part_after(result) { "" } else { " " };
                    this.text(gap)?;
                }
                name.map_or(Some(()), |name| this.whole(name))
            }
            Node::Pack(pack) => this.element(pack).map_or(Some(()), |item| this.before(item)),
            Node::Expansion(pattern) => this.expansion(pattern),
        })
    }

    fn after(&mut self, id: Id) -> Option<()> {
        let inner = match self.tree.node(id) {
            Node::Qualified(inner, _) => inner,
            Node::Pointer(target) | Node::MemberPointer(_, target) => self.close(target),
            Node::Reference(..) => {
                let (referent, _) = self.collapse(id);
                self.close(referent)
            }
            Node::Array(element, bound) => {
                self.guarded(|this| this.enclosed(if this.out.ends_with(']') { "[" } else { " [" }, bound, "]"))?;
                element
            }
            Node::Function { result, parameters, suffix, .. } => {
                return self.guarded(|this| {
                    this.enclosed("(", parameters, ")")?;
                    result.map_or(Some(()), |result| this.after(result))?;
                    this.whole(suffix)
                });
            }
            Node::Pack(pack) => match self.element(pack) {
                Some(item) => item,
                None => return Some(()),
            },
            _ => return Some(()),
        };
        self.guarded(|this| this.after(inner))
    }

    fn close(&mut self, target: Id) -> Id {
        if self.wraps(target) {
            self.out.push(')');
        }
        target
    }
}

/// The short name, template and arguments behind an abbreviation.
fn standard(letter: u8) -> (&'static str, &'static str, &'static str) {
    const STREAM: &str = "<char, std::char_traits<char>>";
    match letter {
        b'a' => ("allocator", "allocator", ""),
        b'b' => ("basic_string", "basic_string", ""),
        b's' => ("string", "basic_string", "<char, std::char_traits<char>, std::allocator<char>>"),
        b'i' => ("istream", "basic_istream", STREAM),
        b'o' => ("ostream", "basic_ostream", STREAM),
        _ => ("iostream", "basic_iostream", STREAM),
    }
}

/// As C's `%a`.
fn hex_float(value: f64) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    if !value.is_finite() {
        return format!("{sign}{}", if value.is_nan() { "nan" } else { "inf" });
    }
    let (stored, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
    let exponent = if value == 0.0 { 0 } else { stored.max(1) - 1023 };
    let digits = format!("{}.{fraction:013x}", u8::from(stored != 0));
    format!("{sign}0x{}p{exponent:+}", digits.trim_end_matches('0').trim_end_matches('.'))
}
