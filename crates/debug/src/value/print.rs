//! Prints values as GDB does with its default settings.

use super::number::{Format, format_unit, unsigned};
use super::strings::{self, MAX_ELEMENTS, MAX_REPEATS};
use super::types::{IntegerStyle, Record, Type, TypeKind};
use super::{FloatFormat, Missing, Value, null};
use crate::source::Program;
use crate::target::{Address, Lane, Space, State};

/// GDB's `print max-depth`.
const MAX_DEPTH: usize = 20;

/// Prints values. It needs `program` to name symbols, and `state` to read strings and to follow references.
#[derive(Clone, Copy)]
pub(crate) struct Printer<'a> {
    pub(crate) program: &'a Program,
    pub(crate) state: &'a dyn State,
    pub(crate) lane: Option<Lane>,
    pub(crate) format: Format,
}

impl Printer<'_> {
    /// Prints a value as `print` does, with the type in front of a pointer or a reference.
    pub(crate) fn with_type(&self, value: &Value) -> String {
        let is_string = |target: &Type| value.ty.is_plain_pointer() && target.to_string().split(' ').all(is_char_word);
        let has_type = match &*value.ty {
            TypeKind::Pointer { target, .. } => !is_string(target) && self.format == Format::Natural,
            kind => matches!(kind, TypeKind::Reference { .. }),
        };
        let text = self.without_type(value);
        if has_type && value.missing().is_none() { format!("({}) {text}", value.ty) } else { text }
    }

    /// Prints a value as `info locals` does.
    pub(crate) fn without_type(&self, value: &Value) -> String {
        self.nested(value, 0)
    }

    /// Prints an argument in a backtrace, where an aggregate is shortened to `...`.
    pub(crate) fn summary(&self, value: &Value) -> String {
        match (&*value.ty, value.missing()) {
            (_, Some(Missing::Error(text))) => format!("<error reading variable: {text}>"),
            (TypeKind::Reference { target, .. }, None) if target.is_aggregate() => "...".into(),
            (kind, missing) if kind.is_aggregate() && (missing.is_none() || !value.is_entirely_missing()) => {
                "...".into()
            }
            _ => self.without_type(value),
        }
    }

    fn nested(&self, value: &Value, depth: usize) -> String {
        if let Some(missing) = value.missing().filter(|_| value.is_entirely_missing() || !value.ty.is_aggregate()) {
            return missing_text(missing);
        }
        match &*value.ty {
            _ if depth >= MAX_DEPTH && (value.ty.is_aggregate() || depth > 2 * MAX_DEPTH) => "{...}".into(),
            TypeKind::Array { element, count: Some(count @ 1..), is_vector } => {
                let is_text = element.is_character() && !is_vector && self.format == Format::Natural;
                match value.bytes() {
                    Ok(bytes) if is_text => strings::string(bytes.strip_suffix(&[0]).unwrap_or(&bytes), false),
                    _ => self.array(value, element, *count, *is_vector, depth),
                }
            }
            TypeKind::Array { element, .. } => value.memory().map_or("{}".into(), |it| self.pointer(it.0, element)),
            TypeKind::Record(record) => self.record(value, record, depth),
            TypeKind::Function { .. } => {
                let address = value.as_address().map_or_else(|_| String::new(), |address| self.symbolic(address));
                format!("{{{}}} {address}", value.ty)
            }
            TypeKind::Reference { .. } => match value.as_address().and_then(|at| Ok((at, value.target(self.lane)?))) {
                Ok((at, target)) => format!("@{at}: {}", self.nested(&target.read_or_explain(self.state), depth + 1)),
                Err(error) => missing_text(&Missing::Error(error.to_string())),
            },
            TypeKind::Opaque { reason, .. } => format!("<{reason}>"),
            TypeKind::Void => "void".into(),
            _ => self.scalar(value).unwrap_or_else(|error| missing_text(&Missing::Error(error.to_string()))),
        }
    }

    fn scalar(&self, value: &Value) -> crate::Result<String> {
        let (bytes, number, is_signed) = (value.bytes()?, value.number()?.to_integer(), value.ty.is_signed());
        Ok(match (&*value.ty, self.format) {
            (TypeKind::Float { format, .. }, Format::Natural | Format::Float) => format.print(&bytes),
            (_, Format::Float) if matches!(bytes.len(), 4 | 8) => format_unit(&bytes, Format::Float),
            (TypeKind::Float { .. }, Format::Char) => Format::Char.integer(&number.to_le_bytes(), true),
            (TypeKind::Pointer { target, .. }, Format::Natural) => self.pointer(value.as_address()?, target),
            (TypeKind::Pointer { .. }, Format::Address) => self.symbolic(value.as_address()?),
            (_, Format::Address) => self.symbolic(Address::global(unsigned(&bytes) as u64)),
            (TypeKind::Enum { values, .. }, Format::Natural) => enumerator(values, number),
            (TypeKind::Integer { style: IntegerStyle::Character, .. }, Format::Natural) => {
                Format::Char.integer(&bytes, is_signed)
            }
            (TypeKind::Integer { style: IntegerStyle::Boolean, .. }, Format::Natural) if number < 2 => {
                (number == 1).to_string()
            }
            (_, format) => format.integer(&bytes, is_signed),
        })
    }

    /// An address with its symbol, as in `0x1008 <table+8>`.
    fn symbolic(&self, address: Address) -> String {
        match address.space {
            Space::Global | Space::Generic => format!("{address}{}", self.program.symbol_suffix(address.offset)),
            Space::Local | Space::Private => address.to_string(),
        }
    }

    fn pointer(&self, address: Address, target: &Type) -> String {
        let text = self.symbolic(address);
        if !target.is_character() || i128::from(address.offset) == null(address.space) {
            return text;
        }
        format!("{text} {}", self.string_at(address).0)
    }

    /// The C string at an address, and how many bytes of it were read.
    pub(crate) fn string_at(&self, address: Address) -> (String, usize) {
        let mut bytes = Vec::new();
        loop {
            let mut byte = [0];
            match self.state.read(address.plus(bytes.len() as u64), self.lane, &mut byte) {
                Err(error) if bytes.is_empty() => return (format!("<error: {error}>"), 0),
                Err(error) => return (format!("{}<error: {error}>", strings::string(&bytes, false)), bytes.len()),
                Ok(()) if byte == [0] => return (strings::string(&bytes, false), bytes.len() + 1),
                Ok(()) if bytes.len() == MAX_ELEMENTS => return (strings::string(&bytes, true), bytes.len()),
                Ok(()) => bytes.extend(byte),
            }
        }
    }

    fn array(&self, value: &Value, element: &Type, count: usize, is_vector: bool, depth: usize) -> String {
        // Print the elements of a vector of bytes as numbers, not as characters.
        let numbers = if element.is_signed() { Format::Decimal } else { Format::Unsigned };
        let is_bytes = is_vector && element.is_character() && self.format == Format::Natural;
        let printer = if is_bytes { Self { format: numbers, ..*self } } else { *self };
        let at = |index: usize| value.part(index * element.size(), element.clone());
        let (mut parts, mut index, mut shown) = (Vec::new(), 0, 0);
        while index < count && shown < MAX_ELEMENTS {
            let first = at(index);
            let run = match element.size() {
                0 => count,
                _ => 1 + (index + 1..count).take_while(|&next| at(next).same_contents(&first)).count(),
            };
            let text = printer.nested(&first, depth + 1);
            let (text, step, cost) = if run > MAX_REPEATS {
                (format!("{text} <repeats {run} times>"), run, MAX_REPEATS)
            } else {
                (text, 1, 1)
            };
            parts.push(text);
            (index, shown) = (index + step, shown + cost);
        }
        format!("{{{}{}}}", parts.join(", "), if index < count { "..." } else { "" })
    }

    fn record(&self, value: &Value, record: &Record, depth: usize) -> String {
        if let Some(plain) = unwrap_hip_type(value) {
            return self.nested(&plain, depth + 1);
        }
        let mut parts: Vec<_> = (record.members().iter())
            .map(|member| {
                let text = self.nested(&value.member(member), depth + 1);
                match &member.name[..] {
                    "" => text,
                    name if member.is_base => format!("<{name}> = {text}"),
                    name => format!("{name} = {text}"),
                }
            })
            .collect();
        parts.extend(record.members().iter().all(|member| member.is_base).then(|| "<No data fields>".into()));
        format!("{{{}}}", parts.join(", "))
    }
}

/// Converts one of HIP's wrapper types to what it stands for: `__half` to a float, and `float4` to a struct of `x`,
/// `y`, `z` and `w`. Returns `None` for any other type.
pub(crate) fn unwrap_hip_type(value: &Value) -> Option<Value> {
    let TypeKind::Record(record) = &*value.ty else { return None };
    let pair = |format| Record::of("", &["x", "y"].map(|name| (name, Type::float(format))));
    let ty = match (&record.name[..], record.size) {
        ("__half", 2) => Type::float(FloatFormat::Half),
        ("__hip_bfloat16" | "hip_bfloat16", 2) => Type::float(FloatFormat::BFloat16),
        ("__half2", 4) => pair(FloatFormat::Half),
        ("__hip_bfloat162", 4) => pair(FloatFormat::BFloat16),
        (name, _) if name.starts_with("HIP_vector_type<") => {
            let mut parameters = record.entry()?.children();
            let element = Type::of(&parameters.find(|it| it.tag() == gimli::DW_TAG_template_type_parameter)?);
            let count = super::constant(&parameters.next()?)?;
            let names = ["x", "y", "z", "w"].get(..usize::try_from(count).ok()?)?;
            (element.size() <= 16).then_some(())?;
            Record::of("", &names.iter().map(|&name| (name, element.clone())).collect::<Vec<_>>())
        }
        _ => return None,
    };
    Some(value.part(0, ty))
}

fn is_char_word(word: &str) -> bool {
    matches!(word, "char" | "const" | "volatile")
}

fn missing_text(missing: &Missing) -> String {
    match missing {
        Missing::OptimizedOut => "<optimized out>".into(),
        Missing::Unavailable => "<unavailable>".into(),
        Missing::NotSaved => "<not saved>".into(),
        Missing::InactiveLane => "<lane inactive>".into(),
        Missing::NoAddress => "<address unknown>".into(),
        Missing::Synthetic => "<synthetic pointer>".into(),
        Missing::Error(text) => format!("<error: {text}>"),
    }
}

/// The name of an enum's value. If all enumerators are single bits, other values print as `(A | B | unknown: 0x8)`.
fn enumerator(values: &[(String, i128)], number: i128) -> String {
    if let Some((name, _)) = values.iter().find(|(_, value)| *value == number) {
        return name.clone();
    }
    if number <= 0 || values.iter().any(|&(_, value)| value < 0 || value.count_ones() > 1) {
        return number.to_string();
    }
    let (mut rest, mut names) = (number, Vec::new());
    for (name, value) in values {
        names.extend((rest & value != 0).then(|| name.clone()));
        rest &= !value;
    }
    names.extend((rest != 0).then(|| format!("unknown: {rest:#x}")));
    format!("({})", names.join(" | "))
}
