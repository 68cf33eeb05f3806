//! A parsed name. Substitutions make it a graph: many nodes can point to one.

/// A node's place in its [`Tree`].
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
pub(super) enum Binding {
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
    /// A number that stands nowhere in the mangled name.
    Number(u32),
    /// A literal's bits, and whether they are a `float`'s.
    Float(u64, bool),
    /// Its children one after another.
    Sequence(List, Binding),
    /// Its children with commas between them.
    Commas(List),
    Scoped(Id, Id),
    /// A name and what follows it without changing its constructor's name: template arguments or an ABI tag.
    Suffixed(Id, Id),
    /// An abbreviation such as `Ss`, by its letter, and whether it is spelled out.
    Standard(u8, bool),
    /// The last plain name in its child.
    ClassName(Id),
    Angles(Id),
    Parentheses(Id),
    /// An operand, in parentheses unless it binds tighter than this, or as tightly and the flag is set.
    Operand(Id, Binding, bool),
    /// A `>` or `>>` expression, which LLVM 22 encloses unless brackets within template arguments already do.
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
