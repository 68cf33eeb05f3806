//! The grammar of template parameters and arguments.

use super::parser::{Parser, sequence};
use super::tree::{Id, Node};

impl Parser<'_> {
    /// Parses `<template-args>`. With `binds`, later uses of `T_`, `T0_` and so on refer to these arguments.
    pub fn template_arguments(&mut self, binds: bool) -> Option<Id> {
        self.expect("I")?;
        if binds {
            self.template_levels = vec![Vec::new()];
        }
        let argument = |this: &mut Self| {
            let argument = this.template_argument()?;
            if binds {
                let meaning = match this.tree.node(argument) {
                    Node::CommaList(pack) => this.add(Node::Pack(pack)),
                    _ => argument,
                };
                this.template_levels.first_mut()?.push(meaning);
            }
            Some(argument)
        };
        let list = self.list_until(|this| matches!(this.peek(0), b'E' | b'Q'), argument)?;
        if self.eat("Q") {
            self.constraint()?;
        }
        self.expect("E")?;
        let comma_list = self.add(Node::CommaList(list));
        Some(self.add(Node::Angles(comma_list)))
    }

    pub fn template_argument(&mut self) -> Option<Id> {
        self.nested(|this| match (this.peek(0), this.peek(1)) {
            (b'X', _) => this.take(1).and_then(|_| this.expression()).filter(|_| this.eat("E")),
            (b'J', _) => this.take(1).and_then(|_| this.comma_list(Self::template_argument)),
            (b'L', _) => this.literal(),
            // An argument can be preceded by its parameter's declaration, to tell overloads apart. LLVM does not print
            // that.
            _ if this.at_declaration() => this.declaration(false).and_then(|_| this.template_argument()),
            _ => this.type_(),
        })
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        let start = self.rest;
        self.expect("T")?;
        let level = if self.eat("L") { self.index(10)? } else { 0 };
        let index = self.index(10)?;
        if self.in_constraint {
            return Some(self.add(&start[..start.len() - self.rest.len() - 1]));
        }
        if self.allows_forward_references && level == 0 {
            let placeholder = self.add("");
            self.forward_references.push((placeholder, index));
            return Some(placeholder);
        }
        if let Some(&meaning) = self.template_levels.get(level).and_then(|meanings| meanings.get(index)) {
            return Some(meaning);
        }
        (self.lambda_level == Some(level)).then(|| self.add("auto"))
    }

    pub fn constraint(&mut self) -> Option<Id> {
        let outer = std::mem::replace(&mut self.in_constraint, true);
        let expression = self.expression();
        self.in_constraint = outer;
        expression
    }

    fn at_declaration(&self) -> bool {
        self.peek(0) == b'T' && b"yptnk".contains(&self.peek(1))
    }

    /// Parses the declaration of a template parameter, and gives it a synthetic name. With `binds`, the parameter is
    /// added to the innermost template level.
    fn declaration(&mut self, binds: bool) -> Option<Id> {
        let dots = if self.eat("Tp") { "..." } else { "" };
        let code = self.take(2)?;
        let concept = if code == "Tk" { Some(self.concept()?) } else { None };
        let kind = ["Ty", "Tn", "Tt"].iter().position(|&it| it == code).or(concept.and(Some(0)))?;
        let (prefix, count) = (["$T", "$N", "$TT"][kind], self.synthetic_names[kind]);
        self.synthetic_names[kind] += 1;
        let name = if count == 0 { self.add(prefix) } else { sequence!(self; prefix, Node::Number(count - 1)) };
        if binds {
            self.template_levels.last_mut()?.push(name);
        }
        let introducer = match code {
            "Tn" => self.type_()?,
            "Tt" => {
                self.template_levels.push(Vec::new());
                let declaration = |this: &mut Self| this.nested(|this| this.declaration(true));
                let inner = self.list_until(|this| matches!(this.peek(0), b'E' | b'Q'), declaration)?;
                if self.eat("Q") {
                    self.constraint()?;
                }
                self.template_levels.pop().and(self.expect("E"))?;
                sequence!(self; "template<", Node::CommaList(inner), "> typename")
            }
            _ => concept.unwrap_or_else(|| self.add("typename")),
        };
        Some(sequence!(self; introducer, " ", dots, name))
    }

    fn concept(&mut self) -> Option<Id> {
        let outer = std::mem::replace(&mut self.in_constraint, true);
        let name = self.name(None);
        self.in_constraint = outer;
        name
    }

    /// Parses a lambda's signature: what follows `Ul`, up to and including its `E`.
    pub fn lambda_signature(&mut self) -> Option<Id> {
        let level = self.template_levels.len();
        let outer = self.lambda_level.replace(level);
        let mut head = self.add("");
        if self.at_declaration() {
            self.template_levels.push(Vec::new());
            let declarations = self.list_until(|this| !this.at_declaration(), |this| this.declaration(true))?;
            head = sequence!(self; "<", Node::CommaList(declarations), ">");
        }
        if self.eat("Q") {
            head = sequence!(self; head, " requires ", self.constraint()?, " ");
        }
        let parameters = self.parameters(|this| matches!(this.peek(0), b'E' | b'Q'))?;
        let mut signature = sequence!(self; head, Node::Parentheses(parameters));
        if self.eat("Q") {
            signature = sequence!(self; signature, " requires ", self.constraint()?);
        }
        self.expect("E")?;
        self.template_levels.truncate(level);
        self.lambda_level = outer;
        Some(signature)
    }
}
