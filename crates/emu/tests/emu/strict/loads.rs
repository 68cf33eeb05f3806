//! Registers that a load has yet to fill.

use wavetap_testkit::hazards::{CHIPS, flat_load_from_lds, loads};

use super::{earlier, faults_of_broken, starts_piece};

#[test]
fn a_register_is_not_used_before_its_load_is_waited_for() {
    for chip in CHIPS {
        for fault in faults_of_broken(chip, &loads(chip)) {
            assert!(starts_piece(earlier(&fault)) && fault.to_string().contains("its load"), "{chip}: {fault}");
        }
    }
}

#[test]
fn a_flat_load_from_lds_needs_the_lds_counter() {
    for chip in ["gfx942", "gfx1100"] {
        let message = faults_of_broken(chip, &[flat_load_from_lds()])[0].to_string();
        assert!(message.contains("needs `s_waitcnt lgkmcnt(0)`"), "{chip}: {message}");
    }
}
