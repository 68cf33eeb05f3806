//! The grammar of names: `<name>` and its parts in the Itanium C++ ABI.

use super::operators;
use super::parser::{NameInfo, Parser, sequence};
use super::tree::{Id, Node};

impl<'a> Parser<'a> {
    /// Parses `<name>`. The caller passes `info` only for the name of the function or variable itself, because later
    /// template parameters refer to the arguments of that name.
    pub fn name(&mut self, info: Option<&mut NameInfo>) -> Option<Id> {
        self.nested(|this| match this.peek(0) {
            b'N' => this.nested_name(info),
            b'Z' => this.local_name(info),
            _ => this.unscoped_name(info),
        })
    }

    fn unscoped_name(&mut self, mut info: Option<&mut NameInfo>) -> Option<Id> {
        let scope = self.eat("St").then(|| self.add("std"));
        let is_substitution = self.peek(0) == b'S';
        let name =
            if is_substitution { self.substitution() } else { self.unqualified_name(scope, info.as_deref_mut()) }?;
        if self.peek(0) != b'I' {
            return (!is_substitution).then_some(name);
        }
        self.substitutions.extend((!is_substitution).then_some(name));
        self.with_arguments(name, info)
    }

    pub fn with_arguments(&mut self, name: Id, info: Option<&mut NameInfo>) -> Option<Id> {
        let arguments = self.template_arguments(info.is_some())?;
        if let Some(info) = info {
            info.is_template = true;
        }
        Some(self.add(Node::Suffixed(name, arguments)))
    }

    fn nested_name(&mut self, mut info: Option<&mut NameInfo>) -> Option<Id> {
        self.expect("N")?;
        let (has_explicit_this, qualifiers) = (self.eat("H"), self.qualifiers());
        let reference = [("R", " &"), ("O", " &&")].into_iter().find(|it| self.eat(it.0)).map_or("", |it| it.1);
        if let Some(info) = info.as_deref_mut() {
            *info = NameInfo { has_explicit_this, qualifiers, reference, ..NameInfo::default() };
        }
        let mut prefix = None;
        while !self.eat("E") {
            if let Some(info) = info.as_deref_mut() {
                info.is_template = false;
            }
            let name = match (self.peek(0), self.peek(1), prefix) {
                (b'S', _, None) => {
                    prefix = Some(if self.eat("St") { self.add("std") } else { self.substitution()? });
                    continue;
                }
                (b'T', _, None) => self.template_parameter(),
                (b'D', b't' | b'T', None) => self.decltype(),
                (b'I', _, Some(prefix)) => self.with_arguments(prefix, info.as_deref_mut()),
                _ => self.unqualified_name(prefix, info.as_deref_mut()),
            }?;
            prefix = Some(name);
            // `M` marks a variable whose initialiser holds the lambda that follows.
            self.eat("M");
            if self.peek(0) != b'E' {
                self.substitutions.push(name);
            }
        }
        prefix
    }

    fn local_name(&mut self, info: Option<&mut NameInfo>) -> Option<Id> {
        self.expect("Z")?;
        let function = self.encoding()?;
        self.expect("E")?;
        let outer = std::mem::take(&mut self.template_levels);
        let entity = if self.eat("s") {
            self.add("string literal")
        } else {
            if self.eat("d") {
                self.index(10)?;
            }
            self.name(info)?
        };
        self.template_levels = outer;
        self.skip_discriminator();
        Some(sequence!(self; function, "::", entity))
    }

    /// The number that tells local entities of one name apart is not shown.
    fn skip_discriminator(&mut self) {
        match (self.peek(0), self.peek(1)) {
            (b'_', b'0'..=b'9') => _ = self.take(2),
            (b'_', b'_') => _ = self.take(2).and_then(|_| self.index(10)),
            _ if self.rest.bytes().all(|byte| byte.is_ascii_digit()) => self.rest = "",
            _ => {}
        }
    }

    fn unqualified_name(&mut self, scope: Option<Id>, info: Option<&mut NameInfo>) -> Option<Id> {
        let is_friend = scope.is_some() && self.eat("F");
        self.eat("L");
        let mut scope = scope;
        let name = match (self.peek(0), self.peek(1)) {
            (b'1'..=b'9', _) => self.source_name()?,
            (b'U', _) => self.unnamed_type(info.is_some())?,
            (b'D', b'C') => sequence!(self; self.take(2).and(Some("["))?, self.comma_list(Self::source_name)?, "]"),
            (b'C' | b'D', _) => {
                if let Node::StdAbbreviation(letter, _) = self.tree.node(scope?) {
                    scope = Some(self.add(Node::StdAbbreviation(letter, true)));
                }
                self.constructor(scope?, info)?
            }
            _ => self.operator_name(info)?,
        };
        let name = self.abi_tags(name)?;
        let name = if is_friend { sequence!(self; "friend ", name) } else { name };
        Some(scope.map_or(name, |scope| self.add(Node::Scoped(scope, name))))
    }

    pub fn identifier(&mut self) -> Option<&'a str> {
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        self.take(length)
    }

    pub fn source_name(&mut self) -> Option<Id> {
        let name = self.identifier()?;
        Some(self.add(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name }))
    }

    fn abi_tags(&mut self, mut name: Id) -> Option<Id> {
        while self.eat("B") {
            let tag = sequence!(self; "[abi:", self.identifier()?, "]");
            name = self.add(Node::Suffixed(name, tag));
        }
        Some(name)
    }

    fn constructor(&mut self, class: Id, info: Option<&mut NameInfo>) -> Option<Id> {
        let (tilde, inherited) = (if self.take(1)? == "D" { "~" } else { "" }, self.eat("I"));
        self.take(1).filter(|variant| ("0"..="5").contains(variant))?;
        if inherited {
            self.name(None)?;
        }
        info.into_iter().for_each(|info| info.has_no_return_type = true);
        Some(sequence!(self; tilde, Node::ClassName(class)))
    }

    pub fn operator_name(&mut self, info: Option<&mut NameInfo>) -> Option<Id> {
        if self.eat("cv") {
            let outer = (self.in_conversion_type, self.allows_forward_references);
            (self.in_conversion_type, self.allows_forward_references) = (true, outer.1 || info.is_some());
            let target = self.type_()?;
            (self.in_conversion_type, self.allows_forward_references) = outer;
            info.into_iter().for_each(|info| info.has_no_return_type = true);
            return Some(sequence!(self; "operator ", target));
        }
        Some(match self.take(2)? {
            "li" => sequence!(self; "operator\"\" ", self.source_name()?),
            code if code.starts_with('v') => sequence!(self; "operator ", self.source_name()?),
            code => {
                let sign = operators::find(code)?.sign;
                sequence!(self; if sign.starts_with(char::is_alphabetic) { "operator " } else { "operator" }, sign)
            }
        })
    }

    fn unnamed_type(&mut self, names_entity: bool) -> Option<Id> {
        if names_entity {
            self.template_levels.clear();
        }
        let (label, signature) = match self.take(2)? {
            "Ut" => ("'unnamed", self.add("")),
            "Ul" => ("'lambda", self.lambda_signature()?),
            _ => return None,
        };
        let number = self.digits();
        self.expect("_")?;
        Some(sequence!(self; label, number, "'", signature))
    }

    pub fn substitution(&mut self) -> Option<Id> {
        self.expect("S")?;
        if let letter @ (b'a' | b'b' | b's' | b'i' | b'o' | b'd') = self.peek(0) {
            self.take(1)?;
            let (plain, tagged) = (self.add(Node::StdAbbreviation(letter, false)), self.peek(0) == b'B');
            let name = self.abi_tags(plain)?;
            self.substitutions.extend(tagged.then_some(name));
            return Some(name);
        }
        let index = self.index(36)?;
        self.substitutions.get(index).copied()
    }

    /// A name in an expression that depends on template arguments.
    pub fn unresolved_name(&mut self, global: bool) -> Option<Id> {
        let mut scope = None;
        if self.eat("sr") {
            let has_levels = self.eat("N") || self.peek(0).is_ascii_digit();
            let mut prefix = if self.peek(0).is_ascii_digit() { self.simple_id()? } else { self.unresolved_type()? };
            prefix = self.optional_arguments(prefix)?;
            while has_levels && !self.eat("E") {
                let level = self.simple_id()?;
                prefix = self.add(Node::Scoped(prefix, level));
            }
            scope = Some(prefix);
        }
        let base = if self.peek(0).is_ascii_digit() {
            self.simple_id()?
        } else if self.eat("dn") {
            let class = if self.peek(0).is_ascii_digit() { self.simple_id()? } else { self.unresolved_type()? };
            sequence!(self; "~", class)
        } else {
            self.eat("on");
            let operator = self.operator_name(None)?;
            self.optional_arguments(operator)?
        };
        let name = scope.map_or(base, |scope| self.add(Node::Scoped(scope, base)));
        Some(if global { sequence!(self; "::", name) } else { name })
    }

    fn simple_id(&mut self) -> Option<Id> {
        let name = self.source_name()?;
        self.optional_arguments(name)
    }

    pub fn optional_arguments(&mut self, name: Id) -> Option<Id> {
        if self.peek(0) == b'I' { self.with_arguments(name, None) } else { Some(name) }
    }

    fn unresolved_type(&mut self) -> Option<Id> {
        let named = match self.peek(0) {
            b'T' => self.template_parameter()?,
            b'D' => self.decltype()?,
            _ => return self.substitution(),
        };
        self.substitutions.push(named);
        Some(named)
    }
}
