//! Helpers for writing Rust source.

use std::collections::HashMap;

/// An array of Rust expressions without duplicates.
#[derive(Default)]
pub struct Pool {
    indices: HashMap<String, usize>,
    pub items: Vec<String>,
}

impl Pool {
    /// The index of `item`, which is appended if it is new.
    pub fn add(&mut self, item: String) -> usize {
        *self.indices.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

pub fn camel_case(name: &str) -> String {
    name.split('_').map(|word| word.get(..1).unwrap_or("").to_uppercase() + word.get(1..).unwrap_or("")).collect()
}

/// The bits of an instruction as an array of four words.
pub fn words(bits: u128) -> String {
    format!("{:?}", [0, 32, 64, 96].map(|shift| (bits >> shift) as u32))
}
