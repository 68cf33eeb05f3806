//! LLVM assembles each snippet. The expected values follow from reading its source.

use std::borrow::Cow;

use wavetap_isa::{Isa, Reg, WaveSize};
use wavetap_object::CodeObject;
use wavetap_testkit::Compile;

use crate::{CodeSlice, CodeSource, ControlFlowGraph, Edge, Function, Liveness, Program, Walker, addresses, dataflow};

/// Where the tests without a file put their code. The addresses in a snippet cross a multiple of 4 GiB.
const BASE: u64 = 0x7f00_ffff_fff8;

/// A code object for gfx90a with these device functions, each a name and a body.
fn assemble(functions: &[(&str, &str)]) -> Vec<u8> {
    let function = |(name, body): &(&str, &str)| {
        format!(".globl {name}\n.protected {name}\n.type {name},@function\n{name}:\n{body}\n.size {name}, .-{name}\n")
    };
    Compile::assembly(format!(".text\n{}", functions.iter().map(function).collect::<String>())).gpu("gfx90a").bytes()
}

/// A walker for `body` at [`BASE`], and its bare bytes.
fn snippet(body: &str) -> (Walker, Vec<u8>) {
    let file = assemble(&[("f", body)]);
    let object = CodeObject::parse(&file).unwrap();
    let isa = Isa::new(object.chip(), WaveSize::Wave64).unwrap();
    (Walker::new(isa, BASE), object.functions().unwrap()[0].code.to_vec())
}

fn graph(body: &str) -> ControlFlowGraph {
    let (walker, bytes) = snippet(body);
    walker.walk(&CodeSlice { address: BASE, bytes: &bytes })
}

fn successors(graph: &ControlFlowGraph) -> Vec<Vec<usize>> {
    graph.blocks().iter().map(|block| block.successors().collect()).collect()
}

fn named<'a>(program: &'a Program, name: &str) -> &'a Function {
    program.functions().iter().find(|function| function.name() == name).unwrap()
}

const DIAMOND_IN_A_LOOP: &str = "s_mov_b32 s0, 0
    top: s_cbranch_scc1 right
    s_mov_b32 s1, 0x12345
    s_branch bottom
    right: s_mov_b32 s2, 2
    bottom: s_cbranch_vccz top
    s_endpgm";

const LONG_JUMP: &str = "s_getpc_b64 s[0:1]
    here: s_add_u32 s0, s0, far - here
    s_addc_u32 s1, s1, 0
    s_setpc_b64 s[0:1]
    .long 0xffffffff
    far: s_endpgm";

#[test]
fn branches_and_their_targets_bound_the_blocks() {
    let graph = graph(DIAMOND_IN_A_LOOP);
    assert_eq!(successors(&graph), [vec![1], vec![2, 3], vec![4], vec![4], vec![5, 1], vec![]]);
    assert_eq!((graph.entry(), graph.defect()), (Some(0), None));
}

#[test]
fn a_source_that_copies_32_bytes_at_a_time_gives_the_same_instructions() {
    struct Copying<'a>(CodeSlice<'a>);
    impl CodeSource for Copying<'_> {
        fn bytes_at(&self, address: u64) -> Option<Cow<'_, [u8]>> {
            Some(self.0.bytes_at(address)?.iter().copied().take(32).collect())
        }
    }
    let (walker, bytes) = snippet("s_nop 0\n.rept 20\ns_mov_b32 s1, 0x12345\n.endr\ns_endpgm");
    let graph = walker.walk(&Copying(CodeSlice { address: BASE, bytes: &bytes }));
    let text: Vec<_> = graph.instructions().iter().map(|it| it.inst.to_string()).collect();
    assert_eq!(text, [&["s_nop 0"][..], &["s_mov_b32 s1, 0x12345"; 20], &["s_endpgm"]].concat());
}

#[test]
fn a_long_jump_is_followed_past_data() {
    let graph = graph(LONG_JUMP);
    assert_eq!(successors(&graph), [vec![1], vec![]]);
    assert_eq!(graph.reference(3), Some(graph.first_of(1).address));
    assert!(graph.calls().is_empty() && graph.defect().is_none());
}

#[test]
fn the_carry_reaches_the_high_half_of_a_computed_address() {
    let (walker, bytes) = snippet(LONG_JUMP);
    let (code, mut high_halves) = (CodeSlice { address: BASE, bytes: &bytes }, Vec::new());
    addresses::follow_pc(&walker.walk(&code), &code, |_, values| {
        high_halves.push(values.half_of_address(Reg::Sgpr(1)))
    });
    assert_eq!(high_halves[..3], [0x7f00, 0x7f00, 0x7f01].map(Some));
}

#[test]
fn control_that_reaches_no_instruction_is_a_defect() {
    assert!(graph("s_nop 0\n.long 0xffffffff").defect().unwrap().contains(&format!("{:#x}", BASE + 4)));
    let leaving = graph("s_branch 100");
    assert_eq!(leaving.blocks()[0].taken, Some(Edge::Outside(BASE + 404)));
    assert!(leaving.defect().is_some());
    // Compilers let control run off the end after a call that never returns.
    assert_eq!(graph("s_nop 0").defect(), None);
}

#[test]
fn unreachable_code_is_decoded_only_on_request_and_gets_no_state() {
    let (walker, bytes) = snippet("s_endpgm\ns_swappc_b64 s[30:31], s[4:5]\ns_endpgm");
    let code = CodeSlice { address: BASE, bytes: &bytes };
    assert_eq!(walker.walk(&code).instructions().len(), 1);
    let all = walker.including_unreachable_code().walk(&code);
    assert!(all.call_at(1).is_some());
    assert_eq!(dataflow::forward(&all, (), |_, ()| {}, |(), ()| false), [Some(()), None]);
}

#[test]
fn the_solver_reaches_a_fixed_point_in_both_directions() {
    // The state is the set of blocks on any path, one bit each.
    let graph = graph(DIAMOND_IN_A_LOOP);
    let pass = |block: usize, set: &mut u32| *set |= 1 << block;
    let union = |known: &mut u32, other: &u32| std::mem::replace(known, *known | other) != *known;
    let before = dataflow::forward(&graph, 0, pass, union);
    assert_eq!(before, [0, 0b11111, 0b11111, 0b11111, 0b11111, 0b11111].map(Some));
    let after = dataflow::backward(&graph, |_| 0, pass, union);
    assert_eq!(after, [0b111110, 0b111110, 0b111110, 0b111110, 0b111110, 0]);
}

#[test]
fn the_solver_carries_a_state_around_a_loop_of_many_blocks() {
    let graph = graph("top:\n.rept 200\ns_cbranch_scc1 0\n.endr\ns_mov_b32 s1, s7\ns_cbranch_vccz top\ns_endpgm");
    let last = graph.instructions().len() - 1;
    let liveness = Liveness::of_region(&graph);
    assert!((0..last).all(|index| liveness.before(index).active.contains(Reg::Sgpr(7))));
    assert!(!liveness.before(last).active.contains(Reg::Sgpr(7)));
}

#[test]
fn a_write_under_a_narrowed_exec_leaves_the_other_lanes_live() {
    let liveness = Liveness::of_region(&graph(
        "v_mov_b32 v1, 0
        s_and_saveexec_b64 s[0:1], vcc
        v_mov_b32 v1, 1
        s_or_b64 exec, exec, s[0:1]
        global_store_dword v[2:3], v1, off
        s_endpgm",
    ));
    let in_lanes = |index| {
        let live = liveness.before(index);
        [live.active, live.inactive].map(|set| set.contains(Reg::Vgpr(1)))
    };
    assert_eq!([1, 2, 4].map(in_lanes), [[true, true], [false, true], [true, false]]);
    assert!(!in_lanes(0)[0] && !in_lanes(5)[0]);
}

#[test]
fn every_register_is_live_where_control_leaves_a_region() {
    for exit in ["", "s_branch 100", "s_setpc_b64 s[30:31]", "s_swappc_b64 s[30:31], s[4:5]\ns_endpgm"] {
        let live = Liveness::of_region(&graph(&format!("s_mov_b32 s9, 0\n{exit}"))).before(0).active;
        assert!(live.contains(Reg::Sgpr(70)) && live.contains(Reg::Agpr(3)) && !live.contains(Reg::Sgpr(9)), "{exit}");
    }
}

#[test]
fn under_vgpr_indexing_any_vgpr_may_be_read() {
    let body = "s_set_gpr_idx_on s0, gpr_idx(SRC0)\nv_mov_b32 v0, v1\ns_set_gpr_idx_off\nv_mov_b32 v0, v1\ns_endpgm";
    let liveness = Liveness::of_region(&graph(body));
    assert_eq!([1, 3].map(|index| liveness.before(index).active.contains(Reg::Vgpr(77))), [true, false]);
}

fn address_of(name: &str) -> String {
    format!("s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, {name}@rel32@lo+4\ns_addc_u32 s5, s5, {name}@rel32@hi+12")
}

#[test]
fn liveness_follows_calls_and_tail_calls_in_both_directions() {
    let outer = format!("{}\ns_swappc_b64 s[30:31], s[4:5]\ns_mov_b32 s0, s10\ns_endpgm", address_of("middle"));
    let middle = format!("{}\ns_setpc_b64 s[4:5]", address_of("leaf"));
    let leaf = "s_mov_b32 s1, s20\ns_setpc_b64 s[30:31]";
    let file = assemble(&[("outer", &outer), ("middle", &middle), ("leaf", leaf), ("unused", "s_endpgm")]);
    let program = Program::with_roots(&CodeObject::parse(&file).unwrap(), |it| it.name == "outer").unwrap();
    let [outer, middle, leaf] = ["outer", "middle", "leaf"].map(|name| named(&program, name));

    assert_eq!(program.functions().len(), 3);
    assert_eq!(program.reachable(outer.id()), [outer.id(), middle.id(), leaf.id()]);
    assert!(!outer.calls()[0].is_tail && middle.calls()[0].is_tail && leaf.calls().is_empty());
    assert!(program.inputs(outer.id()).active.contains(Reg::Sgpr(20)));
    let in_leaf = program.liveness(leaf.id()).before(1).active;
    assert!(in_leaf.contains(Reg::Sgpr(10)) && !in_leaf.contains(Reg::Sgpr(11)));
}

#[test]
fn a_call_through_an_unknown_pointer_can_reach_every_device_function() {
    let file = assemble(&[("outer", "s_swappc_b64 s[30:31], s[4:5]\ns_endpgm"), ("other", "s_setpc_b64 s[30:31]")]);
    let program = Program::with_roots(&CodeObject::parse(&file).unwrap(), |it| it.name == "outer").unwrap();
    let [outer, other] = ["outer", "other"].map(|name| named(&program, name));
    assert_eq!(program.callees(&outer.calls()[0]), [outer.id(), other.id()]);
}
