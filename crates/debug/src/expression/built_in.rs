//! The names that need no debug information: registers, `$_lane` and the like, and HIP's built-in variables.

use wavetap_isa::Reg;

use super::Scope;
use super::history::is_history;
use crate::Result;
use crate::error::command_error;
use crate::source::flow::{FRAME_POINTER, STACK_POINTER};
use crate::stack::Frame;
use crate::target::{Register, Space, Storage, Wave};
use crate::value::{Missing, Piece, Record, Type, TypeKind, Value};

pub(super) const HIP_BUILT_INS: [&str; 5] = ["threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize"];

impl Scope<'_> {
    /// The value of a register or a built-in `$name`. `None` if the name belongs to the history or to a user's
    /// variable.
    pub(super) fn built_in(&self, name: &str) -> Result<Option<Value>> {
        let register = match name {
            "sp" => Register::named(&STACK_POINTER.to_string()),
            "fp" => Register::named(&FRAME_POINTER.to_string()),
            _ => Register::named(name),
        };
        let Some((wave, frame)) = self.frame else {
            return if matches!(register, Register::Other(_)) {
                Ok(None)
            } else {
                Err(command_error!("No registers."))
            };
        };
        Ok(match name {
            "_lane" => Some(Value::integer(Type::int(), self.lane)),
            "_lane_count" => Some(Value::integer(Type::int(), wave.size.lanes())),
            "_dynamic_lds" => {
                let start = self.dynamic_lds().ok_or_else(|| command_error!("This dispatch has no dynamic LDS."))?;
                Some(Value::pointer(&TypeKind::Void.into(), start))
            }
            _ if is_history(name) => None,
            _ if self.state.registers(wave.id)?.contains(&register) => Some(self.register(wave, frame, register)?),
            _ if matches!(register, Register::Other(_)) => None,
            _ => return Err(command_error!("This wave has no register ${name}.")),
        })
    }

    fn register(&self, wave: &Wave, frame: &Frame, register: Register) -> Result<Value> {
        let (lanes, size) = (wave.size.lanes(), self.state.register(wave.id, &register)?.len());
        let word = |is_signed| Type::integer(if is_signed { "int32_t" } else { "uint32_t" }, 4, is_signed);
        let ty = match register {
            Register::Pc => Type::from(TypeKind::Function { result: TypeKind::Void.into(), parameters: vec![] })
                .pointer(Space::Generic),
            Register::Scalar(_) => word(true),
            _ if register.is_vector() => {
                TypeKind::Array { element: word(true), count: Some(lanes as usize), is_vector: true }.into()
            }
            _ if size == 4 => word(false),
            _ => Type::integer(&format!("uint{}_t", 8 * size), size.clamp(1, 16), false),
        };
        if frame.physical.is_innermost() {
            return Ok(Value::stored(ty, Ok(Storage::Register(wave.id, register, 0))));
        }
        let words: Vec<_> = match register {
            Register::Pc => return Ok(Value::integer(ty, frame.pc)),
            Register::Scalar(number) => vec![(Reg::Sgpr(number), 0)],
            Register::Vector(number) => (0..lanes).map(|lane| (Reg::Vgpr(number), lane)).collect(),
            Register::Accumulator(number) => (0..lanes).map(|lane| (Reg::Agpr(number), lane)).collect(),
            Register::Exec => vec![(Reg::ExecLo, 0), (Reg::ExecHi, 0)],
            Register::Vcc => vec![(Reg::VccLo, 0), (Reg::VccHi, 0)],
            Register::Other(_) => return Ok(Value::stored(ty, Err(Missing::NotSaved))),
        };
        let piece = |(reg, lane)| Piece {
            size: 4,
            source: frame.physical.register(self.state, reg, lane).ok_or(Missing::NotSaved),
        };
        Ok(Value::in_pieces(ty, words.into_iter().map(piece).collect()))
    }

    /// The value of one of [`HIP_BUILT_INS`].
    pub(super) fn hip_built_in(&self, name: &str) -> Option<Value> {
        let (wave, _) = self.frame.filter(|_| HIP_BUILT_INS.contains(&name))?;
        let numbers = match name {
            "warpSize" => return Some(Value::integer(Type::int(), wave.size.lanes())),
            "threadIdx" => self.work_item(),
            "blockIdx" => wave.position.map(|(group, _)| group),
            "blockDim" => self.group_size(),
            _ => self.dispatch.map(|it| std::array::from_fn(|axis| it.grid[axis].div_ceil(it.block[axis].max(1)))),
        };
        let ty = Record::of("dim3", &["x", "y", "z"].map(|axis| (axis, Type::promoted(4, false))));
        Some(match numbers {
            Some(numbers) => Value::computed(ty, numbers.into_iter().flat_map(u32::to_le_bytes).collect()),
            None => {
                Value::stored(ty, Err(if self.lane_exists() { Missing::Unavailable } else { Missing::InactiveLane }))
            }
        })
    }

    fn group_size(&self) -> Option<[u32; 3]> {
        self.frame?.0.workgroup_size(self.dispatch?)
    }

    fn work_item(&self) -> Option<[u32; 3]> {
        self.frame?.0.work_item(self.dispatch?, self.lane)
    }

    /// Whether the lane is a work-item. The last wave of a workgroup can have unused lanes.
    pub(super) fn lane_exists(&self) -> bool {
        self.group_size().is_none() || self.work_item().is_some()
    }
}
