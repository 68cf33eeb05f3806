//! The parser's state, its cursor, and the outermost rules of the grammar.

use super::tree::{Id, List, Node, Precedence, Tree};

const MAX_DEPTH: u32 = 192;

/// Builds a sequence from strings, nodes and ids, evaluated from left to right.
macro_rules! sequence {
    ($parser:ident, $precedence:expr; $($part:expr),+) => {{
        let parts = [$({ let part = $part; $crate::demangle::parser::Part::into_id(part, &mut $parser.tree) }),+];
        $parser.sequence(&parts, $precedence)
    }};
    ($parser:ident; $($part:expr),+) => { sequence!($parser, $crate::demangle::tree::Precedence::Primary; $($part),+) };
}
pub(super) use sequence;

/// What can be a part of a [`sequence!`]: a string, a node, or the ID of a node.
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
pub(super) struct NameInfo {
    pub is_template: bool,
    /// Constructors, destructors and conversions have no return type.
    pub has_no_return_type: bool,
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
    /// What `T_`, `T0_` and so on stand for, with one list for each level of nested templates.
    pub template_levels: Vec<Vec<Id>>,
    /// The template level of the lambda that is being parsed. Undeclared parameters of that level are its `auto`
    /// parameters.
    pub lambda_level: Option<usize>,
    /// How many type, value and template parameters have been given synthetic names, such as `$T0`.
    pub synthetic_names: [u32; 3],
    /// The type of a conversion operator can use template parameters whose arguments come later in the name. Each such
    /// use is a placeholder node and the parameter's index, and is filled in once the arguments are known.
    pub forward_references: Vec<(Id, usize)>,
    pub allows_forward_references: bool,
    /// Whether the type of a conversion operator is being parsed. Template arguments that follow it belong to the
    /// operator, not to the type.
    pub in_conversion_type: bool,
    /// Whether a constraint is being parsed. It can use parameters of templates that the name does not mention, so
    /// those are printed as they are mangled.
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

    pub fn sequence(&mut self, parts: &[Id], precedence: Precedence) -> Id {
        let list = self.tree.list(parts);
        self.add(Node::Sequence(list, precedence))
    }

    /// Applies a recursive rule, and fails rather than overflow the stack.
    pub fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Option<Id>) -> Option<Id> {
        self.depth += 1;
        let result = if self.depth > MAX_DEPTH { None } else { rule(self) };
        self.depth -= 1;
        result
    }

    /// Applies `rule` repeatedly until `ends` returns true, and collects the results.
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

    /// Parses a list of `rule` that ends in `E`, to be printed with commas.
    pub fn comma_list(&mut self, rule: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let list = self.list_until(|this| this.eat("E"), rule)?;
        Some(self.add(Node::CommaList(list)))
    }

    /// Parameter types, where a lone `void` means none.
    pub fn parameters(&mut self, ends: impl Fn(&mut Self) -> bool) -> Option<Id> {
        self.eat("v");
        let list = self.list_until(ends, Self::type_)?;
        Some(self.add(Node::CommaList(list)))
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

    /// Parses `<encoding>`: a function with its signature, a variable, or a special name such as that of a vtable.
    pub fn encoding(&mut self) -> Option<Id> {
        let outer = std::mem::take(&mut self.template_levels);
        let entity = self.nested(if matches!(self.peek(0), b'G' | b'T') { Self::special_name } else { Self::entity });
        self.template_levels = outer;
        entity
    }

    fn entity(&mut self) -> Option<Id> {
        let (mut info, pending) = (NameInfo::default(), self.forward_references.len());
        let name = self.name(Some(&mut info))?;
        for (placeholder, index) in self.forward_references.split_off(pending) {
            let argument = *self.template_levels.first()?.get(index)?;
            self.tree.replace(placeholder, self.tree.node(argument));
        }
        let ends = |this: &mut Self| matches!(this.peek(0), 0 | b'E' | b'.' | b'_' | b'Q');
        if ends(self) {
            return Some(name);
        }
        let mut suffix = sequence!(self; info.qualifiers, info.reference);
        if self.eat("Ua9enable_ifI") {
            suffix = sequence!(self; suffix, " [enable_if:", self.comma_list(Self::template_argument)?, "]");
        }
        let result = if info.is_template && !info.has_no_return_type { Some(self.type_()?) } else { None };
        let mut parameters = if ends(self) { None } else { self.parameters(ends) }?;
        if info.has_explicit_this {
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
