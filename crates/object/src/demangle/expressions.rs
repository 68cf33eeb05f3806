//! The grammar of expressions, which appear in names through `enable_if`, `decltype` and array bounds.

use super::operators::{self, Form, Operator};
use super::parser::{Parser, sequence};
use super::tree::{Id, Node, Precedence};

impl Parser<'_> {
    pub fn expression(&mut self) -> Option<Id> {
        self.nested(|this| {
            let global = this.eat("gs");
            match (this.peek(0), this.peek(1), this.peek(2)) {
                _ if let Some(operator) = operators::find(this.rest.get(..2)?) => {
                    this.take(2)?;
                    this.operation(operator, global)
                }
                (b'L', ..) => this.literal(),
                (b'T', ..) => this.template_parameter(),
                (b'f', b'p', _) | (b'f', b'L', b'0'..=b'9') => this.function_parameter(),
                (b'f', ..) => this.fold(),
                (b'u', ..) => {
                    this.take(1)?;
                    let (name, arguments) = (this.source_name()?, this.comma_list(Self::template_argument)?);
                    Some(sequence!(this, Precedence::Postfix; name, Node::Parentheses(arguments)))
                }
                (b'1'..=b'9', ..) | (b's', b'r', _) | (b'o' | b'd', b'n', _) => this.unresolved_name(global),
                _ => this.keyword_expression(),
            }
        })
    }

    fn operand(&mut self, context: Precedence, allows_equal: bool) -> Option<Id> {
        let operand = self.expression()?;
        Some(self.add(Node::Operand(operand, context, allows_equal)))
    }

    fn operation(&mut self, Operator { sign, form, precedence }: Operator, global: bool) -> Option<Id> {
        let scope = if global { "::" } else { "" };
        Some(match form {
            Form::Increment if !self.eat("_") => sequence!(self, precedence; self.operand(precedence, true)?, sign),
            Form::Prefix | Form::Increment => sequence!(self, precedence; sign, self.operand(precedence, false)?),
            Form::Binary => {
                let assigns = precedence == Precedence::Assignment;
                let left = self.operand(if assigns { Precedence::Or } else { precedence }, !assigns)?;
                let gap = if sign == "," { "" } else { " " };
                let expression = sequence!(self, precedence; left, gap, sign, " ", self.operand(precedence, assigns)?);
                if matches!(sign, ">" | ">>") { self.add(Node::Greater(expression)) } else { expression }
            }
            Form::Member => {
                sequence!(self, precedence; self.operand(precedence, true)?, sign, self.operand(precedence, false)?)
            }
            Form::Subscript => {
                sequence!(self, precedence; self.operand(precedence, false)?, "[", self.expression()?, "]")
            }
            Form::Call => {
                sequence!(self, precedence; self.expression()?, Node::Parentheses(self.comma_list(Self::expression)?))
            }
            Form::Conditional => {
                let (condition, then) = (self.operand(precedence, false)?, self.expression()?);
                sequence!(self, precedence; condition, " ? ", then, " : ", self.operand(Precedence::Assignment, true)?)
            }
            Form::Delete => sequence!(self, precedence; scope, sign, " ", self.expression()?),
            Form::New => {
                let placement = self.list_until(|this| this.eat("_"), Self::expression)?;
                let type_node = self.type_()?;
                self.eat("pi");
                let arguments = self.list_until(|this| this.eat("E"), Self::expression)?;
                let [placement, arguments] = [placement, arguments].map(|list| match self.tree.items(list) {
                    [] => self.add(""),
                    _ => sequence!(self; Node::Parentheses(self.add(Node::CommaList(list)))),
                });
                sequence!(self, precedence; scope, sign, placement, " ", type_node, arguments)
            }
        })
    }

    fn keyword_expression(&mut self) -> Option<Id> {
        let applied = |this: &mut Self, keyword, precedence, rule: fn(&mut Self) -> Option<Id>| {
            Some(sequence!(this, precedence; keyword, Node::Parentheses(rule(this)?)))
        };
        let cast = |this: &mut Self, keyword| {
            let (target, operand) = (this.type_()?, this.expression()?);
            Some(sequence!(this, Precedence::Postfix; keyword, Node::Angles(target), Node::Parentheses(operand)))
        };
        match self.take(2)? {
            "st" => applied(self, "sizeof ", Precedence::Unary, Self::type_),
            "sz" => applied(self, "sizeof ", Precedence::Unary, Self::expression),
            "at" => applied(self, "alignof ", Precedence::Unary, Self::type_),
            "az" => applied(self, "alignof ", Precedence::Unary, Self::expression),
            "ti" => applied(self, "typeid ", Precedence::Postfix, Self::type_),
            "te" => applied(self, "typeid ", Precedence::Postfix, Self::expression),
            "nx" => applied(self, "noexcept ", Precedence::Unary, Self::expression),
            "sP" => applied(self, "sizeof... ", Precedence::Primary, |this| this.comma_list(Self::template_argument)),
            "sZ" if self.peek(0) == b'T' => applied(self, "sizeof...", Precedence::Primary, Self::expansion),
            "sZ" => applied(self, "sizeof... ", Precedence::Primary, Self::function_parameter),
            "sc" => cast(self, "static_cast"),
            "dc" => cast(self, "dynamic_cast"),
            "cc" => cast(self, "const_cast"),
            "rc" => cast(self, "reinterpret_cast"),
            "cv" => {
                let outer = std::mem::replace(&mut self.in_conversion_type, true);
                let target = self.type_()?;
                self.in_conversion_type = outer;
                let operands = if self.eat("_") { self.comma_list(Self::expression) } else { self.expression() }?;
                Some(sequence!(self, Precedence::Cast; Node::Parentheses(target), Node::Parentheses(operands)))
            }
            "cp" => {
                let (callee, arguments) = (self.expression()?, self.comma_list(Self::expression)?);
                Some(sequence!(self, Precedence::Postfix; Node::Parentheses(callee), Node::Parentheses(arguments)))
            }
            "sp" => self.expansion(),
            "il" => Some(sequence!(self; "{", self.comma_list(Self::initializer)?, "}")),
            "tl" => {
                // LLVM prints the initialiser of an array member without its type.
                let type_node = self.type_()?;
                let type_node =
                    if matches!(self.tree.node(type_node), Node::Array(..)) { self.add("") } else { type_node };
                Some(sequence!(self; type_node, "{", self.comma_list(Self::initializer)?, "}"))
            }
            "tr" => Some(self.add("throw")),
            "tw" => Some(sequence!(self; "throw ", self.expression()?)),
            "rq" => Some(sequence!(self; "requires", self.requirements()?)),
            "rQ" => {
                let parameters = self.parameters(|this| this.eat("_"))?;
                Some(sequence!(self; "requires ", Node::Parentheses(parameters), self.requirements()?))
            }
            _ => None,
        }
    }

    fn expansion(&mut self) -> Option<Id> {
        let pattern = self.expression()?;
        Some(self.add(Node::Expansion(pattern)))
    }

    fn requirements(&mut self) -> Option<Id> {
        let requirement = |this: &mut Self| {
            let body = match this.take(1)? {
                "T" => sequence!(this; "typename ", this.type_()?),
                "Q" => sequence!(this; "requires ", this.expression()?),
                "X" => match (this.expression()?, this.eat("N"), this.eat("R")) {
                    (expression, false, false) => expression,
                    (expression, noexcept, constrained) => {
                        let braced = sequence!(this; "{", expression, if noexcept { "} noexcept" } else { "}" });
                        if constrained { sequence!(this; braced, " -> ", this.name(None)?) } else { braced }
                    }
                },
                _ => return None,
            };
            Some(sequence!(this; " ", body, ";"))
        };
        let all = self.list_until(|this| this.eat("E"), requirement)?;
        Some(sequence!(self; " {", Node::Sequence(all, Precedence::Primary), " }"))
    }

    fn initializer(&mut self) -> Option<Id> {
        let at_designator = |this: &mut Self| matches!((this.peek(0), this.peek(1)), (b'd', b'i' | b'x' | b'X'));
        if !at_designator(self) {
            return self.expression();
        }
        let designator = |this: &mut Self| {
            Some(match this.take(2)? {
                "di" => sequence!(this; ".", this.source_name()?),
                "dx" => sequence!(this; "[", this.expression()?, "]"),
                _ => sequence!(this; "[", this.expression()?, " ... ", this.expression()?, "]"),
            })
        };
        let designators = self.list_until(|this| !at_designator(this), designator)?;
        Some(sequence!(self; Node::Sequence(designators, Precedence::Primary), " = ", self.expression()?))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.eat("fpT") {
            return Some(self.add("this"));
        }
        if self.take(2)? == "fL" {
            self.digits();
            self.expect("p")?;
        }
        self.qualifiers();
        let number = self.digits();
        self.expect("_")?;
        Some(sequence!(self; "fp", number))
    }

    fn fold(&mut self) -> Option<Id> {
        let (side, sign) = (self.take(2)?, operators::find(self.take(2)?)?.sign);
        let sign = sequence!(self; " ", sign, " ");
        let pack = |this: &mut Self| Some(Node::Parentheses(this.expansion()?));
        let body = match side {
            "fl" => sequence!(self; "...", sign, pack(self)?),
            "fr" => sequence!(self; pack(self)?, sign, "..."),
            "fL" => sequence!(self; self.operand(Precedence::Cast, true)?, sign, "...", sign, pack(self)?),
            "fR" => sequence!(self; pack(self)?, sign, "...", sign, self.operand(Precedence::Cast, true)?),
            _ => return None,
        };
        Some(self.add(Node::Parentheses(body)))
    }

    /// Parses `<expr-primary>`: a literal, from its `L` to its `E`.
    pub fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        let value = match (self.peek(0), self.peek(1)) {
            _ if self.eat("_Z") || self.eat("Z") => self.encoding()?,
            _ if self.eat("Dn0") || self.eat("Dn") => self.add("nullptr"),
            (b'b', b'0' | b'1') => sequence!(self; if self.take(2)? == "b0" { "false" } else { "true" }),
            (code @ (b'f' | b'd'), _) => {
                let digits = self.take(if code == b'f' { 9 } else { 17 })?;
                self.add(Node::Float(u64::from_str_radix(&digits[1..], 16).ok()?, code == b'f'))
            }
            (b'A', _) => sequence!(self; "\"<", self.type_()?, ">\""),
            _ if self.eat("Ul") => {
                let signature = self.lambda_signature().filter(|_| self.index(10).is_some())?;
                sequence!(self; "[]", signature, "{...}")
            }
            (code, _) => self.integer(code)?,
        };
        self.expect("E").and(Some(value))
    }

    fn integer(&mut self, code: u8) -> Option<Id> {
        let suffixes = [(b'i', ""), (b'j', "u"), (b'l', "l"), (b'm', "ul"), (b'x', "ll"), (b'y', "ull")];
        let suffix = suffixes.into_iter().find(|it| it.0 == code).map(|it| it.1);
        let type_node = self.type_()?;
        let (sign, digits) = (if self.eat("n") { "-" } else { "" }, self.digits());
        Some(match suffix {
            _ if digits.is_empty() => return None,
            Some(suffix) => sequence!(self; sign, digits, suffix),
            None => sequence!(self; Node::Parentheses(type_node), sign, digits),
        })
    }
}
