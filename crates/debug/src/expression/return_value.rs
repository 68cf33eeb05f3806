//! Reads a function's return value from the registers that the calling convention uses.

use wavetap_isa::Reg;

use super::Scope;
use crate::stack::Frame;
use crate::value::{Missing, Piece, Type, TypeKind, Value};

/// A larger result is returned in memory, at an address that the caller does not keep.
const MAX_REGISTERS: usize = 16;

impl Scope<'_> {
    /// The return value of `callee`, which has just returned to this frame. `None` if it returns `void` or was inlined.
    pub(crate) fn return_value(&self, callee: &Frame) -> Option<Value> {
        let (function, (_, frame)) = (callee.blocks.first().filter(|_| !callee.is_inlined)?, self.frame?);
        let ty = Some(Type::of(function)).filter(|ty| !matches!(**ty, TypeKind::Void))?;
        // The optimiser sets `DW_CC_nocall` on a function whose return value or arguments it has removed.
        let is_changed = function.number(gimli::DW_AT_calling_convention) == Some(gimli::DW_CC_nocall.0.into());
        let mut words = Vec::new();
        let is_known = !is_changed && lay_out(&ty, 0, ty.size() <= 8 && ty.is_aggregate(), &mut words).is_some();
        if !callee.physical.has_entered(self.lane) {
            return Some(Value::stored(ty, Err(Missing::InactiveLane)));
        } else if !is_known {
            return Some(Value::stored(ty, Err(Missing::Unavailable)));
        }
        let (mut pieces, mut end) = (Vec::new(), 0);
        for (number, (offset, size)) in (0..).zip(words) {
            let source = frame.physical.register(self.state, Reg::Vgpr(number), self.lane).ok_or(Missing::NotSaved);
            pieces.extend([Piece { size: offset - end, source: Err(Missing::Unavailable) }, Piece { size, source }]);
            end = offset + size;
        }
        let value = Value::in_pieces(ty, pieces).read_or_explain(self.state);
        Some(value)
    }
}

/// Appends to `words` the offset and size of the part of the value that each register holds. Returns `None` if the
/// layout is not certain.
fn lay_out(ty: &Type, offset: usize, is_packed: bool, words: &mut Vec<(usize, usize)>) -> Option<()> {
    let size = Some(ty.size()).filter(|&size| size <= 8 * MAX_REGISTERS)?;
    match &**ty {
        TypeKind::Record(record)
            if record.entry()?.number(gimli::DW_AT_calling_convention)
                == Some(gimli::DW_CC_pass_by_reference.0.into()) =>
        {
            return None;
        }
        TypeKind::Record(record) if !is_packed && record.is_union => {
            // The compiler returns a union as one of its members. Which one does not matter if all consist of whole
            // words.
            let mut parts = Vec::new();
            for member in record.members() {
                parts.clear();
                lay_out(&member.ty, 0, false, &mut parts).filter(|()| parts.iter().all(|&(_, size)| size == 4))?;
            }
            return lay_out(ty, offset, true, words);
        }
        TypeKind::Record(record) if !is_packed => {
            for member in record.members() {
                let start = member.offset.filter(|_| member.width.is_none() && member.ty.size() > 0)?;
                lay_out(&member.ty, offset + start / 8, false, words)?;
            }
        }
        TypeKind::Array { element, count, is_vector } if !(is_packed || *is_vector && element.size() == 2) => {
            (element.size() > usize::from(*is_vector)).then_some(())?;
            (0..(*count)?).try_for_each(|index| lay_out(element, offset + index * element.size(), false, words))?;
        }
        TypeKind::Array { element, is_vector: true, .. } if element.size() == 1 => return None,
        TypeKind::Opaque { .. } => return None,
        _ => {
            // Padding beyond what alignment needs would take registers of its own, so give up on such a layout.
            let end = words.last().map_or(0, |&(offset, size)| offset + size);
            offset.checked_sub(end).filter(|&padding| padding < size)?;
            words.extend((0..size).step_by(4).map(|at| (offset + at, (size - at).min(4))));
        }
    }
    (words.len() <= MAX_REGISTERS).then_some(())
}
