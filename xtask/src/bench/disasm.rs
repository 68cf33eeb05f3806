//! `disasm` beside llvm-objdump.

use anyhow::Result;
use wavetap_testkit::RealFile;

use super::cost::Cost;
use super::large::LargeObject;
use super::table::Table;
use super::wavetap;

const RUNS: usize = 10;

pub fn measure() -> Result<Vec<Table>> {
    let object = LargeObject::find()?;
    let (mut table, peer) = object.objdump_table(&format!(
        "The text goes to `/dev/null`. wavetap's rows are the fastest of {RUNS} runs, but for the last, which is one \
         run on all 47 million instructions of rocSPARSE."
    ))?;
    for (label, cost) in [
        ("`disasm`", Cost::of(wavetap("disasm").arg(&object.path), RUNS)?),
        ("`disasm` on one thread", Cost::of(wavetap("disasm").arg(&object.path).env("RAYON_NUM_THREADS", "1"), RUNS)?),
        ("`disasm --json`", Cost::of(wavetap("disasm --json").arg(&object.path), RUNS)?),
    ] {
        table.add(label, cost.figures(Some(peer)));
    }
    let whole_library = Cost::of(wavetap("disasm").arg(RealFile::Rocsparse.path()), 1)?;
    table.add("`disasm` on all of rocSPARSE", whole_library.figures(None));
    Ok(vec![table])
}
