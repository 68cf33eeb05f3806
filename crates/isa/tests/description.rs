//! The build refuses an operation whose facts are incomplete. These tests run its generators on made-up facts.
#![allow(dead_code, reason = "the build script uses the rest of these modules")]

#[path = "../build/effects.rs"]
mod effects;
#[path = "../build/facts.rs"]
mod facts;
#[path = "../build/semantics.rs"]
mod semantics;
#[path = "../build/source.rs"]
mod source;

fn generate(row: &str) -> facts::Result<()> {
    let facts = facts::Facts::gather(row.split(' ').map(|fact| fact.split_once(':').unwrap_or((fact, ""))))?;
    semantics::source(&facts, |name| name == "v_add_f16")?;
    effects::source(&facts).map(drop)
}

#[test]
fn an_operation_that_lacks_a_fact_fails_the_build() {
    for (row, last, complaint) in [
        ("keeps", "class:Control", "`class`"),
        ("class:VectorAlu", "source:f32", "`source`"),
        ("class:VectorAlu source:f32 needs:compare", "compare:Less", "`compare`"),
        ("class:Matrix source:f16 result:f32 n:4 k:4", "m:4", "`m`"),
        ("class:Lds space:Lds bytes:4", "direction:Load", "needs `direction`"),
        ("class:Lds space:Lds direction:Load", "bytes:4", "`bytes`"),
        ("class:Lds space:Lds direction:Atomic type:u32", "atomic:Add", "`atomic`"),
        ("class:Lds space:Lds direction:Load bytes:8 layout:Transposed", "element_bits:8", "`element_bits`"),
        ("class:VectorMemory space:Global cache:Invalidate", "level:L2", "`level`"),
        ("class:VectorAlu source:f16 each_half:v_add_f17", "each_half:v_add_f16", "not an operation"),
    ] {
        let error = generate(row).expect_err(row);
        assert!(error.contains(complaint), "{row}: {error}");
        assert_eq!(generate(&format!("{row} {last}")), Ok(()), "{row}");
    }
}

#[test]
fn a_mistyped_fact_fails_the_build() {
    assert_eq!(generate("class:Control keep"), Err("is given `keep`, which is not a fact".into()));
}
