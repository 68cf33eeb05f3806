//! The enum of all operations, which the build generates from `operations.txt`.

use std::fmt;

macro_rules! operations {
    ($($variant:ident $name:literal)*) => {
        /// An operation, the same in every generation and encoding that has it.
        ///
        /// Its name is gfx11's spelling where gfx11 has it, else gfx942's, else the oldest. So gfx9's `s_load_dword` is
        /// [`Op::SLoadB32`]. The numbers behind the variants change when operations are added.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $(#[doc = concat!("`", $name, "`")] $variant),*
        }

        impl Op {
            /// Every operation, ordered by name.
            pub const ALL: &[Op] = &[$(Op::$variant),*];
        }

        static NAMES: &[&str] = &[$($name),*];
    };
}

include!(concat!(env!("OUT_DIR"), "/op.rs"));

impl Op {
    /// The name, such as `v_add_f32`. An instruction's own spelling is [`Inst::mnemonic`](crate::Inst::mnemonic).
    ///
    /// This is for printing. To find out what an operation does, ask for a typed fact, such as [`Op::comparison`].
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    /// The inverse of [`Op::name`].
    pub fn from_name(name: &str) -> Option<Op> {
        NAMES.binary_search(&name).ok().map(|index| Op::ALL[index])
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize])
    }
}
