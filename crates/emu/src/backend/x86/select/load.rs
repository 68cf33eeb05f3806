//! Loads, once their addresses have been checked.
//!
//! A host's gather instruction is no faster than single loads on most processors, and much slower on some. So lanes with
//! no pattern are loaded one by one, in pieces of up to 16 bytes that are then transposed.

use std::mem::offset_of;

use iced_x86::Code::*;

use super::Selector;
use super::locate::{Distances, Located};
use super::opcodes::*;
use super::vectors::{EVENS, ODDS};
use crate::backend::x86::assembler::Memory;
use crate::backend::x86::machine::{Address, Reg, View, args};
use crate::backend::x86::runtime::{FRAME, Frame};
use crate::ir::{Id, Op};

/// Whether each lane's bytes follow those of the lane before.
pub(super) fn is_contiguous(pattern: &[u32], size: u8) -> bool {
    pattern.iter().zip(0..).all(|(&distance, lane)| distance == lane * u32::from(size))
}

/// The starts of a few host vectors that together hold the dwords of all lanes, if so few do that permuting them is
/// faster than loading each lane.
fn covering_vectors(pattern: &[u32], size: u8) -> Option<Vec<u32>> {
    let (bytes, size) = (4 * pattern.len() as u32, u32::from(size));
    let end = pattern.iter().max()? + size;
    if end == size || is_contiguous(pattern, size as u8) {
        return None;
    }
    let mut starts = Vec::new();
    while let Some(&first) =
        pattern.iter().filter(|&&at| !starts.iter().any(|&start| covers(start, bytes, at, size))).min()
    {
        // Moving back by whole dwords keeps the vector from reaching far beyond the last lane.
        starts.push(first - ((first + bytes).saturating_sub(end).min(first) & !3));
        if starts.len() * size.div_ceil(4) as usize > pattern.len() / 2 {
            return None;
        }
    }
    Some(starts)
}

/// Whether the vector at `start` holds the `size` bytes at `at`, with none of their dwords split.
fn covers(start: u32, bytes: u32, at: u32, size: u32) -> bool {
    at >= start && at + size <= start + bytes && (at - start) % 4 + size.min(4) <= 4
}

/// How many bytes a load with this pattern reads after those of its last lane.
pub(super) fn over_read(pattern: &[u32], size: u8, dword_stride: usize) -> u32 {
    let size = if dword_stride == 4 { size } else { size.min(4) };
    let end = pattern.iter().max().map_or(0, |last| last + u32::from(size));
    let starts = covering_vectors(pattern, size).unwrap_or_default();
    starts.into_iter().map(|start| (start + 4 * pattern.len() as u32).saturating_sub(end)).max().unwrap_or(0)
}

impl Selector<'_> {
    fn located(&mut self, load: Id) -> (Located, u8) {
        let node = &self.code[load];
        let Op::Load(access) = &node.op else { unreachable!("a dword comes from a load") };
        (self.locate(node, access), access.size)
    }

    /// One or two dwords of a scalar load.
    pub(super) fn load_scalar(&mut self, load: Id, dword: u8, view: View) -> Reg {
        let (Located { origin, .. }, size) = self.located(load);
        let code = if view == View::Qword { Mov_r64_rm64 } else { scalar_load(size) };
        self.machine.compute(code, view, args![origin.plus(4 * i32::from(dword))])
    }

    /// Loads all the dwords of which the node `id` is one.
    pub(super) fn load_vector(&mut self, id: Id, dword: u8) -> Reg {
        let load = self.code[id].operands[0];
        let (located, size) = self.located(load);
        let mut dwords = Vec::new();
        let must_be_whole = size > 4 && self.code[load].op.access().is_some_and(|access| access.is_coherent);
        if let Distances::Known(pattern) = &located.distances
            && !must_be_whole
            && size >= 4
            && pattern.iter().all(|&distance| distance == 0)
        {
            // Each dword is a load of its own, so it can wait until it is used.
            return self
                .op(BROADCAST_32, args![located.origin.plus((located.dword_stride * usize::from(dword)) as i32)]);
        }
        self.stage_distances(&located);
        let pieces: &[u8] = match size {
            _ if located.dword_stride != 4 => &[size.min(4); 4][..usize::from(size).div_ceil(4)],
            12 => &[8, 4],
            _ => &[size],
        };
        for &piece in pieces {
            let origin = located.origin.plus((dwords.len() * located.dword_stride) as i32);
            dwords.extend(self.load_piece(&Located { origin, ..located.clone() }, piece, size == 12 || must_be_whole));
        }
        if let Some(in_range) = located.in_range {
            let zero = self.constant(|_| 0);
            dwords = dwords.into_iter().map(|dword| self.choose(in_range, dword, zero)).collect();
        }
        for (later, node) in self.code.iter().skip(load.index() + 1) {
            let Op::Dword(number) = node.op else { break };
            self.set_vector(later, [dwords[usize::from(number)]; 2]);
        }
        dwords[usize::from(dword)]
    }

    /// Puts computed distances where [`Self::lane_address`] finds them.
    pub(super) fn stage_distances(&mut self, located: &Located) {
        if let Distances::Computed(distances) = located.distances {
            self.machine.effect(self.code_of(STORE), args![staged_distances(), distances]);
        }
    }

    pub(super) fn lane_address(&mut self, located: &Located, lane: usize) -> Address {
        match &located.distances {
            Distances::Known(pattern) => located.origin.plus(pattern[lane] as i32),
            Distances::Computed(_) => {
                let distance =
                    self.machine.compute(Mov_r32_rm32, View::Dword, args![staged_distances().plus(4 * lane as i32)]);
                located.origin.indexed(distance, 1)
            }
        }
    }

    /// Loads 1, 2, 4, 8 or 16 bytes in each lane. It goes `lane_by_lane` if a lane must not be split, or if
    /// [`over_read`] does not know of the piece.
    fn load_piece(&mut self, located: &Located, size: u8, lane_by_lane: bool) -> Vec<Reg> {
        let (Distances::Known(pattern), false) = (&located.distances, lane_by_lane) else {
            return self.load_each_lane(located, size);
        };
        let origin = located.origin;
        if let Some(starts) = covering_vectors(pattern, size) {
            return (0..size.div_ceil(4))
                .map(|dword| self.permute_from(origin, pattern, &starts, size, dword))
                .collect();
        }
        match size {
            1 | 2 if pattern.iter().all(|&distance| distance == 0) => {
                let value = self.machine.compute(scalar_load(size), View::Dword, args![origin]);
                vec![self.broadcast(value, crate::ir::Type::B32)]
            }
            _ if !is_contiguous(pattern, size) => self.load_each_lane(located, size),
            1 => vec![self.op(WIDEN_BYTES, args![origin])],
            2 => vec![self.op(WIDEN_WORDS, args![origin])],
            4 => vec![self.op(LOAD, args![origin])],
            _ if self.has_avx512() => {
                let vectors: Vec<_> =
                    (0..i32::from(size) / 4).map(|number| self.op(LOAD, args![origin.plus(64 * number)])).collect();
                self.deinterleave(&vectors)
            }
            _ => self.load_each_lane(located, size),
        }
    }

    /// AVX-512 only: from vectors that hold each lane's dwords together, to one vector for each dword.
    fn deinterleave(&mut self, vectors: &[Reg]) -> Vec<Reg> {
        if vectors.len() == 1 {
            return vectors.to_vec();
        }
        let [even, odd] = [0, 1].map(|parity| {
            let halved: Vec<_> = vectors.chunks(2).map(|pair| self.unpack([pair[0], pair[1]], parity)).collect();
            self.deinterleave(&halved)
        });
        even.into_iter().zip(odd).flat_map(<[Reg; 2]>::from).collect()
    }

    /// One dword of each lane, out of the vectors at `starts`.
    fn permute_from(&mut self, origin: Address, pattern: &[u32], starts: &[u32], size: u8, dword: u8) -> Reg {
        let bytes = 4 * self.width as u32;
        let start_of = |lane: usize| {
            starts.iter().copied().find(|&start| covers(start, bytes, pattern[lane], size.into())).unwrap_or(0)
        };
        let within = |lane: usize| pattern[lane] - start_of(lane);
        let indices = self.constant(|lane| within(lane) / 4 + u32::from(dword));
        let mut result = self.op(PERMUTE, args![indices, origin.plus(starts[0] as i32)]);
        for &start in &starts[1..] {
            let (more, is_here) = (
                self.op(PERMUTE, args![indices, origin.plus(start as i32)]),
                self.constant_condition(|lane| start_of(lane) == start),
            );
            result = self.choose(is_here, more, result);
        }
        if size >= 4 {
            return result;
        }
        // The host numbers the bytes of four lanes together, and a set top bit gives zero.
        let byte =
            |lane: usize, at: u32| if at < size.into() { lane as u32 % 4 * 4 + within(lane) % 4 + at } else { 0x80 };
        let selectors = self.constant(|lane| (0..4).map(|at| byte(lane, at) << (8 * at)).sum());
        self.binary(SHUFFLE_BYTES, result, selectors)
    }

    fn load_each_lane(&mut self, located: &Located, size: u8) -> Vec<Reg> {
        match size {
            16 => {
                let vectors = [0, 1, 2, 3].map(|within| {
                    let first = self.lane_address(located, within);
                    let first = self.op_into(View::Xmm, LOAD_128, args![first]).viewed(self.vector_view());
                    (1..self.width / 4).fold(first, |vector, quarter| {
                        let address = self.lane_address(located, 4 * quarter + within);
                        self.op(INSERT_128, args![vector, address, quarter as u8])
                    })
                });
                self.transpose(vectors).into()
            }
            8 => {
                let [first, second] = [0, 2].map(|within| {
                    self.join_quarters(|this, lane| {
                        let [low, high] = [0, 1].map(|next| this.lane_address(located, lane + within + next));
                        let low = this.op_into(View::Xmm, FROM_QWORD, args![low]);
                        this.op_into(View::Xmm, LOAD_HIGH_64, args![low, high])
                    })
                });
                [EVENS, ODDS].map(|dwords| self.op(SHUFFLE_TWO, args![first, second, dwords])).into()
            }
            _ => vec![self.join_quarters(|this, first_lane| {
                let start = match size {
                    4 => {
                        let address = this.lane_address(located, first_lane);
                        this.op_into(View::Xmm, FROM_DWORD, args![address])
                    }
                    _ => this.constant(|_| 0).viewed(View::Xmm),
                };
                let insert = [INSERT_8, INSERT_16, INSERT_32][usize::from(size / 2)];
                (size / 4..4).fold(start, |quarter, within| {
                    let address = this.lane_address(located, first_lane + usize::from(within));
                    this.op_into(View::Xmm, insert, args![quarter, address, within * (4 / size)])
                })
            })],
        }
    }

    /// A vector from pieces of 128 bits. `quarter` gets the first of the four lanes that each stands for.
    fn join_quarters(&mut self, quarter: impl Fn(&mut Self, usize) -> Reg) -> Reg {
        let first = quarter(self, 0).viewed(self.vector_view());
        (1..self.width / 4).fold(first, |vector, number| {
            let next = quarter(self, 4 * number);
            self.op(INSERT_128, args![vector, next, number as u8])
        })
    }
}

fn staged_distances() -> Memory {
    Memory::at(FRAME, offset_of!(Frame, distances))
}

fn scalar_load(size: u8) -> iced_x86::Code {
    match size {
        1 => Movzx_r32_rm8,
        2 => Movzx_r32_rm16,
        _ => Mov_r32_rm32,
    }
}
