//! The stored form of what a kernel has executed.

use wavetap_emu::{Stats, Tier};

/// What `--stats` writes.
pub fn stats_json(stats: &Stats) -> serde_json::Value {
    serde_json::json!({
        "version": 1,
        "waves": stats.waves,
        "wave_instructions": stats.wave_instructions,
        "lane_instructions": stats.lane_instructions,
        "tiers": serde_json::Map::from_iter(Tier::ALL.map(|tier| (tier.name().into(), stats.instructions_in(tier).into()))),
        "fallbacks": stats.fallbacks,
    })
}
