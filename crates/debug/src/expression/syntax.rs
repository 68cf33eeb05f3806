//! Parses C expressions, with GDB's additions.

use super::token::{Token, tokens};
use crate::error::command_error;
use crate::target::Space;
use crate::value::Value;
use crate::{Error, Result};

/// These limits keep the recursive parser and evaluator from overflowing the stack.
const MAX_TOKENS: usize = 256;
const MAX_NESTING: usize = 64;

/// The syntax tree of an expression.
pub(super) enum Expression {
    Literal(Value),
    Name(String),
    /// `name@entry`
    AtEntry(String),
    Dollar(String),
    /// `local#0x10`
    InSpace(Space, Box<Self>),
    Unary(Unary, Box<Self>),
    Binary(Binary, Box<[Self; 2]>),
    /// `&&` if the flag is true, and `||` if it is false.
    Logical(bool, Box<[Self; 2]>),
    Conditional(Box<[Self; 3]>),
    Comma(Box<[Self; 2]>),
    /// An assignment such as `=` or `+=`, or an increment or decrement. `is_postfix` is set for `x++`, which gives the
    /// old value.
    Assign {
        operation: Option<Binary>,
        operands: Box<[Self; 2]>,
        is_postfix: bool,
    },
    Index(Box<[Self; 2]>),
    /// `first@count`
    Repeat(Box<[Self; 2]>),
    /// `.` or `->`. As in GDB both work on records and on pointers, so `is_arrow` only changes an error message.
    Member {
        record: Box<Self>,
        name: String,
        is_arrow: bool,
    },
    Cast(TypeName, Box<Self>),
    /// `{1, 2, 3}`
    List(Vec<Self>),
    SizeOf(Box<Self>),
    Type(TypeName),
}

#[derive(Clone, Copy)]
pub(super) enum Unary {
    Plus,
    Minus,
    Not,
    Complement,
    Dereference,
    Address,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binary {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    Greater,
    LessOrEqual,
    GreaterOrEqual,
    Equal,
    NotEqual,
    And,
    Xor,
    Or,
}

/// An infix operator.
#[derive(Clone, Copy)]
enum Infix {
    Binary(Binary),
    Logical(bool),
    Repeat,
}

/// The infix operators, from the lowest precedence to the highest.
const PRECEDENCE_LEVELS: [&[(&str, Infix)]; 11] = {
    use Binary::*;
    use Infix::Binary as B;
    [
        &[("||", Infix::Logical(false))],
        &[("&&", Infix::Logical(true))],
        &[("|", B(Or))],
        &[("^", B(Xor))],
        &[("&", B(And))],
        &[("==", B(Equal)), ("!=", B(NotEqual))],
        &[("<", B(Less)), (">", B(Greater)), ("<=", B(LessOrEqual)), (">=", B(GreaterOrEqual))],
        &[("<<", B(ShiftLeft)), (">>", B(ShiftRight))],
        &[("@", Infix::Repeat)],
        &[("+", B(Add)), ("-", B(Subtract))],
        &[("*", B(Multiply)), ("/", B(Divide)), ("%", B(Remainder))],
    ]
};

fn infix(punctuator: &str) -> Option<(usize, Infix)> {
    PRECEDENCE_LEVELS
        .iter()
        .enumerate()
        .find_map(|(level, all)| Some((level, all.iter().find(|it| it.0 == punctuator)?.1)))
}

/// A type as it is written in a cast.
pub(super) struct TypeName {
    /// The specifiers and qualifiers, such as `const`, `unsigned`, `struct` and `ns::Point`.
    pub(super) words: Vec<String>,
    /// The pointers and arrays of the declarator, in the order in which they apply to the base type.
    pub(super) derivations: Vec<Derivation>,
}

/// One step from a type to a derived type: a pointer to it, or an array of it.
pub(super) enum Derivation {
    Pointer,
    Array(usize),
}

pub(super) const TAGS: [&str; 4] = ["struct", "class", "union", "enum"];
pub(super) const QUALIFIERS: [&str; 2] = ["const", "volatile"];
const BUILT_IN: [&str; 13] = [
    "void", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "bool", "_Bool", "_Float16",
    "__int128",
];

/// Parses an expression. Where the syntax is ambiguous, `is_type` is asked whether a name is a type.
pub(super) fn parse(text: &str, is_type: &dyn Fn(&str) -> bool) -> Result<Expression> {
    let mut parser = Parser { tokens: tokens(text)?, next: 0, nesting: 0, is_type };
    if parser.tokens.len() > MAX_TOKENS {
        return Err(command_error!("The expression is too long."));
    }
    if let Some(name) =
        parser.try_parse(|it| it.type_name().filter(|name| it.peek().is_none() && it.is_unambiguous_type(name)))
    {
        return Ok(Expression::Type(name));
    }
    let expression = parser.comma()?;
    match parser.peek() {
        None => Ok(expression),
        Some(Token::Punctuator(")")) => Err(command_error!("Junk after end of expression.")),
        Some(_) => Err(parser.error()),
    }
}

/// A recursive descent parser.
struct Parser<'a> {
    tokens: Vec<(Token, &'a str)>,
    next: usize,
    nesting: usize,
    is_type: &'a dyn Fn(&str) -> bool,
}

impl Parser<'_> {
    fn peek(&self) -> Option<&Token> {
        self.tokens.get(self.next).map(|(token, _)| token)
    }

    fn punctuator(&self) -> &'static str {
        if let Some(Token::Punctuator(punctuator)) = self.peek() { punctuator } else { "" }
    }

    fn take(&mut self, punctuator: &str) -> bool {
        let is_there = self.punctuator() == punctuator;
        self.next += usize::from(is_there);
        is_there
    }

    fn take_word(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let Some(Token::Name(word)) = self.peek() else { return None };
        is_wanted(word).then(|| word.clone()).inspect(|_| self.next += 1)
    }

    fn expect(&mut self, punctuator: &str) -> Result<()> {
        if self.take(punctuator) { Ok(()) } else { Err(self.error()) }
    }

    fn error(&self) -> Error {
        command_error!(
            "A syntax error in expression, near `{}'.",
            self.tokens.get(self.next).map_or("", |(_, rest)| rest)
        )
    }

    /// Runs `parse`, and backtracks if it fails.
    fn try_parse<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.next;
        parse(self).or_else(|| {
            self.next = start;
            None
        })
    }

    fn comma(&mut self) -> Result<Expression> {
        let mut left = self.assignment()?;
        while self.take(",") {
            left = Expression::Comma([left, self.assignment()?].into());
        }
        Ok(left)
    }

    fn assignment(&mut self) -> Result<Expression> {
        let left = self.binary(0)?;
        if self.take("?") {
            let chosen = self.nested(Self::comma)?;
            self.expect(":")?;
            return Ok(Expression::Conditional([left, chosen, self.nested(Self::assignment)?].into()));
        }
        let operation = match self.punctuator().strip_suffix('=').map(infix) {
            Some(Some((_, Infix::Binary(operation)))) => Some(operation),
            Some(_) => None,
            None => return Ok(left),
        };
        self.next += 1;
        Ok(Expression::Assign { operation, operands: [left, self.nested(Self::assignment)?].into(), is_postfix: false })
    }

    fn binary(&mut self, min_level: usize) -> Result<Expression> {
        let mut left = self.unary()?;
        while let Some((level, operator)) = infix(self.punctuator()).filter(|&(level, _)| level >= min_level) {
            self.next += 1;
            let operands = [left, self.binary(level + 1)?].into();
            left = match operator {
                Infix::Binary(operation) => Expression::Binary(operation, operands),
                Infix::Logical(is_and) => Expression::Logical(is_and, operands),
                Infix::Repeat => Expression::Repeat(operands),
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression> {
        self.nested(Self::prefixed)
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Result<Expression>) -> Result<Expression> {
        if self.nesting == MAX_NESTING {
            return Err(command_error!("The expression is nested too deeply."));
        }
        self.nesting += 1;
        parse(self).inspect(|_| self.nesting -= 1)
    }

    fn prefixed(&mut self) -> Result<Expression> {
        if self.take_word(|word| word == "sizeof").is_some() {
            let operand = self.type_between("(", ")").map_or_else(|| self.unary(), |it| Ok(Expression::Type(it)))?;
            return Ok(Expression::SizeOf(operand.into()));
        }
        if let Some(name) = self.type_between("(", ")") {
            return Ok(Expression::Cast(name, self.unary()?.into()));
        }
        if let Some(mut name) = self.type_between("{", "}") {
            name.derivations.push(Derivation::Pointer);
            return Ok(Expression::Unary(Unary::Dereference, Expression::Cast(name, self.unary()?.into()).into()));
        }
        let operation = match self.punctuator() {
            "+" => Unary::Plus,
            "-" => Unary::Minus,
            "!" => Unary::Not,
            "~" => Unary::Complement,
            "*" => Unary::Dereference,
            "&" => Unary::Address,
            punctuator @ ("++" | "--") => {
                self.next += 1;
                return Ok(increment(punctuator, self.unary()?, false));
            }
            _ => return self.postfix(),
        };
        self.next += 1;
        Ok(Expression::Unary(operation, self.unary()?.into()))
    }

    fn postfix(&mut self) -> Result<Expression> {
        let mut operand = self.primary()?;
        loop {
            let punctuator = self.punctuator();
            operand = if self.take("[") {
                let index = self.comma()?;
                self.expect("]")?;
                Expression::Index([operand, index].into())
            } else if self.take(".") || self.take("->") {
                let name = self.name().ok_or_else(|| self.error())?;
                Expression::Member { record: operand.into(), name, is_arrow: punctuator == "->" }
            } else if self.take("++") || self.take("--") {
                increment(punctuator, operand, true)
            } else if punctuator == "(" {
                return Err(command_error!("Functions cannot be called on the GPU."));
            } else {
                return Ok(operand);
            };
        }
    }

    fn primary(&mut self) -> Result<Expression> {
        if let Some(name) = self.name() {
            if self.try_parse(|it| it.take("@").then(|| it.take_word(|word| word == "entry"))?).is_some() {
                return Ok(Expression::AtEntry(name));
            } else if !self.take("#") {
                return Ok(Expression::Name(name));
            }
            let space = Space::NAMES.iter().find(|(known, _)| *known == name).ok_or_else(|| {
                command_error!("Address space \"{name}\" not recognized. Try global, generic, local or private_lane.")
            })?;
            return Ok(Expression::InSpace(space.1, self.primary()?.into()));
        }
        if self.take("(") {
            return self.comma().and_then(|inner| self.expect(")").map(|()| inner));
        }
        if self.take("{") {
            let mut items = vec![self.assignment()?];
            while self.take(",") {
                items.push(self.assignment()?);
            }
            return self.expect("}").map(|()| Expression::List(items));
        }
        let simple = match self.peek() {
            Some(Token::Literal(value)) => Expression::Literal(value.clone()),
            Some(Token::Dollar(name)) => Expression::Dollar(name.clone()),
            _ => return Err(self.error()),
        };
        self.next += 1;
        Ok(simple)
    }

    /// Parses a name such as `a`, `ns::a` or `::a`.
    fn name(&mut self) -> Option<String> {
        let is_free = |word: &str| ![&BUILT_IN[..], &TAGS, &QUALIFIERS].iter().any(|all| all.contains(&word));
        let inner = |it: &mut Self| it.take("::").then(|| it.take_word(is_free)).flatten();
        let mut name = self.take_word(is_free).unwrap_or_default();
        while let Some(word) = self.try_parse(inner) {
            name = format!("{name}::{word}");
        }
        Some(name).filter(|name| !name.is_empty())
    }

    fn type_between(&mut self, open: &str, close: &str) -> Option<TypeName> {
        self.try_parse(|it| {
            let name = it.take(open).then(|| it.type_name())??;
            it.take(close).then_some(())?;
            let operand_follows = matches!(it.peek(), Some(Token::Literal(_) | Token::Name(_) | Token::Dollar(_)));
            (operand_follows || it.punctuator() == "(" || it.is_unambiguous_type(&name)).then_some(name)
        })
    }

    /// Whether the text can only be a type. `a` and `a[4]` could also be expressions.
    fn is_unambiguous_type(&self, name: &TypeName) -> bool {
        name.derivations.iter().any(|derivation| matches!(derivation, Derivation::Pointer))
            || name.words.len() > 1
            || name.words.iter().all(|word| BUILT_IN.contains(&&word[..]) || (self.is_type)(word))
    }

    fn type_name(&mut self) -> Option<TypeName> {
        let is_qualifier = |word: &str| QUALIFIERS.contains(&word);
        let mut words: Vec<_> =
            std::iter::from_fn(|| self.take_word(|it| is_qualifier(it) || BUILT_IN.contains(&it))).collect();
        if words.iter().all(|word| is_qualifier(word)) {
            words.extend(self.take_word(|word| TAGS.contains(&word)));
            words.push(self.name()?);
            words.extend(std::iter::from_fn(|| self.take_word(is_qualifier)));
        }
        Some(TypeName { words, derivations: self.declarator() })
    }

    /// Parses an abstract declarator such as `*`, `[4]` or `(*)[4]`.
    fn declarator(&mut self) -> Vec<Derivation> {
        let mut derivations = Vec::new();
        while self.take("*") {
            derivations.push(Derivation::Pointer);
            while self.take_word(|word| QUALIFIERS.contains(&word)).is_some() {}
        }
        let nested =
            |it: &mut Self| (it.take("(") && it.punctuator() == "*").then(|| it.declarator()).filter(|_| it.take(")"));
        let inner = self.try_parse(nested);
        let bound = |it: &mut Self| {
            let Some(Token::Literal(count)) = it.take("[").then(|| it.peek().cloned())? else { return None };
            it.next += 1;
            usize::try_from(count.number().ok()?.to_integer()).ok().filter(|_| it.take("]"))
        };
        let counts: Vec<_> = std::iter::from_fn(|| self.try_parse(bound)).collect();
        derivations.extend(counts.into_iter().rev().map(Derivation::Array).chain(inner.into_iter().flatten()));
        derivations
    }
}

/// Builds the assignment that `++` or `--` stands for.
fn increment(punctuator: &str, operand: Expression, is_postfix: bool) -> Expression {
    let one = Expression::Literal(Value::integer(crate::value::Type::int(), 1));
    let operation = Some(if punctuator == "++" { Binary::Add } else { Binary::Subtract });
    Expression::Assign { operation, operands: [operand, one].into(), is_postfix }
}
