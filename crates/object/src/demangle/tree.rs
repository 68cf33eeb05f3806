//! A parsed name. Substitutions make it a graph: many nodes can point to one.

/// A node's index in its [`Tree`].
#[derive(Clone, Copy)]
pub(super) struct Id(u32);

/// A run of children in a [`Tree`].
#[derive(Clone, Copy, Default)]
pub(super) struct List {
    start: u32,
    length: u32,
}

/// How tightly an expression binds, from tightest to loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Primary,
    Postfix,
    Unary,
    Cast,
    MemberPointer,
    Product,
    Sum,
    Shift,
    Spaceship,
    Relation,
    Equality,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
    Conditional,
    Assignment,
    Comma,
}

#[derive(Clone, Copy)]
pub(super) enum Node<'a> {
    Text(&'a str),
    /// A number that does not appear as text in the mangled name.
    Number(u32),
    /// The bits of a floating-point literal, and whether it is a `float` rather than a `double`.
    Float(u64, bool),
    /// Its children one after another.
    Sequence(List, Precedence),
    /// Its children with commas between them.
    CommaList(List),
    /// `scope::name`.
    Scoped(Id, Id),
    /// A name followed by template arguments or an ABI tag. A constructor is named without that suffix.
    Suffixed(Id, Id),
    /// An abbreviation such as `Ss`, by its letter, and whether it is spelled out.
    StdAbbreviation(u8, bool),
    /// The name of a constructor: the last name in its child, without scope or suffix.
    ClassName(Id),
    Angles(Id),
    Parentheses(Id),
    /// An operand, with the precedence of its operator. It gets parentheses unless it binds tighter than that, or
    /// equally tightly and the flag is set.
    Operand(Id, Precedence, bool),
    /// A `>` or `>>` expression. LLVM 22 puts it in parentheses, unless it is already inside brackets within template
    /// arguments.
    Greater(Id),
    /// A type and its qualifiers, such as ` const`.
    Qualified(Id, &'static str),
    Pointer(Id),
    /// A referent, and whether this is an rvalue reference.
    Reference(Id, bool),
    /// A class and the type of its member.
    MemberPointer(Id, Id),
    /// An element and a bound.
    Array(Id, Id),
    /// A function or, without a name, its type.
    Function {
        result: Option<Id>,
        name: Option<Id>,
        parameters: Id,
        suffix: Id,
    },
    /// What a template parameter pack stands for: within an [`Node::Expansion`], one of these at a time.
    Pack(List),
    Expansion(Id),
}

#[derive(Default)]
pub(super) struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    children: Vec<Id>,
}

impl<'a> Tree<'a> {
    pub fn add(&mut self, node: Node<'a>) -> Id {
        if self.nodes.is_empty() {
            self.nodes.reserve(96);
        }
        self.nodes.push(node);
        Id(self.nodes.len() as u32 - 1)
    }

    pub fn list(&mut self, items: &[Id]) -> List {
        let start = self.children.len() as u32;
        self.children.extend_from_slice(items);
        List { start, length: items.len() as u32 }
    }

    pub fn node(&self, id: Id) -> Node<'a> {
        self.nodes[id.0 as usize]
    }

    pub fn replace(&mut self, id: Id, node: Node<'a>) {
        self.nodes[id.0 as usize] = node;
    }

    pub fn items(&self, list: List) -> &[Id] {
        &self.children[list.start as usize..][..list.length as usize]
    }
}
