//! Checks the rules that the back ends rely on. Debug builds do so after lifting and after each pass.

use wavetap_isa::Direction;

use super::Type::{B32, B64, Bool, Nothing};
use super::{Access, AddressSpace, Code, Exit, Id, Node, Op, Type};

/// What a node expects of an operand: its type, and whether it must be uniform.
type Expected = (Type, bool);

const UNIFORM: bool = true;
const ANY: bool = false;

impl Code {
    /// Panics in a debug build if the code breaks a rule. `maker` says where it comes from.
    pub(crate) fn verified(self, maker: &str) -> Self {
        if cfg!(debug_assertions)
            && let Err(problem) = self.verify()
        {
            panic!("{maker} made bad IR: {problem}\n{self}");
        }
        self
    }

    pub(crate) fn verify(&self) -> Result<(), String> {
        self.iter()
            .try_for_each(|(id, node)| self.verify_node(id, node).map_err(|rule| format!("%{} {rule}", id.index())))
    }

    fn verify_node(&self, id: Id, node: &Node) -> Result<(), &'static str> {
        let rule = |holds: bool, problem| if holds { Ok(()) } else { Err(problem) };
        rule(node.operands.iter().all(|&operand| operand < id), "uses a later node")?;
        let expected = self.expected_operands(node);
        rule(expected.len() == node.operands.len(), "has the wrong number of operands")?;
        for (&operand, (ty, must_be_uniform)) in node.operands.iter().zip(expected) {
            rule(self[operand].ty == ty, "has an operand of the wrong type")?;
            rule(self[operand].is_uniform || !must_be_uniform, "has a varying operand where it needs a uniform one")?;
        }
        match node.op {
            Op::Constant(bits) => rule(bits & !node.ty.ones() == 0, "does not fit its type"),
            Op::Get(storage) => rule(storage.is_uniform() || node.ty == B32, "is not a dword"),
            Op::Arithmetic(operation, ty) => rule(node.ty == operation.result_type(ty), "has the wrong type"),
            Op::Dword(number) => {
                let (load, previous) = (node.operands[0], &self.nodes[id.index() - 1]);
                rule(
                    matches!(self[load].op, Op::Load(it) if usize::from(number) < it.dwords()),
                    "is no part of a load",
                )?;
                let follows = load.index() + 1 == id.index()
                    || matches!(previous.op, Op::Dword(_)) && previous.operands[0] == load;
                rule(follows, "does not follow its load")
            }
            Op::Exit(_) => rule(id.index() + 1 == self.nodes.len(), "is not the last node"),
            _ => Ok(()),
        }
    }

    fn expected_operands(&self, node: &Node) -> Vec<Expected> {
        let as_they_are = |uniform| node.operands.iter().map(|&id| (self[id].ty, uniform)).collect::<Vec<_>>();
        match &node.op {
            Op::Put { storage, .. } if storage.is_uniform() => as_they_are(UNIFORM),
            Op::Put { .. } => vec![(B32, ANY)],
            Op::Arithmetic(operation, ty) => {
                operation.operand_types(*ty).into_iter().filter(|&ty| ty != Nothing).map(|ty| (ty, ANY)).collect()
            }
            Op::Call { has_shortcut: false, .. } => as_they_are(ANY),
            Op::Call { .. } => {
                let mut expected = as_they_are(ANY);
                expected.splice(expected.len().saturating_sub(2).., [(node.ty, ANY), (Bool, ANY)]);
                expected
            }
            Op::Ballot => vec![(Bool, ANY)],
            Op::Shuffle { .. } => vec![(B32, ANY); 2],
            Op::ReadLane(_) => vec![(B32, UNIFORM)],
            Op::WriteLane(_) => vec![(B32, UNIFORM); 2],
            Op::Matrix(_) => vec![(B32, ANY); if node.operands.is_empty() { 0 } else { 3 }],
            Op::MonitorAccess(access) if access.direction != Direction::Store => address(access),
            Op::Load(access) | Op::ObserveAccess(access) => address(access),
            Op::Dword(_) => vec![(Nothing, ANY)],
            Op::Store(access) | Op::MonitorAccess(access) => {
                [address(access), vec![(B32, node.is_uniform); access.dwords()]].concat()
            }
            Op::Atomic(access, _) => {
                [address(access), vec![(if access.size == 8 { B64 } else { B32 }, node.is_uniform); 2]].concat()
            }
            Op::Routine(_) => as_they_are(UNIFORM),
            Op::Exit(Exit::Branch { .. }) => vec![(Bool, UNIFORM)],
            Op::Exit(Exit::Indirect) => vec![(B64, UNIFORM)],
            _ => Vec::new(),
        }
    }
}

fn address(access: &Access) -> Vec<Expected> {
    let (base, dword) = ((B64, UNIFORM), (B32, ANY));
    match access.space {
        AddressSpace::Lds => vec![(Bool, ANY), dword],
        AddressSpace::Global | AddressSpace::Flat => vec![(Bool, ANY), base, dword, dword],
        AddressSpace::Scratch => vec![(Bool, ANY), base, dword],
        AddressSpace::Buffer { .. } => vec![(Bool, ANY), base, base, (B32, UNIFORM), dword, dword, (B32, UNIFORM)],
        AddressSpace::Scalar => vec![(Bool, UNIFORM), base],
    }
}

#[cfg(test)]
mod tests {
    use crate::ir::{Arithmetic, Builder, Exit, Op, Storage, Type};
    use crate::state::{Row, Slot};

    fn problem_of(build: impl Fn(&Builder)) -> String {
        let builder = Builder::new(64);
        build(&builder);
        builder.finish().verify().unwrap_err()
    }

    #[test]
    fn broken_rules_are_named_with_their_node() {
        let varying_into_scalar = problem_of(|ir| ir.put(Storage::Scalar(Slot::M0), ir.lane_id()));
        assert_eq!(varying_into_scalar, "%1 has a varying operand where it needs a uniform one");
        let mixed_widths = problem_of(|ir| _ = ir.lane_id().binary(Arithmetic::Add, ir.constant(Type::B64, 1)));
        assert_eq!(mixed_widths, "%2 has an operand of the wrong type");
        let early_exit = problem_of(|ir| (0..2).for_each(|_| ir.effect(Op::Exit(Exit::Jump(0)), &[])));
        assert_eq!(early_exit, "%0 is not the last node");
    }

    #[test]
    fn sound_code_passes_and_prints_a_node_on_each_line() {
        let ir = Builder::new(64);
        ir.put(Storage::Vector(Row::new(3)), ir.lane_id() << 2);
        let code = ir.finish();
        assert_eq!(code.verify(), Ok(()));
        let expected = "%0: varying b32 = LaneId\n%1: uniform b32 = 0x2\n%2: varying b32 = ShiftLeft.b32 %0, %1\n%3: PutActive v3 %2\n";
        assert_eq!(code.to_string(), expected);
    }
}
