//! The parser's state, its cursor, and the outermost rules of the grammar.

use super::tree::{Binding, Id, List, Node, Tree};

const MAX_DEPTH: u32 = 192;

/// Builds a sequence from strings, nodes and ids, evaluated from left to right.
macro_rules! sequence {
    ($parser:ident, $binding:expr; $($part:expr),+) => {{
        let parts = [$({ let part = $part; $crate::demangle::parser::Part::into_id(part, &mut $parser.tree) }),+];
        $parser.sequence(&parts, $binding)
    }};
    ($parser:ident; $($part:expr),+) => { sequence!($parser, $crate::demangle::tree::Binding::Primary; $($part),+) };
}
pub(super) use sequence;

pub(super) trait Part<'a> {
    fn into_id(self, tree: &mut Tree<'a>) -> Id;
}

impl<'a> Part<'a> for Id {
    fn into_id(self, _: &mut Tree<'a>) -> Id {
        self
    }
}

impl<'a> Part<'a> for Node<'a> {
    fn into_id(self, tree: &mut Tree<'a>) -> Id {
        tree.add(self)
    }
}

impl<'a> Part<'a> for &'a str {
    fn into_id(self, tree: &mut Tree<'a>) -> Id {
        tree.add(Node::Text(self))
    }
}

/// What a function's name tells about the signature that follows it.
#[derive(Default)]
pub(super) struct NameFacts {
    pub is_template: bool,
    /// Constructors, destructors and conversions have no return type.
    pub has_no_result: bool,
    pub has_explicit_this: bool,
    pub qualifiers: &'static str,
    pub reference: &'static str,
}

/// Every rule returns `None` if the name does not follow it.
#[derive(Default)]
pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub tree: Tree<'a>,
    /// What `S_`, `S0_` and so on stand for.
    pub substitutions: Vec<Id>,
    /// What `T_`, `T0_` and so on stand for, at each level of templates.
    pub levels: Vec<Vec<Id>>,
    /// The level whose undeclared parameters are a lambda's `auto`.
    pub lambda_level: Option<usize>,
    /// How many type, value and template parameters have been given made-up names.
    pub invented: [u32; 3],
    /// A conversion's type can use parameters whose arguments come after it. These are the placeholders.
    pub forward_references: Vec<(Id, usize)>,
    pub allows_forward: bool,
    /// Within a conversion's type, arguments belong to the conversion.
    pub leaves_arguments: bool,
    /// Constraints name parameters of templates that the name does not mention.
    pub in_constraint: bool,
    /// The items of the lists that are being read.
    stack: Vec<Id>,
    depth: u32,
}

impl<'a> Parser<'a> {
    pub fn new(name: &'a str) -> Self {
        Self { rest: name, ..Self::default() }
    }

    pub fn peek(&self, ahead: usize) -> u8 {
        self.rest.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    #[inline]
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    /// Any number of digits, or none.
    pub fn digits(&mut self) -> &'a str {
        self.take(self.rest.bytes().take_while(u8::is_ascii_digit).count()).unwrap_or_default()
    }

    /// A number that ends in `_`, where a bare `_` is 0 and `0_` is 1.
    pub fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take(self.rest.find('_')?)?;
        self.take(1)?;
        if digits.is_empty() { Some(0) } else { usize::from_str_radix(digits, radix).ok()?.checked_add(1) }
    }

    pub fn add(&mut self, part: impl Part<'a>) -> Id {
        part.into_id(&mut self.tree)
    }

    pub fn sequence(&mut self, parts: &[Id], binding: Binding) -> Id {
        let list = self.tree.list(parts);
        self.add(Node::Sequence(list, binding))
    }

    /// Applies a rule that can lead back to itself.
    pub fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Option<Id>) -> Option<Id> {
        self.depth += 1;
        let result = if self.depth > MAX_DEPTH { None } else { rule(self) };
        self.depth -= 1;
        result
    }

    /// Applies `rule` until `ends`.
    pub fn list_until(
        &mut self,
        ends: impl Fn(&mut Self) -> bool,
        mut rule: impl FnMut(&mut Self) -> Option<Id>,
    ) -> Option<List> {
        let start = self.stack.len();
        while !ends(self) {
            let item = rule(self)?;
            self.stack.push(item);
        }
        let list = self.tree.list(&self.stack[start..]);
        self.stack.truncate(start);
        Some(list)
    }

    /// Applies `rule` up to and including an `E`.
    pub fn commas(&mut self, rule: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let list = self.list_until(|this| this.eat("E"), rule)?;
        Some(self.add(Node::Commas(list)))
    }

    /// Parameter types, where a lone `void` means none.
    pub fn parameters(&mut self, ends: impl Fn(&mut Self) -> bool) -> Option<Id> {
        self.eat("v");
        let list = self.list_until(ends, Self::type_)?;
        Some(self.add(Node::Commas(list)))
    }

    /// A whole mangled name.
    pub fn symbol(&mut self) -> Option<Id> {
        self.expect("_Z")?;
        self.substitutions.reserve(32);
        let entity = self.encoding()?;
        match self.peek(0) {
            b'.' => Some(sequence!(self; entity, " (", self.rest, ")")),
            _ => self.rest.is_empty().then_some(entity),
        }
    }

    /// A function with its signature, a variable, or something that the compiler made.
    pub fn encoding(&mut self) -> Option<Id> {
        let outer = std::mem::take(&mut self.levels);
        let entity = self.nested(if matches!(self.peek(0), b'G' | b'T') { Self::special_name } else { Self::entity });
        self.levels = outer;
        entity
    }

    fn entity(&mut self) -> Option<Id> {
        let (mut facts, pending) = (NameFacts::default(), self.forward_references.len());
        let name = self.name(Some(&mut facts))?;
        for (placeholder, index) in self.forward_references.split_off(pending) {
            let argument = *self.levels.first()?.get(index)?;
            self.tree.replace(placeholder, self.tree.node(argument));
        }
        let ends = |this: &mut Self| matches!(this.peek(0), 0 | b'E' | b'.' | b'_' | b'Q');
        if ends(self) {
            return Some(name);
        }
        let mut suffix = sequence!(self; facts.qualifiers, facts.reference);
        if self.eat("Ua9enable_ifI") {
            suffix = sequence!(self; suffix, " [enable_if:", self.commas(Self::template_argument)?, "]");
        }
        let result = if facts.is_template && !facts.has_no_result { Some(self.type_()?) } else { None };
        let mut parameters = if ends(self) { None } else { self.parameters(ends) }?;
        if facts.has_explicit_this {
            parameters = sequence!(self; "this ", parameters);
        }
        if self.eat("Q") {
            suffix = sequence!(self; suffix, " requires ", self.constraint()?);
        }
        Some(self.add(Node::Function { result, name: Some(name), parameters, suffix }))
    }

    fn special_name(&mut self) -> Option<Id> {
        let name = |this: &mut Self| this.name(None);
        let (label, rule): (_, fn(&mut Self) -> Option<Id>) = match self.take(2)? {
            "TV" => ("vtable for ", Self::type_),
            "TT" => ("VTT for ", Self::type_),
            "TI" => ("typeinfo for ", Self::type_),
            "TS" => ("typeinfo name for ", Self::type_),
            "TA" => ("template parameter object for ", Self::template_argument),
            "TW" => ("thread-local wrapper routine for ", name),
            "TH" => ("thread-local initialization routine for ", name),
            "GV" => ("guard variable for ", name),
            "GR" => ("reference temporary for ", |this| this.name(None).inspect(|_| _ = this.index(36))),
            "Th" => ("non-virtual thunk to ", |this| this.skip_offsets(1)?.encoding()),
            "Tv" => ("virtual thunk to ", |this| this.skip_offsets(2)?.encoding()),
            "Tc" => ("covariant return thunk to ", |this| this.skip_adjustment()?.skip_adjustment()?.encoding()),
            "TC" => ("construction vtable for ", |this| {
                let (derived, base) = (this.type_()?, this.skip_offsets(1)?.type_()?);
                Some(sequence!(this; base, "-in-", derived))
            }),
            _ => return None,
        };
        Some(sequence!(self; label, rule(self)?))
    }

    fn skip_offsets(&mut self, count: usize) -> Option<&mut Self> {
        for _ in 0..count {
            self.eat("n");
            self.index(10)?;
        }
        Some(self)
    }

    fn skip_adjustment(&mut self) -> Option<&mut Self> {
        let count = if self.take(1)? == "v" { 2 } else { 1 };
        self.skip_offsets(count)
    }
}
