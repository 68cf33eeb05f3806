//! Turns a parsed name into text. A C type wraps around what it declares, as in `int (*name)[4]`, so each node is
//! printed as a left part and a right part.

use std::fmt::Write;

use super::tree::{Id, List, Node, Precedence, Tree};

/// The printer needs a depth limit of its own: a forward reference can make a cycle, and substitutions can chain deeper
/// than the mangled name nests.
const MAX_DEPTH: u32 = 768;

/// Prints the tree, or gives `None` if the text would be longer than `limit`. Substitutions let a short name grow
/// exponentially.
pub(super) fn print(tree: &Tree<'_>, root: Id, limit: usize) -> Option<String> {
    let out = String::with_capacity(256);
    let mut printer = Printer { tree, out, limit, steps: 0, depth: 0, pack: None, enclosure: Enclosure::None };
    printer.print_node(root)?;
    Some(printer.out)
}

struct Printer<'t, 'a> {
    tree: &'t Tree<'a>,
    out: String,
    limit: usize,
    /// The nodes visited so far. This is limited as well as the text, because empty packs take time but print nothing.
    steps: usize,
    depth: u32,
    /// The index and length of the pack that is being expanded, once one has been met.
    pack: Option<(usize, usize)>,
    enclosure: Enclosure,
}

/// What lies around the text that is being printed.
#[derive(Clone, Copy, PartialEq)]
enum Enclosure {
    /// The text is not inside template arguments.
    None,
    /// It is directly inside template arguments, where a `>` operator needs parentheses.
    Angles,
    /// It is inside other brackets within template arguments, where `>` is unambiguous again.
    NestedBrackets,
}

impl<'a> Printer<'_, 'a> {
    fn text(&mut self, text: &str) -> Option<()> {
        self.out.push_str(text);
        Some(())
    }

    fn print_node(&mut self, id: Id) -> Option<()> {
        self.print_left(id)?;
        self.print_right(id)
    }

    fn within_limits(&mut self, body: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        (self.steps, self.depth) = (self.steps + 1, self.depth + 1);
        if self.depth > MAX_DEPTH || self.steps > self.limit || self.out.len() > self.limit {
            return None;
        }
        body(self)?;
        self.depth -= 1;
        Some(())
    }

    fn pack_element(&mut self, pack: List) -> Option<Id> {
        let items = self.tree.items(pack);
        items.get(self.pack.get_or_insert((0, items.len())).0).copied()
    }

    /// Starting at `id`, steps into the current element of a pack, or to the child that `next` picks, for as long as
    /// there is one.
    fn follow(&mut self, mut id: Id, mut next: impl FnMut(Node<'a>) -> Option<Id>) -> Id {
        for _ in 0..MAX_DEPTH {
            let inner = match self.tree.node(id) {
                Node::Pack(pack) => self.pack_element(pack),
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

    fn is_array_or_function(&mut self, id: Id) -> bool {
        matches!(self.unqualified(id), Node::Array(..) | Node::Function { .. })
    }

    fn has_right_part(&mut self, id: Id) -> bool {
        let core = self.follow(id, |node| match node {
            Node::Qualified(it, _) | Node::Pointer(it) | Node::Reference(it, _) | Node::MemberPointer(_, it) => {
                Some(it)
            }
            _ => None,
        });
        self.is_array_or_function(core)
    }

    /// A reference to a reference is one reference, and an rvalue one only if both are.
    fn collapse_references(&mut self, id: Id) -> (Id, &'static str) {
        let mut sign = "&&";
        let referent = self.follow(id, |node| {
            let Node::Reference(inner, rvalue) = node else { return None };
            sign = if rvalue { sign } else { "&" };
            Some(inner)
        });
        (referent, sign)
    }

    fn indirection(&mut self, target: Id, sign: &str) -> Option<()> {
        self.print_left(target)?;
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
            _ => Enclosure::NestedBrackets,
        };
        self.text(open)?;
        self.print_node(id)?;
        self.enclosure = outer;
        self.text(close)
    }

    fn operand(&mut self, id: Id, context: Precedence, allows_equal: bool) -> Option<()> {
        let inner = if let Node::Greater(inner) = self.tree.node(id) { inner } else { id };
        let precedence =
            if let Node::Sequence(_, precedence) = self.tree.node(inner) { precedence } else { Precedence::Primary };
        if precedence < context || (precedence == context && allows_equal) {
            self.print_node(id)
        } else {
            self.enclosed("(", id, ")")
        }
    }

    fn comma_list(&mut self, list: List) -> Option<()> {
        let start = self.out.len();
        for &item in self.tree.items(list) {
            let previous_end = self.out.len();
            self.text(if previous_end > start { ", " } else { "" })?;
            let item_start = self.out.len();
            self.operand(item, Precedence::Comma, false)?;
            if self.out.len() == item_start {
                self.out.truncate(previous_end);
            }
        }
        Some(())
    }

    fn expansion(&mut self, pattern: Id) -> Option<()> {
        let (outer, start) = (self.pack.take(), self.out.len());
        self.print_node(pattern)?;
        match self.pack {
            None => self.text("...")?,
            Some((_, 0)) => self.out.truncate(start),
            Some((_, length)) => {
                for index in 1..length {
                    self.pack = Some((index, length));
                    self.text(", ")?;
                    self.print_node(pattern)?;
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
            Node::StdAbbreviation(letter, _) => self.text(std_abbreviation(letter).1),
            _ => Some(()),
        }
    }

    fn print_left(&mut self, id: Id) -> Option<()> {
        self.within_limits(|this| match this.tree.node(id) {
            Node::Text(text) => this.text(text),
            Node::Number(number) => write!(this.out, "{number}").ok(),
            Node::Float(bits, true) => write!(this.out, "{}f", hex_float(f32::from_bits(bits as u32).into())).ok(),
            Node::Float(bits, false) => this.text(&hex_float(f64::from_bits(bits))),
            Node::Sequence(list, _) => this.tree.items(list).iter().try_for_each(|&item| this.print_node(item)),
            Node::CommaList(list) => this.comma_list(list),
            Node::Scoped(scope, name) => {
                this.print_node(scope).and(this.text("::")).and_then(|()| this.print_node(name))
            }
            Node::Suffixed(name, suffix) => this.print_node(name).and_then(|()| this.print_node(suffix)),
            Node::StdAbbreviation(letter, spelled_out) => {
                let (short, template, arguments) = std_abbreviation(letter);
                let (name, arguments) = if spelled_out { (template, arguments) } else { (short, "") };
                write!(this.out, "std::{name}{arguments}").ok()
            }
            Node::ClassName(scope) => this.class_name(scope),
            Node::Angles(inner) => this.enclosed("<", inner, ">"),
            Node::Greater(inner) if this.enclosure == Enclosure::NestedBrackets => this.print_node(inner),
            Node::Parentheses(inner) | Node::Greater(inner) => this.enclosed("(", inner, ")"),
            Node::Operand(inner, context, allows_equal) => this.operand(inner, context, allows_equal),
            Node::Qualified(inner, qualifiers) => this.print_left(inner).and(this.text(qualifiers)),
            Node::Pointer(target) => this.indirection(target, "*"),
            Node::Reference(..) => {
                let (referent, sign) = this.collapse_references(id);
                this.indirection(referent, sign)
            }
            Node::MemberPointer(class, member) => {
                this.print_left(member)?;
                let opening = if this.is_array_or_function(member) { "(" } else { " " };
                this.text(opening).and_then(|()| this.print_node(class)).and(this.text("::*"))
            }
            Node::Array(element, _) => this.print_left(element),
            Node::Function { result, name, .. } => {
                if let Some(result) = result {
                    this.print_left(result)?;
                    let gap = if name.is_some() && this.has_right_part(result) { "" } else { " " };
                    this.text(gap)?;
                }
                name.map_or(Some(()), |name| this.print_node(name))
            }
            Node::Pack(pack) => this.pack_element(pack).map_or(Some(()), |item| this.print_left(item)),
            Node::Expansion(pattern) => this.expansion(pattern),
        })
    }

    fn print_right(&mut self, id: Id) -> Option<()> {
        let inner = match self.tree.node(id) {
            Node::Qualified(inner, _) => inner,
            Node::Pointer(target) | Node::MemberPointer(_, target) => self.close_declarator(target),
            Node::Reference(..) => {
                let (referent, _) = self.collapse_references(id);
                self.close_declarator(referent)
            }
            Node::Array(element, bound) => {
                self.within_limits(|this| this.enclosed(if this.out.ends_with(']') { "[" } else { " [" }, bound, "]"))?;
                element
            }
            Node::Function { result, parameters, suffix, .. } => {
                return self.within_limits(|this| {
                    this.enclosed("(", parameters, ")")?;
                    result.map_or(Some(()), |result| this.print_right(result))?;
                    this.print_node(suffix)
                });
            }
            Node::Pack(pack) => match self.pack_element(pack) {
                Some(item) => item,
                None => return Some(()),
            },
            _ => return Some(()),
        };
        self.within_limits(|this| this.print_right(inner))
    }

    fn close_declarator(&mut self, target: Id) -> Id {
        if self.is_array_or_function(target) {
            self.out.push(')');
        }
        target
    }
}

/// The short name, template and arguments behind an abbreviation.
fn std_abbreviation(letter: u8) -> (&'static str, &'static str, &'static str) {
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
