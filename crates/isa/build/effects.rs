//! Adds up the rows of `effects.txt` that fit an operation.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_isa_spec::Rule;

use crate::camel_case;

#[derive(Default)]
pub struct Facts<'a> {
    values: BTreeMap<&'a str, &'a str>,
    reads: BTreeSet<&'a str>,
    writes: BTreeSet<&'a str>,
    /// Fields whose role is not the one that their name says.
    pub roles: BTreeMap<&'a str, &'a str>,
}

impl<'a> Facts<'a> {
    pub fn gather(rules: impl Iterator<Item = &'a Rule>) -> Facts<'a> {
        let mut facts = Facts::default();
        for (key, value) in rules.flat_map(|rule| &rule.facts) {
            match key.as_str() {
                "reads" | "writes" => {
                    let set = if key == "reads" { &mut facts.reads } else { &mut facts.writes };
                    for name in value.split(',') {
                        name.strip_prefix('-').map(|name| set.remove(name)).unwrap_or_else(|| set.insert(name));
                    }
                }
                "role" => facts.roles.extend(value.split_once('=')),
                "load" | "store" | "atomic" => _ = facts.values.insert("direction", key),
                "wide" => _ = facts.values.remove("narrow"),
                "touches" => _ = facts.values.remove("direction"),
                "class" | "flow" | "keeps" | "swaps" | "indexed" | "space" | "bytes" | "addresses" | "to_lds"
                | "returns" | "narrow" | "counts" => _ = facts.values.insert(key, value),
                _ => panic!("effects.txt: `{key}` is not a fact"),
            }
        }
        facts
    }

    pub fn source(&self) -> String {
        let value = |key, default| self.values.get(key).copied().unwrap_or(default);
        let variant =
            |key, ty| self.values.get(key).map_or("None".into(), |name| format!("Some({ty}::{})", camel_case(name)));
        let implicit = |set: &BTreeSet<&str>| {
            let names = set.iter().map(|name| format!("implicit::{}", name.to_uppercase()));
            names.reduce(|all, name| format!("{all} | {name}")).unwrap_or_else(|| "0".into())
        };
        let flags = ["narrow", "keeps", "swaps", "indexed", "to_lds", "returns"]
            .map(|key| format!("{key}: {}", self.values.contains_key(key)));
        format!(
            "Effects {{ class: Class::{}, flow: Flow::{}, reads: {}, writes: {}, direction: {}, space: {}, counts: {}, \
             bytes: {}, addresses: {}, {} }}",
            value("class", "Control"),
            value("flow", "Next"),
            implicit(&self.reads),
            implicit(&self.writes),
            variant("direction", "Direction"),
            variant("space", "Space"),
            variant("counts", "Counter"),
            value("bytes", "0"),
            value("addresses", "1"),
            flags.join(", "),
        )
    }
}
