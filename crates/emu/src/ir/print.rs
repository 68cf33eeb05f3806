//! The IR as text, one node a line: `%4: varying b32 = Add.b32 %2, %3`.

use std::fmt::{self, Display, Formatter};

use super::{Access, Code, Exit, Op, Storage, Type};

impl Display for Code {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, node) in self.iter() {
            match node.ty {
                Type::Nothing => write!(f, "%{}: ", id.index())?,
                ty => write!(f, "%{}: {} {ty} = ", id.index(), if node.is_uniform { "uniform" } else { "varying" })?,
            }
            node.op.fmt(f)?;
            for (position, operand) in node.operands.iter().enumerate() {
                write!(f, "{} %{}", if position == 0 { "" } else { "," }, operand.index())?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(["bool", "b32", "b64", "nothing"][*self as usize])
    }
}

impl Display for Storage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(slot) => write!(f, "s{}", slot.number()),
            Self::Vector(row) => write!(f, "v{}", row.number()),
            Self::ScalarTemporary(number) => write!(f, "st{number}"),
            Self::VectorTemporary(number) => write!(f, "vt{number}"),
        }
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} bytes {:+}", self.space, self.size, self.offset)
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(bits) => write!(f, "{bits:#x}"),
            Self::LaneId => f.write_str("LaneId"),
            Self::LaneTable(table) => write!(f, "LaneTable {:?}", **table),
            Self::Get(storage) => write!(f, "Get {storage}"),
            Self::Put { storage, keeps_inactive: false } => write!(f, "Put {storage}"),
            Self::Put { storage, keeps_inactive: true } => write!(f, "PutActive {storage}"),
            Self::Arithmetic(operation, ty) => write!(f, "{operation:?}.{ty}"),
            Self::Call { has_shortcut, .. } => f.write_str(if *has_shortcut { "CallIfDoubtful" } else { "Call" }),
            Self::Ballot => f.write_str("Ballot"),
            Self::Shuffle { reach } => write!(f, "Shuffle within {reach}"),
            Self::GetAllLanes(row) => write!(f, "GetAllLanes {}", Storage::Vector(*row)),
            Self::ReadLane(row) => write!(f, "ReadLane {}", Storage::Vector(*row)),
            Self::WriteLane(row) => write!(f, "WriteLane {}", Storage::Vector(*row)),
            Self::Matrix(matrix) => write!(f, "Matrix {0}x{0}x{1}", matrix.side, matrix.b_starts.len()),
            Self::Load(access) => write!(f, "Load {access}"),
            Self::Dword(number) => write!(f, "Dword {number}"),
            Self::Store(access) => write!(f, "Store {access}"),
            Self::Atomic(access, _) => write!(f, "Atomic {access}"),
            Self::Fence => f.write_str("Fence"),
            Self::Arrive => f.write_str("Arrive"),
            Self::Routine(_) => f.write_str("Routine"),
            Self::ObserveInstruction => f.write_str("ObserveInstruction"),
            Self::MonitorAccess(access) => write!(f, "MonitorAccess {access}"),
            Self::ObserveAccess(access) => write!(f, "ObserveAccess {access}"),
            Self::Exit(Exit::Jump(target)) => write!(f, "Jump {target:#x}"),
            Self::Exit(Exit::Branch { taken, not_taken }) => write!(f, "Branch {taken:#x} else {not_taken:#x}"),
            Self::Exit(Exit::Indirect) => f.write_str("Jump"),
            Self::Exit(Exit::Stop { status, next }) => write!(f, "Stop {status:?}, then {next:#x}"),
        }
    }
}
