//! Adds up the rows of `effects.txt`, `memory.txt` and `arithmetic.txt` that fit one operation.

use std::collections::{BTreeMap, BTreeSet};

use crate::source::camel_case;

/// The facts that have a list of values. The description files explain all facts.
const LISTS: &[&str] = &["reads", "writes", "role", "is", "obeys", "ignores", "needs", "image"];

/// The facts that have one value or none.
#[rustfmt::skip]
const SINGLE: &[&str] = &[
    // effects.txt
    "class", "flow", "keeps", "narrow", "swaps", "indexed", "counts",
    // memory.txt
    "space", "direction", "no_access", "bytes", "signed", "half", "layout", "components", "d16", "element_bits",
    "to_lds", "address", "atomic", "type", "packed", "operands", "returns_in_data", "cache", "level", "store_hints",
    // arithmetic.txt
    "result", "source", "untyped", "compare", "logic", "exec", "each_half", "as_vector", "scaled", "interleaved",
    "m", "n", "k", "blocks", "b", "c", "sparse", "no_shape",
];

/// The error says what is wrong with an operation's facts. The caller adds the operation's name.
pub type Result<T> = std::result::Result<T, String>;

/// All that the description says about an operation in one instruction set and family.
#[derive(Default)]
pub struct Facts<'a> {
    values: BTreeMap<&'a str, &'a str>,
    lists: BTreeMap<&'a str, BTreeSet<&'a str>>,
}

impl<'a> Facts<'a> {
    /// Applies keys and values in order.
    pub fn gather(given: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Facts<'a>> {
        let mut facts = Facts::default();
        for (key, value) in given {
            if let Some(key) = key.strip_prefix('-').filter(|key| SINGLE.contains(key)) {
                facts.values.remove(key);
            } else if SINGLE.contains(&key) {
                facts.values.insert(key, value);
            } else if LISTS.contains(&key) {
                let list = facts.lists.entry(key).or_default();
                for item in value.split(',') {
                    item.strip_prefix('-').map(|item| list.remove(item)).unwrap_or_else(|| list.insert(item));
                }
            } else {
                return Err(format!("is given `{key}`, which is not a fact"));
            }
        }
        facts.list("needs").try_for_each(|key| facts.required(key).map(drop))?;
        Ok(facts)
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        assert!(SINGLE.contains(&key), "`{key}` is not a fact");
        self.values.get(key).copied()
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn required(&self, key: &str) -> Result<&'a str> {
        self.get(key).ok_or_else(|| format!("lacks the fact `{key}`"))
    }

    pub fn list(&self, key: &str) -> impl Iterator<Item = &'a str> {
        assert!(LISTS.contains(&key), "`{key}` is not a list");
        self.lists.get(key).into_iter().flatten().copied()
    }

    /// The Rust path of the variant of `ty` that a required fact names.
    pub fn variant(&self, key: &str, ty: &str) -> Result<String> {
        self.required(key).map(|name| format!("{ty}::{}", camel_case(name)))
    }

    /// The same, for a fact that has a default.
    pub fn variant_or(&self, key: &str, ty: &str, default: &str) -> String {
        self.variant(key, ty).unwrap_or_else(|_| format!("{ty}::{default}"))
    }

    /// The same as an `Option`, for a fact that may be missing.
    pub fn optional_variant(&self, key: &str, ty: &str) -> String {
        self.variant(key, ty).map_or("None".into(), |path| format!("Some({path})"))
    }

    /// `Some` of the Rust expression that `source` gives if the operation has the fact `key`, and otherwise `None`.
    pub fn if_present(&self, key: &str, source: impl FnOnce() -> Result<String>) -> Result<String> {
        Ok(if self.has(key) { format!("Some({})", source()?) } else { "None".into() })
    }

    /// A Rust expression that has the bit of each item of a list.
    pub fn bit_set(&self, key: &str, bit: impl Fn(&str) -> String) -> String {
        self.list(key).map(bit).reduce(|all, bit| format!("{all} | {bit}")).unwrap_or_else(|| "0".into())
    }
}
