//! Evaluates a parsed expression.

use super::Scope;
use super::arithmetic::{binary, convert, promoted};
use super::history::is_history;
use super::syntax::{Binary, Expression, Unary};
use crate::Result;
use crate::error::command_error;
use crate::target::{Address, Space, Storage};
use crate::value::{Missing, Number, Type, TypeKind, Value, unwrap_hip_type};

/// Evaluates expressions in a scope.
#[derive(Clone, Copy)]
pub(super) struct Evaluator<'a> {
    pub(super) scope: Scope<'a>,
    /// Set under `sizeof` and `whatis`, which must not read or write the inferior.
    pub(super) wants_type_only: bool,
}

impl Evaluator<'_> {
    /// Evaluates an expression. The result is lazy: its bytes may not have been read yet.
    pub(super) fn evaluate(self, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::Literal(value) => Ok(value.clone()),
            Expression::Name(name) => self.scope.lookup(name),
            Expression::AtEntry(name) => self.scope.entry_value(name),
            Expression::Dollar(name) => self.scope.dollar_value(name),
            Expression::InSpace(space, offset) => {
                let offset = self.operand(offset)?.as_address()?.offset;
                if matches!(space, Space::Local | Space::Private) && offset > u32::MAX.into() {
                    return Err(crate::Error::Memory(Address { space: *space, offset }.to_string()));
                }
                Ok(Value::pointer(&TypeKind::Void.into(), Address { space: *space, offset }))
            }
            Expression::Unary(operation, operand) => self.unary(*operation, operand),
            Expression::Binary(operation, operands) => binary(
                *operation,
                &self.operand(&operands[0])?,
                &self.operand(&operands[1])?,
                &self.scope.boolean_type(),
            ),
            Expression::Logical(is_and, operands) => {
                let first = self.operand(&operands[0])?.is_true()?;
                let truth = if first == *is_and { self.operand(&operands[1])?.is_true()? } else { first };
                Ok(Value::integer(self.scope.boolean_type(), truth))
            }
            Expression::Conditional(operands) => {
                self.evaluate(&operands[2 - usize::from(self.operand(&operands[0])?.is_true()?)])
            }
            Expression::Comma(operands) => self.evaluate(&operands[0]).and_then(|_| self.evaluate(&operands[1])),
            Expression::Assign { operation, operands, is_postfix } => self.assign(*operation, operands, *is_postfix),
            Expression::Index(operands) => self.index(self.object(&operands[0])?, &self.operand(&operands[1])?),
            Expression::Repeat(operands) => self.repeat(&self.object(&operands[0])?, &self.operand(&operands[1])?),
            Expression::Member { record, name, is_arrow } => self.member(self.object(record)?, name, *is_arrow),
            Expression::Cast(name, operand) => self.cast(self.object(operand)?, self.scope.resolve_type(name)?),
            Expression::List(items) => self.list(items),
            Expression::SizeOf(operand) => {
                let ty = Self { wants_type_only: true, ..self }.object(operand)?.ty;
                if let TypeKind::Opaque { size: 0, reason, .. } = *ty {
                    return Err(command_error!("The size of {ty} is not known: {reason}."));
                }
                Ok(Value::integer(Type::promoted(8, false), ty.size() as u64))
            }
            Expression::Type(name) if self.wants_type_only => {
                Ok(Value::stored(self.scope.resolve_type(name)?, Err(Missing::Unavailable)))
            }
            Expression::Type(_) => Err(command_error!("Attempt to use a type name as an expression")),
        }
    }

    fn read(self, value: Value) -> Result<Value> {
        // When only the type matters, use 1 as the value, because no operator fails on it.
        if self.wants_type_only { Ok(Value::integer(value.ty, 1)) } else { value.read(self.scope.state) }
    }

    /// Evaluates an expression, and follows the result if it is a reference.
    fn object(self, expression: &Expression) -> Result<Value> {
        self.referent(self.evaluate(expression)?)
    }

    fn referent(self, value: Value) -> Result<Value> {
        if matches!(*value.ty, TypeKind::Reference { .. }) {
            self.read(value)?.target(self.scope.current_lane())
        } else {
            Ok(value)
        }
    }

    fn operand(self, expression: &Expression) -> Result<Value> {
        self.decay(self.object(expression)?)
    }

    /// Prepares an operand: an array or a function decays to a pointer, and a `__half` becomes its number.
    fn decay(self, value: Value) -> Result<Value> {
        match &*value.ty {
            TypeKind::Array { element, is_vector: false, .. } if value.memory().is_ok() => {
                Ok(Value::pointer(element, value.memory()?.0))
            }
            TypeKind::Function { .. } => Ok(Value::pointer(&value.ty, value.memory()?.0)),
            _ => self.read(unwrap_hip_type(&value).filter(|plain| !plain.ty.is_aggregate()).unwrap_or(value)),
        }
    }

    fn unary(self, operation: Unary, operand: &Expression) -> Result<Value> {
        let value = self.object(operand)?;
        let with = |operation, number: i128, value: &Value| {
            binary(operation, value, &Value::integer(Type::int(), number), &self.scope.boolean_type())
        };
        match operation {
            Unary::Address => Ok(Value::pointer(&value.ty, value.memory()?.0)),
            Unary::Dereference => match &*value.ty {
                TypeKind::Array { .. } => self.index(value, &Value::integer(Type::int(), 0)),
                // As in GDB, dereferencing an integer treats it as a pointer to `long`.
                kind if kind.is_integral() => {
                    let pointer = Value::pointer(&Type::promoted(8, true), self.read(value)?.as_address()?);
                    pointer.target(self.scope.current_lane())
                }
                _ => self.decay(value)?.target(self.scope.current_lane()),
            },
            Unary::Not => Ok(Value::integer(self.scope.boolean_type(), !self.decay(value)?.is_true()?)),
            Unary::Plus => with(Binary::Multiply, 1, &self.decay(value)?),
            Unary::Minus => match self.decay(value)? {
                value if value.ty.is_aggregate() || value.ty.is_integral() => with(Binary::Multiply, -1, &value),
                value => Ok(Value::from_number(promoted(&value.ty)?, Number::Float(-value.number()?.to_float()))),
            },
            Unary::Complement if matches!(*value.ty, TypeKind::Float { .. } | TypeKind::Pointer { .. }) => {
                Err(command_error!("Argument to complement operation not an integer, boolean."))
            }
            Unary::Complement => with(Binary::Xor, -1, &self.decay(value)?),
        }
    }

    fn assign(self, operation: Option<Binary>, operands: &[Expression; 2], is_postfix: bool) -> Result<Value> {
        let lvalue = self.object(&operands[0])?;
        if self.wants_type_only {
            return Ok(lvalue);
        }
        let old = || self.read(lvalue.clone());
        let new = match operation {
            Some(operation) => {
                binary(operation, &self.decay(old()?)?, &self.operand(&operands[1])?, &self.scope.boolean_type())?
            }
            None => self.object(&operands[1])?,
        };
        let old = is_postfix.then(old).transpose()?;
        let mut root = &operands[0];
        while let Expression::Member { record, is_arrow: false, .. } = root {
            root = record;
        }
        let new = match (root, &operands[0]) {
            (Expression::Dollar(name), _) if is_history(name) => {
                return Err(command_error!("Left operand of assignment is not a modifiable lvalue."));
            }
            (_, Expression::Dollar(name)) if self.scope.built_in(name)?.is_none() => {
                self.scope.history.set_variable(name, self.read(new)?)?
            }
            _ => {
                let lvalue = unwrap_hip_type(&lvalue).filter(|plain| !plain.ty.is_aggregate()).unwrap_or(lvalue);
                let new = if lvalue.ty.is_aggregate() { self.read(new)? } else { self.decay(new)? };
                lvalue.assign(self.scope.state, &convert(&new, &lvalue.ty)?.bytes()?)?
            }
        };
        Ok(old.unwrap_or(new))
    }

    fn index(self, array: Value, index: &Value) -> Result<Value> {
        match &*array.ty {
            _ if !index.ty.is_integral() && !index.is_pointer() => {
                Err(command_error!("Argument to arithmetic operation not a number or boolean."))
            }
            TypeKind::Array { element, count, .. } => {
                let index = usize::try_from(index.number()?.to_integer()).map_err(|_| index.number());
                match (index, array.memory()) {
                    (Ok(index), _) if count.is_some_and(|count| index < count) => {
                        Ok(array.part(index.saturating_mul(element.size()), element.clone()))
                    }
                    (index, Ok((address, lane))) => {
                        let index = index.map_or_else(|it| it.map(|it| it.to_integer() as u64), |it| Ok(it as u64))?;
                        let address = address.plus(index.wrapping_mul(element.size() as u64));
                        Ok(Value::stored(element.clone(), Ok(Storage::Memory(address, lane))))
                    }
                    _ => Err(command_error!("no such vector element")),
                }
            }
            kind if matches!(kind, TypeKind::Pointer { .. }) || kind.is_integral() && index.is_pointer() => {
                binary(Binary::Add, &self.read(array)?, index, &self.scope.boolean_type())?
                    .target(self.scope.current_lane())
            }
            _ => Err(command_error!("cannot subscript something of type `{}'", array.ty)),
        }
    }

    fn repeat(self, first: &Value, count: &Value) -> Result<Value> {
        let (address, lane) =
            first.memory().map_err(|_| command_error!("Only values in memory can be extended with '@'."))?;
        let count = count.number()?.to_integer();
        let count = (usize::try_from(count).ok().filter(|&count| count > 0))
            .ok_or_else(|| command_error!("Invalid number {count} of repetitions."))?;
        Ok(Value::stored(first.ty.array(count), Ok(Storage::Memory(address, lane))))
    }

    fn member(self, mut record: Value, name: &str, is_arrow: bool) -> Result<Value> {
        while record.is_pointer() {
            record = self.read(record)?.target(self.scope.current_lane())?;
        }
        match &*record.ty {
            TypeKind::Record(_) => {
                let found =
                    self.scope.member(&record, name).or_else(|| self.scope.member(&unwrap_hip_type(&record)?, name));
                found.ok_or_else(|| command_error!("There is no member named {name}."))
            }
            TypeKind::Array { element, count: Some(count), is_vector: true } => {
                let index = component(name).filter(|index| index < count);
                let index = index.ok_or_else(|| command_error!("There is no component named {name}."))?;
                Ok(record.part(index.saturating_mul(element.size()), element.clone()))
            }
            _ => {
                let kind = if is_arrow { "structure pointer" } else { "structure" };
                Err(command_error!("Attempt to extract a component of a value that is not a {kind}."))
            }
        }
    }

    fn cast(self, value: Value, ty: Type) -> Result<Value> {
        if ty.is_aggregate() {
            let base = || base_class(&value, &ty);
            let same_size =
                || (ty.size() == value.ty.size() || value.memory().is_ok()).then(|| value.part(0, ty.clone()));
            return base().or_else(same_size).ok_or_else(|| command_error!("Invalid cast."));
        }
        let value = self.decay(value)?;
        let (TypeKind::Pointer { target: from, space }, TypeKind::Pointer { target, .. }) = (&*value.ty, &*ty) else {
            return convert(&value, &ty);
        };
        // A cast cannot name an address space, so the pointer keeps its own.
        let ty = if ty.size() == value.ty.size() { ty.clone() } else { target.pointer(*space) };
        let start = |outer: &Type, inner: &Type| {
            let outer = Value::stored(outer.clone(), Ok(Storage::Memory(Address::global(0), None)));
            Some(i128::from(base_class(&outer, inner)?.memory().ok()?.0.offset))
        };
        let shift = start(from, target).or_else(|| Some(-start(target, from)?)).unwrap_or(0);
        Ok(Value::integer(ty, value.number()?.to_integer() + if value.is_true()? { shift } else { 0 }))
    }

    fn list(self, items: &[Expression]) -> Result<Value> {
        let values = items.iter().map(|item| self.read(self.object(item)?)).collect::<Result<Vec<_>>>()?;
        let (element, mut bytes) = (&values[0].ty, Vec::new());
        for value in &values {
            if value.ty.size() != element.size() {
                return Err(command_error!("array elements must all be the same size"));
            }
            bytes.extend(&*convert(value, element)?.bytes()?);
        }
        Ok(Value::computed(element.array(values.len()), bytes))
    }
}

/// The subobject of `object` that has the type `base`.
fn base_class(object: &Value, base: &Type) -> Option<Value> {
    let (TypeKind::Record(record), TypeKind::Record(wanted)) = (&*object.ty, &**base) else { return None };
    if record.name == wanted.name {
        return Some(object.part(0, base.clone()));
    }
    record.members().iter().filter(|member| member.is_base).find_map(|member| base_class(&object.member(member), base))
}

/// The index of a vector component such as `x`, `g` or `s7`.
fn component(name: &str) -> Option<usize> {
    let lettered = ["xyzw", "rgba"].iter().find_map(|letters| letters.find(name).filter(|_| name.len() == 1));
    lettered.or_else(|| usize::from_str_radix(name.strip_prefix(['s', 'S']).filter(|it| it.len() == 1)?, 16).ok())
}
