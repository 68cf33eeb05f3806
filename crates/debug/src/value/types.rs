//! The types of C and C++.

use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;

use super::number::FloatFormat;
use crate::source::Entry;
use crate::target::Space;

/// A type, which is cheap to clone. It dereferences to its [`TypeKind`] without typedefs and qualifiers.
#[derive(Clone)]
pub(crate) struct Type(Rc<TypeKind>);

pub(crate) enum TypeKind {
    Void,
    Integer {
        name: String,
        size: usize,
        is_signed: bool,
        style: IntegerStyle,
    },
    Float {
        name: String,
        format: FloatFormat,
    },
    Enum {
        name: String,
        size: usize,
        is_signed: bool,
        values: Vec<(String, i128)>,
    },
    Pointer {
        target: Type,
        space: Space,
    },
    /// `symbol` is `&` or `&&`.
    Reference {
        target: Type,
        space: Space,
        symbol: &'static str,
    },
    Array {
        element: Type,
        count: Option<usize>,
        is_vector: bool,
    },
    Record(Record),
    Function {
        result: Type,
        parameters: Vec<Type>,
    },
    Alias {
        name: String,
        target: Type,
    },
    Qualified {
        qualifier: &'static str,
        target: Type,
    },
    /// A type whose values cannot be shown. `reason` is printed in their place.
    Opaque {
        name: String,
        size: usize,
        reason: &'static str,
    },
}

/// How an integer prints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IntegerStyle {
    Number,
    Character,
    Boolean,
}

/// A structure, class or union.
pub(crate) struct Record {
    pub(crate) name: String,
    pub(crate) size: usize,
    pub(crate) is_union: bool,
    /// The DWARF entries of the records that contain this one, followed by its own.
    pub(super) entries: Vec<Entry>,
    /// Read on first use, because records can point to each other.
    pub(super) members: OnceCell<Vec<Member>>,
}

/// A data member or a base class of a record.
#[derive(Clone)]
pub(crate) struct Member {
    /// Empty for an anonymous struct or union. For a base class, the name of that class.
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) is_base: bool,
    /// The offset in bits. `None` for a virtual base class.
    pub(crate) offset: Option<usize>,
    /// The width in bits, if the member is a bit field.
    pub(crate) width: Option<u32>,
}

impl Record {
    /// A struct type with these members and no padding.
    pub(crate) fn of(name: &str, members: &[(&str, Type)]) -> Type {
        let mut size = 0;
        let member = |(name, ty): &(&str, Type)| {
            let offset = Some(8 * size);
            size += ty.size();
            Member { name: (*name).into(), ty: ty.clone(), is_base: false, offset, width: None }
        };
        let members = members.iter().map(member).collect::<Vec<_>>().into();
        TypeKind::Record(Self { name: name.into(), size, is_union: false, entries: Vec::new(), members }).into()
    }

    pub(crate) fn entry(&self) -> Option<&Entry> {
        self.entries.last()
    }
}

impl From<TypeKind> for Type {
    fn from(kind: TypeKind) -> Self {
        Self(Rc::new(kind))
    }
}

impl Deref for Type {
    type Target = TypeKind;

    /// The underlying type, with typedefs and qualifiers stripped.
    fn deref(&self) -> &TypeKind {
        match &*self.0 {
            TypeKind::Alias { target, .. } | TypeKind::Qualified { target, .. } => target,
            kind => kind,
        }
    }
}

impl Type {
    pub(crate) fn integer(name: &str, size: usize, is_signed: bool) -> Self {
        let style = match name {
            "bool" | "_Bool" => IntegerStyle::Boolean,
            _ if size == 1 => IntegerStyle::Character,
            _ => IntegerStyle::Number,
        };
        TypeKind::Integer { name: name.into(), size, is_signed, style }.into()
    }

    /// The type that C's integer promotion gives an operand of this size.
    pub(crate) fn promoted(size: usize, is_signed: bool) -> Self {
        let (name, size) = match size {
            ..=4 => ("int", 4),
            5..=8 => ("long", 8),
            _ => ("__int128", 16),
        };
        Self::integer(&format!("{}{name}", if is_signed { "" } else { "unsigned " }), size, is_signed)
    }

    pub(crate) fn int() -> Self {
        Self::promoted(4, true)
    }

    pub(crate) fn float(format: FloatFormat) -> Self {
        TypeKind::Float { name: format.name().into(), format }.into()
    }

    pub(crate) fn pointer(&self, space: Space) -> Self {
        TypeKind::Pointer { target: self.clone(), space }.into()
    }

    pub(crate) fn array(&self, count: usize) -> Self {
        TypeKind::Array { element: self.clone(), count: Some(count), is_vector: false }.into()
    }

    /// Whether the type is written as a pointer, as opposed to a typedef for one.
    pub(super) fn is_plain_pointer(&self) -> bool {
        match &*self.0 {
            TypeKind::Qualified { target, .. } => target.is_plain_pointer(),
            kind => matches!(kind, TypeKind::Pointer { .. }),
        }
    }

    /// The type as it is written. Unlike dereferencing, this does not strip typedefs and qualifiers.
    pub(super) fn outermost_kind(&self) -> &TypeKind {
        &self.0
    }

    /// The type without its outermost typedef.
    pub(crate) fn unaliased(&self) -> &Self {
        if let TypeKind::Alias { target, .. } = &*self.0 { target } else { self }
    }
}

impl TypeKind {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Void | Self::Function { .. } => 1,
            Self::Integer { size, .. } | Self::Enum { size, .. } | Self::Opaque { size, .. } => *size,
            Self::Record(record) => record.size,
            Self::Float { format, .. } => format.size(),
            Self::Pointer { space, .. } | Self::Reference { space, .. } => match space {
                Space::Local | Space::Private => 4,
                Space::Global | Space::Generic => 8,
            },
            Self::Array { element, count, is_vector } => {
                // A vector of three elements is padded to four.
                let count = count.map_or(0, |count| count + usize::from(*is_vector && count == 3));
                element.size().saturating_mul(count)
            }
            Self::Alias { target, .. } | Self::Qualified { target, .. } => target.size(),
        }
    }

    pub(crate) fn is_aggregate(&self) -> bool {
        matches!(self, Self::Array { .. } | Self::Record(_))
    }

    pub(crate) fn is_signed(&self) -> bool {
        matches!(self, Self::Integer { is_signed: true, .. } | Self::Enum { is_signed: true, .. })
    }

    pub(crate) fn is_integral(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Enum { .. })
    }

    pub(super) fn is_character(&self) -> bool {
        matches!(self, Self::Integer { style: IntegerStyle::Character, .. })
    }
}
