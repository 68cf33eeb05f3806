//! A value for each instruction of a program, which is computed only once for instructions that are the same.

use std::sync::Arc;

use super::{Function, Program};
use crate::effect::Effect;

/// What [`Program::map_instructions`] gives.
pub struct InstructionMap<T> {
    /// Each table of distinct instructions that the functions share, with a value for each of its rows.
    tables: Vec<(Arc<Vec<Effect>>, Vec<T>)>,
}

impl Program {
    /// Calls `compute` for each distinct instruction.
    pub fn map_instructions<T>(&self, compute: impl Fn(&Effect) -> T) -> InstructionMap<T> {
        let mut tables: Vec<(Arc<Vec<Effect>>, Vec<T>)> = Vec::new();
        for effects in self.functions().iter().map(|function| &function.effects) {
            if !tables.iter().any(|(known, _)| Arc::ptr_eq(known, effects)) {
                tables.push((Arc::clone(effects), effects.iter().map(&compute).collect()));
            }
        }
        InstructionMap { tables }
    }
}

impl<T> InstructionMap<T> {
    /// The values of a function's instructions, by their indices. It panics if the function is another program's.
    pub fn of<'a>(&'a self, function: &'a Function) -> impl Fn(usize) -> &'a T + use<'a, T> {
        let table = self.tables.iter().find(|(effects, _)| Arc::ptr_eq(effects, &function.effects));
        let (_, values) = table.expect("the function belongs to the program");
        |index| &values[function.effect_indices[index] as usize]
    }
}
