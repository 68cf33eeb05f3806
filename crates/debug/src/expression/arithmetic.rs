//! C's operators and conversions. Their operands must have been read already.

use std::cmp::Ordering;

use super::syntax::Binary;
use crate::error::command_error;
use crate::target::{Address, Space};
use crate::value::{Number, Type, TypeKind, Value, null};
use crate::{Error, Result};

/// Applies a binary operator. `boolean_type` is the type of a comparison's result.
pub(super) fn binary(operation: Binary, left: &Value, right: &Value, boolean_type: &Type) -> Result<Value> {
    if let Some(holds) = comparison(operation) {
        return Ok(Value::integer(boolean_type.clone(), holds(compare(left, right)?)));
    }
    match (&*left.ty, &*right.ty, operation) {
        (TypeKind::Array { .. }, ..) | (_, TypeKind::Array { .. }, _) => {
            elementwise(operation, left, right, boolean_type)
        }
        (TypeKind::Pointer { target, .. }, TypeKind::Pointer { target: other, .. }, Binary::Subtract) => {
            if target.size() != other.size() {
                return Err(command_error!(
                    "First argument of `-' is a pointer and second argument is neither\n\
                     an integer nor a pointer of the same type."
                ));
            }
            let [left, right] = addresses_in_common_space(left, right)?;
            Ok(Value::integer(Type::promoted(8, true), i128::from((left - right) as i64) / stride(target)?))
        }
        (TypeKind::Pointer { target, .. }, index, Binary::Add | Binary::Subtract) if index.is_integral() => {
            let bytes = right.number()?.to_integer().wrapping_mul(stride(target)?);
            let bytes = if operation == Binary::Add { bytes } else { bytes.wrapping_neg() };
            Ok(Value::integer(left.ty.clone(), left.number()?.to_integer().wrapping_add(bytes)))
        }
        (index, TypeKind::Pointer { .. }, Binary::Add) if index.is_integral() => {
            binary(operation, right, left, boolean_type)
        }
        (TypeKind::Pointer { .. }, ..) | (_, TypeKind::Pointer { .. }, _) => Err(not_a_number()),
        _ => arithmetic(operation, left, right),
    }
}

fn not_a_number() -> Error {
    command_error!("Argument to arithmetic operation not a number or boolean.")
}

fn stride(target: &Type) -> Result<i128> {
    let size = Some(target.size() as i128).filter(|&size| size != 0);
    size.ok_or_else(|| {
        command_error!(
            "Cannot perform pointer math on incomplete type \"{target}\", try casting to a known type, or void *."
        )
    })
}

fn comparison(operation: Binary) -> Option<fn(Option<Ordering>) -> bool> {
    Some(match operation {
        Binary::Less => |order| order.is_some_and(Ordering::is_lt),
        Binary::Greater => |order| order.is_some_and(Ordering::is_gt),
        Binary::LessOrEqual => |order| order.is_some_and(Ordering::is_le),
        Binary::GreaterOrEqual => |order| order.is_some_and(Ordering::is_ge),
        Binary::Equal => |order| order.is_some_and(Ordering::is_eq),
        Binary::NotEqual => |order| !order.is_some_and(Ordering::is_eq),
        _ => return None,
    })
}

fn compare(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    if left.is_pointer() || right.is_pointer() {
        let [left, right] = addresses_in_common_space(left, right)?;
        return Ok(Some(left.cmp(&right)));
    }
    let ty = common_type(left, right)?;
    Ok(match [convert(left, &ty)?.number()?, convert(right, &ty)?.number()?] {
        [Number::Integer(left), Number::Integer(right)] if ty.is_signed() => Some(left.cmp(&right)),
        [Number::Integer(left), Number::Integer(right)] => Some(left.cast_unsigned().cmp(&right.cast_unsigned())),
        [left, right] => left.to_float().partial_cmp(&right.to_float()),
    })
}

/// The addresses in two pointers, or in a pointer and an integer, converted to one address space for comparing.
fn addresses_in_common_space(left: &Value, right: &Value) -> Result<[i128; 2]> {
    let ty = &match [left, right].map(Value::is_pointer) {
        [true, true] => Type::from(TypeKind::Void).pointer(Space::Generic),
        [true, false] => left.ty.clone(),
        [false, _] => right.ty.clone(),
    };
    Ok([convert(left, ty)?.number()?.to_integer(), convert(right, ty)?.number()?.to_integer()])
}

/// The type of an arithmetic operand after C's promotions.
pub(super) fn promoted(ty: &Type) -> Result<Type> {
    match **ty {
        TypeKind::Float { format, .. } => Ok(Type::float(format)),
        _ if ty.is_integral() => Ok(Type::promoted(ty.size(), ty.is_signed() || ty.size() < 4)),
        _ => Err(not_a_number()),
    }
}

fn common_type(left: &Value, right: &Value) -> Result<Type> {
    let rank = |ty: &Type| match **ty {
        TypeKind::Float { format, .. } => (Some(format), 0, false),
        _ => (None, ty.size(), !ty.is_signed()),
    };
    Ok(std::cmp::max_by_key(promoted(&left.ty)?, promoted(&right.ty)?, rank))
}

fn arithmetic(operation: Binary, left: &Value, right: &Value) -> Result<Value> {
    let is_shift = matches!(operation, Binary::ShiftLeft | Binary::ShiftRight);
    let common = common_type(left, right)?;
    let ty = if is_shift && common.is_integral() { promoted(&left.ty)? } else { common };
    let right = if is_shift { right.number()? } else { convert(right, &ty)?.number()? };
    let result = match (convert(left, &ty)?.number()?, right) {
        (Number::Integer(left), Number::Integer(right)) => {
            Number::Integer(integer_arithmetic(operation, left, right, &ty)?)
        }
        (left, right) => Number::Float(match (operation, left.to_float(), right.to_float()) {
            (Binary::Add, left, right) => left + right,
            (Binary::Subtract, left, right) => left - right,
            (Binary::Multiply, left, right) => left * right,
            (Binary::Divide, left, right) => left / right,
            _ => return Err(command_error!("Integer-only operation on floating point number.")),
        }),
    };
    Ok(Value::from_number(ty, result))
}

fn integer_arithmetic(operation: Binary, left: i128, right: i128, ty: &Type) -> Result<i128> {
    let (high, low) = (left.cast_unsigned(), right.cast_unsigned());
    Ok(match operation {
        Binary::Divide | Binary::Remainder if right == 0 => return Err(command_error!("Division by zero")),
        Binary::ShiftLeft | Binary::ShiftRight if right < 0 => {
            return Err(command_error!("The shift count is negative."));
        }
        Binary::ShiftLeft | Binary::ShiftRight if right >= 8 * ty.size() as i128 => {
            return Err(command_error!("The shift count is not less than the width of {ty}."));
        }
        Binary::Add => left.wrapping_add(right),
        Binary::Subtract => left.wrapping_sub(right),
        Binary::Multiply => left.wrapping_mul(right),
        Binary::Divide if ty.is_signed() => left.wrapping_div(right),
        Binary::Divide => (high / low).cast_signed(),
        Binary::Remainder if ty.is_signed() => left.wrapping_rem(right),
        Binary::Remainder => (high % low).cast_signed(),
        Binary::ShiftLeft => left << right,
        Binary::ShiftRight if ty.is_signed() => left >> right,
        Binary::ShiftRight => (high >> right).cast_signed(),
        Binary::And => left & right,
        Binary::Xor => left ^ right,
        _ => left | right,
    })
}

/// Applies an operator to each element of two vectors, or of a vector and a scalar.
fn elementwise(operation: Binary, left: &Value, right: &Value, boolean_type: &Type) -> Result<Value> {
    let vector = if left.ty.is_aggregate() { &left.ty } else { &right.ty };
    let TypeKind::Array { element, count: Some(count), is_vector: true } = &**vector else {
        return Err(not_a_number());
    };
    let at = |value: &Value, index: usize| match &*value.ty {
        TypeKind::Array { element: other, count: Some(length), .. }
            if (other.size(), length) == (element.size(), count) =>
        {
            Ok(value.part(index * other.size(), other.clone()))
        }
        TypeKind::Array { .. } => Err(command_error!("Cannot perform operation on vectors with different types")),
        _ => convert(value, element),
    };
    let mut bytes = Vec::new();
    for index in 0..*count {
        bytes.extend(
            &*convert(&binary(operation, &at(left, index)?, &at(right, index)?, boolean_type)?, element)?.bytes()?,
        );
    }
    Ok(Value::computed(vector.clone(), bytes))
}

/// Converts a value to `ty`, as an assignment does.
pub(super) fn convert(value: &Value, ty: &Type) -> Result<Value> {
    let is_scalar =
        |kind: &TypeKind| kind.is_integral() || matches!(kind, TypeKind::Float { .. } | TypeKind::Pointer { .. });
    match (&*value.ty, &**ty) {
        (_, TypeKind::Void) => Ok(Value::void()),
        (TypeKind::Pointer { .. }, TypeKind::Pointer { space, .. }) => {
            let offset = if value.is_true()? { in_space(value.as_address()?, *space)?.into() } else { null(*space) };
            Ok(Value::integer(ty.clone(), offset))
        }
        (TypeKind::Pointer { .. }, TypeKind::Float { .. }) => Err(command_error!("Invalid cast.")),
        (_, TypeKind::Pointer { space, .. }) if value.ty.is_integral() && !value.is_true()? => {
            Ok(Value::integer(ty.clone(), null(*space)))
        }
        (from, to) if is_scalar(from) && is_scalar(to) => Ok(Value::from_number(ty.clone(), value.number()?)),
        (
            TypeKind::Array { element: from, count: Some(given), .. },
            TypeKind::Array { element: to, count: Some(room), .. },
        ) => {
            if given > room {
                return Err(command_error!("Too many array elements"));
            }
            let mut bytes = Vec::new();
            for index in 0..*given {
                bytes.extend(&*convert(&value.part(index * from.size(), from.clone()), to)?.bytes()?);
            }
            Ok(Value::computed(ty.clone(), bytes))
        }
        (TypeKind::Record(from), TypeKind::Record(to)) if (&from.name, from.size) == (&to.name, to.size) => {
            Ok(value.part(0, ty.clone()))
        }
        _ => Err(command_error!("Invalid cast.")),
    }
}

/// Converts an address to an offset in `space`. Fails if the address lies outside that space.
fn in_space(address: Address, space: Space) -> Result<u64> {
    let generic = address.space.aperture().unwrap_or(0) | address.offset;
    let offset = space.aperture().map_or(Some(generic), |start| u32::try_from(generic ^ start).ok().map(u64::from));
    offset.ok_or_else(|| command_error!("Cannot convert {address} to a pointer into another address space."))
}
