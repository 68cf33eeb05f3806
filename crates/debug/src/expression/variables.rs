//! Finds the values of variables, and decides whether their storage holds a valid value for the selected lane.

use gimli::AttributeValue;

use super::Scope;
use super::location::Locator;
use crate::Result;
use crate::error::command_error;
use crate::source::{Bytes, Entry, Image};
use crate::target::{Address, Space, Storage};
use crate::value::{Missing, Piece, Type, TypeKind, Value, constant};

pub(super) fn is_variable(entry: &Entry) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
}

/// The variables of a function or a block. An inlined or out-of-line instance lists only those that have a location, so
/// the rest are taken from its abstract origin.
pub(super) fn declared_in(block: &Entry) -> impl Iterator<Item = Entry> + use<> {
    let mut copies: Vec<_> = block.children().filter(is_variable).map(|copy| (copy.origin(), copy)).collect();
    let origin = block.own_attribute(gimli::DW_AT_abstract_origin).and_then(|_| block.origin());
    let mut all = Vec::new();
    for original in origin.iter().flat_map(Entry::children).filter(is_variable) {
        let copy = copies.iter().position(|(origin, _)| origin.as_ref() == Some(&original));
        all.push(copy.map_or(original, |index| copies.remove(index).1));
    }
    all.extend(copies.into_iter().map(|(_, copy)| copy));
    all.into_iter()
}

impl<'a> Scope<'a> {
    /// The frame's arguments. As in GDB, one that is optimized out is followed by `name@entry`, if that is known.
    pub(crate) fn arguments(&self) -> Result<Vec<(String, Value)>> {
        let with_entry = |(name, value): (String, Value)| {
            let entry = value.is_optimized_out().then(|| self.kernel_argument(&name)).flatten();
            let entry = entry.map(|entry| (format!("{name}@entry"), entry));
            std::iter::once((name, value)).chain(entry)
        };
        Ok(self.list(gimli::DW_TAG_formal_parameter)?.into_iter().flat_map(with_entry).collect())
    }

    /// The frame's local variables, starting with those of the innermost block.
    pub(crate) fn locals(&self) -> Result<Vec<(String, Value)>> {
        self.list(gimli::DW_TAG_variable)
    }

    fn list(&self, tag: gimli::DwTag) -> Result<Vec<(String, Value)>> {
        let (_, frame) = self.frame.ok_or_else(|| command_error!("No frame selected."))?;
        if frame.blocks.is_empty() {
            return Err(command_error!("No symbol table info available.{}", self.debug_info_hint()));
        }
        let all = self.blocks().flat_map(|block| declared_in(block).map(move |variable| (block, variable)));
        let named = |(block, variable): (_, Entry)| {
            Some((variable.name()?, self.local_variable(block, &variable).read_or_explain(self.state)))
        };
        Ok(all.filter(|(_, variable)| variable.tag() == tag).filter_map(named).collect())
    }

    /// A sentence to append to an error if the frame's debug information is missing or damaged. Otherwise it is empty.
    pub(super) fn debug_info_hint(&self) -> String {
        match self.image().map(|image| (image.has_debug_info(), image.debug_info_error())) {
            Some((false, _)) => "  Compile the GPU code with -g.".into(),
            Some((true, Some(damage))) => format!("  The debug information is damaged: {damage}"),
            _ => String::new(),
        }
    }

    /// The frame's blocks that contain its PC, innermost first.
    pub(super) fn blocks(&self) -> impl Iterator<Item = &'a Entry> + use<'a> {
        self.frame.into_iter().flat_map(|(_, frame)| frame.blocks.iter().rev())
    }

    pub(super) fn image(&self) -> Option<&'a Image> {
        self.program.image_at(self.frame?.1.physical.lookup_pc)
    }

    /// The value of a variable that one of the frame's blocks declares.
    pub(super) fn local_variable(&self, block: &Entry, variable: &Entry) -> Value {
        let (ty, Some((_, frame)), Some(image)) = (Type::of(variable), self.frame, self.image()) else {
            return Value::stored(Type::of(variable), Err(Missing::Unavailable));
        };
        if variable.is_static() {
            return self.static_variable(image, variable);
        } else if matches!(*ty, TypeKind::Opaque { reason: Type::VARIABLE_LENGTH, .. }) {
            return Value::stored(ty, Err(Missing::Error("A variable-length array cannot be shown.".into())));
        }
        let physical = &frame.physical;
        let Some((expression, is_fixed)) = location_at(variable, physical.lookup_pc.wrapping_sub(image.base())) else {
            return constant_or_missing(variable, ty, Missing::OptimizedOut);
        };
        let mut pieces = Locator { scope: self, image, variable, ty: &ty, is_fixed }.pieces(expression);
        // An inactive lane is at another point of the function, where this location may not apply. Only the stack slots
        // of the function's outermost variables are valid everywhere.
        let is_active = self.active_lanes().is_some_and(|lanes| lanes >> self.lane & 1 == 1);
        let is_in_frame = block.tag() == gimli::DW_TAG_subprogram && is_fixed && physical.has_entered(self.lane);
        let is_in_prologue = || {
            let start = image.function_at(physical.lookup_pc).map(|function| function.range.start);
            start.and_then(|start| image.after_prologue(start)).is_some_and(|body| physical.lookup_pc < body)
        };
        for piece in pieces.iter_mut().filter(|piece| piece.source.is_ok()) {
            let is_slot = matches!(piece.source, Ok(Storage::Memory(Address { space: Space::Private, .. }, _)));
            if !(is_active || is_slot && is_in_frame && self.lane_exists()) {
                piece.source = Err(Missing::InactiveLane);
            } else if (is_fixed || variable.tag() == gimli::DW_TAG_variable) && is_in_prologue() {
                piece.source = Err(Missing::Unavailable);
            }
        }
        assemble(ty, pieces)
    }

    /// The value of a global, static or `__shared__` variable.
    pub(super) fn static_variable(&self, image: &Image, variable: &Entry) -> Value {
        let ty = Type::of(variable);
        if let Some((expression, _)) = location_at(variable, 0) {
            let pieces = Locator { scope: self, image, variable, ty: &ty, is_fixed: true }.pieces(expression);
            if !pieces.iter().any(|piece| piece.source == Err(Missing::NoAddress)) {
                let value = assemble(ty, pieces);
                return self.managed(image, &value).unwrap_or(value);
            }
        }
        // Use the plain name as a symbol only for a global, or a function's variable could match a global of its name.
        let is_global = variable.parent().is_some_and(|scope| scope.tag() == gimli::DW_TAG_compile_unit);
        let symbol = variable.text(gimli::DW_AT_linkage_name).or_else(|| variable.name().filter(|_| is_global));
        let is_external = variable.has(gimli::DW_AT_external);
        let global = symbol.filter(|_| is_external).and_then(|symbol| image.variable_named(&symbol));
        match global.map(Address::global).or_else(|| self.shared_address(image, variable)) {
            Some(address) => Value::stored(ty, Ok(Storage::Memory(address, self.current_lane()))),
            None => constant_or_missing(variable, ty, Missing::NoAddress),
        }
    }

    /// Redirects a `__managed__` variable to its real storage. clang's location is that of the initial value, and the
    /// runtime stores the real address in a separate pointer.
    fn managed(&self, image: &Image, initialiser: &Value) -> Option<Value> {
        let pointer = Address::global(image.pointer_to_managed(initialiser.memory_range()?.0.offset)?);
        let mut bytes = [0; 8];
        let source = match self.state.read(pointer, None, &mut bytes).map(|()| u64::from_le_bytes(bytes)) {
            Ok(0) => Err(Missing::Unavailable),
            Ok(address) => Ok(Storage::Memory(Address::global(address), self.current_lane())),
            Err(error) => Err(Missing::Error(error.to_string())),
        };
        Some(Value::stored(initialiser.ty.clone(), source))
    }
}

fn assemble(ty: Type, mut pieces: Vec<Piece>) -> Value {
    match &pieces[..] {
        [whole] if whole.size == ty.size() => Value::stored(ty, pieces.remove(0).source),
        _ => Value::in_pieces(ty, pieces),
    }
}

/// The variable's location expression at an address in the file, and whether it is the only one rather than an entry of
/// a location list.
fn location_at(variable: &Entry, address: u64) -> Option<(gimli::Expression<Bytes>, bool)> {
    let attribute = variable.own_attribute(gimli::DW_AT_location)?;
    if let Some(expression) = attribute.exprloc_value() {
        return Some((expression, true));
    }
    let mut list = variable.unit().attr_locations(attribute).ok()??;
    let found = std::iter::from_fn(|| list.next().ok()?).find(|it| (it.range.begin..it.range.end).contains(&address));
    Some((found?.data, false))
}

/// The value of a variable that has no location: its constant if it has one, and otherwise `missing`.
pub(super) fn constant_or_missing(variable: &Entry, ty: Type, missing: Missing) -> Value {
    match (variable.attribute(gimli::DW_AT_const_value), constant(variable)) {
        (Some(AttributeValue::Block(bytes)), _) => Value::computed(ty, bytes.to_vec()),
        (_, Some(bits)) => Value::computed(ty, bits.to_le_bytes().into()),
        _ => Value::stored(ty, Err(missing)),
    }
}
