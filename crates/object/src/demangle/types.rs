//! The grammar of types: `<type>` in the Itanium C++ ABI.

use super::parser::{Parser, sequence};
use super::tree::{Id, Node};

fn builtin(code: u8) -> Option<&'static str> {
    Some(match code {
        b'v' => "void",
        b'w' => "wchar_t",
        b'b' => "bool",
        b'c' => "char",
        b'a' => "signed char",
        b'h' => "unsigned char",
        b's' => "short",
        b't' => "unsigned short",
        b'i' => "int",
        b'j' => "unsigned int",
        b'l' => "long",
        b'm' => "unsigned long",
        b'x' => "long long",
        b'y' => "unsigned long long",
        b'n' => "__int128",
        b'o' => "unsigned __int128",
        b'f' => "float",
        b'd' => "double",
        b'e' => "long double",
        b'g' => "__float128",
        b'z' => "...",
        _ => return None,
    })
}

/// The built-in types whose codes start with `D`.
fn extended_builtin(code: u8) -> Option<&'static str> {
    Some(match code {
        b'd' => "decimal64",
        b'e' => "decimal128",
        b'f' => "decimal32",
        b'h' => "half",
        b'i' => "char32_t",
        b's' => "char16_t",
        b'u' => "char8_t",
        b'a' => "auto",
        b'c' => "decltype(auto)",
        b'n' => "std::nullptr_t",
        _ => return None,
    })
}

impl Parser<'_> {
    pub fn type_(&mut self) -> Option<Id> {
        match (self.peek(0), self.peek(1)) {
            (code, _) if let Some(name) = builtin(code) => self.take(1).map(|_| self.add(name)),
            (b'D', code) if let Some(name) = extended_builtin(code) => self.take(2).map(|_| self.add(name)),
            (b'D', b'F') => {
                let bits = self.take(2).map(|_| self.digits())?;
                Some(if self.take(1)? == "b" { self.add("std::bfloat16_t") } else { sequence!(self; "_Float", bits) })
            }
            (b'S', second) if second != b't' => {
                let known = self.substitution()?;
                if self.peek(0) != b'I' || self.in_conversion_type {
                    return Some(known);
                }
                self.with_arguments(known, None).inspect(|&new| self.substitutions.push(new))
            }
            _ => self.nested(Self::compound_type).inspect(|&new| self.substitutions.push(new)),
        }
    }

    /// Parses a type that becomes a substitution, so that later parts of the name can refer back to it.
    fn compound_type(&mut self) -> Option<Id> {
        let node = match (self.peek(0), self.peek(1)) {
            _ if self.at_function_type() => return self.function_type(),
            (b'r' | b'V' | b'K' | b'U', _) => return self.qualified_type(),
            (b'D', b't' | b'T') => return self.decltype(),
            (b'P', _) => Node::Pointer(self.type_after(1)?),
            (b'R', _) => Node::Reference(self.type_after(1)?, false),
            (b'O', _) => Node::Reference(self.type_after(1)?, true),
            (b'M', _) => Node::MemberPointer(self.type_after(1)?, self.type_()?),
            (b'D', b'p') => Node::Expansion(self.type_after(2)?),
            (b'A', _) => {
                let bound = self.size_after(1)?;
                Node::Array(self.type_()?, bound)
            }
            _ => return self.named_type(),
        };
        Some(self.add(node))
    }

    fn named_type(&mut self) -> Option<Id> {
        Some(match (self.peek(0), self.peek(1)) {
            (b'C', _) => sequence!(self; self.type_after(1)?, " complex"),
            (b'G', _) => sequence!(self; self.type_after(1)?, " imaginary"),
            (b'D', b'v') => {
                let length = self.size_after(2)?;
                sequence!(self; self.type_()?, " vector[", length, "]")
            }
            (b'D', b'B') => sequence!(self; "_BitInt(", self.size_after(2)?, ")"),
            (b'D', b'U') => sequence!(self; "unsigned _BitInt(", self.size_after(2)?, ")"),
            (b'D', b'k') => sequence!(self; self.name_after(2)?, " auto"),
            (b'D', b'K') => sequence!(self; self.name_after(2)?, " decltype(auto)"),
            (b'T', b's') => sequence!(self; "struct ", self.name_after(2)?),
            (b'T', b'u') => sequence!(self; "union ", self.name_after(2)?),
            (b'T', b'e') => sequence!(self; "enum ", self.name_after(2)?),
            (b'T', _) => {
                let parameter = self.template_parameter()?;
                if self.peek(0) != b'I' || self.in_conversion_type {
                    return Some(parameter);
                }
                self.substitutions.push(parameter);
                self.with_arguments(parameter, None)?
            }
            (b'u', _) => {
                let name = self.take(1).and_then(|_| self.identifier())?;
                if self.eat("I") {
                    sequence!(self; name, Node::Parentheses(self.comma_list(Self::type_)?))
                } else {
                    self.add(name)
                }
            }
            _ => self.name(None)?,
        })
    }

    fn type_after(&mut self, code_length: usize) -> Option<Id> {
        self.take(code_length)?;
        self.type_()
    }

    fn name_after(&mut self, code_length: usize) -> Option<Id> {
        self.take(code_length)?;
        self.name(None)
    }

    /// Skips a code of `code_length` letters, and parses a size: a number, an expression or nothing, and then `_`.
    fn size_after(&mut self, code_length: usize) -> Option<Id> {
        self.take(code_length)?;
        let size = if matches!(self.peek(0), b'0'..=b'9' | b'_') {
            sequence!(self; self.digits())
        } else {
            self.expression()?
        };
        self.expect("_").and(Some(size))
    }

    pub fn qualifiers(&mut self) -> &'static str {
        const SPELLINGS: [&str; 8] = [
            "",
            " const",
            " volatile",
            " const volatile",
            " restrict",
            " const restrict",
            " volatile restrict",
            " const volatile restrict",
        ];
        SPELLINGS[["r", "V", "K"].into_iter().fold(0, |bits, code| 2 * bits + usize::from(self.eat(code)))]
    }

    /// A vendor's qualifiers, such as address spaces, come before the standard ones.
    fn qualified_type(&mut self) -> Option<Id> {
        if self.eat("U") {
            let name = self.source_name()?;
            let qualifier = self.optional_arguments(name)?;
            return Some(sequence!(self; self.nested(Self::qualified_type)?, " ", qualifier));
        }
        let (qualifiers, inner) = (self.qualifiers(), self.type_()?);
        Some(self.add(Node::Qualified(inner, qualifiers)))
    }

    fn at_function_type(&self) -> bool {
        let rest = self.rest.trim_start_matches(['r', 'V', 'K']).as_bytes();
        matches!(rest, [b'F', ..] | [b'D', b'o' | b'O' | b'w' | b'x', ..])
    }

    fn function_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        let exceptions = if self.eat("DO") {
            sequence!(self; " noexcept", Node::Parentheses(self.expression().filter(|_| self.eat("E"))?))
        } else if self.eat("Dw") {
            sequence!(self; " throw", Node::Parentheses(self.comma_list(Self::type_)?))
        } else {
            sequence!(self; if self.eat("Do") { " noexcept" } else { "" })
        };
        self.eat("Dx");
        self.expect("F")?;
        self.eat("Y");
        let result = Some(self.type_()?);
        let parameters =
            self.parameters(|this| matches!((this.peek(0), this.peek(1)), (b'E', _) | (b'R' | b'O', b'E')))?;
        let (_, reference) = [("E", ""), ("RE", " &"), ("OE", " &&")].into_iter().find(|it| self.eat(it.0))?;
        let suffix = sequence!(self; qualifiers, reference, exceptions);
        Some(self.add(Node::Function { result, name: None, parameters, suffix }))
    }

    pub fn decltype(&mut self) -> Option<Id> {
        self.take(2)?;
        let expression = self.expression().filter(|_| self.eat("E"))?;
        Some(sequence!(self; "decltype", Node::Parentheses(expression)))
    }
}
