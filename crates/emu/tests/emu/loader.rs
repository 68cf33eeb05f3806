//! Linking, as ROCr's loader was seen to do it.

use std::sync::Arc;

use wavetap_emu::{Executable, LoadError, Memory};
use wavetap_object::CodeObject;
use wavetap_testkit::Compile;

/// Loads objects in order, and gives the first eight bytes of the last one's `.data` and the first one's `thing`.
fn link(sources: &[&str]) -> Result<(u64, Option<u64>), LoadError> {
    let memory = Arc::new(Memory::new());
    let (mut executable, mut slot, mut thing) = (Executable::new(memory.clone()), [0; 8], None);
    for source in sources {
        let bytes = Compile::assembly(format!(".data\n{source}\n")).gpu("gfx90a").flags(["-Wl,-z,undefs"]).bytes();
        let object = CodeObject::parse(&bytes).unwrap();
        let base = executable.load(&object)?.base;
        let defined = object.symbols().unwrap().into_iter().find(|it| it.name == "thing" && it.is_defined());
        thing = thing.or(defined.map(|symbol| base + symbol.value));
        memory.read(base + object.elf().section_by_name(".data").unwrap().address, &mut slot).unwrap();
    }
    Ok((u64::from_le_bytes(slot), thing))
}

const OBJECT: &str = ".quad 0\n.globl thing\n.type thing, @object\nthing: .quad 0";
const FUNCTION: &str = ".globl thing\n.type thing, @function\nthing: .quad 0";
const USER: &str = ".quad thing + 4";

#[test]
fn an_untyped_import_finds_an_earlier_data_symbol() {
    let (slot, thing) = link(&[OBJECT, USER]).unwrap();
    assert_eq!(slot, thing.unwrap() + 4);
}

#[test]
fn own_addresses_are_relocated() {
    for definition in ["thing: .quad 0", OBJECT] {
        let (slot, thing) = link(&[&format!("{USER}\n{definition}")]).unwrap();
        assert_eq!(slot, thing.unwrap() + 4);
    }
}

#[test]
fn what_rocr_cannot_link_is_refused() {
    assert!(matches!(link(&[USER, OBJECT]), Err(LoadError::Undefined(name)) if name == "thing"));
    assert!(matches!(link(&[FUNCTION, USER]), Err(LoadError::Undefined(_))));
    assert!(matches!(link(&[OBJECT, OBJECT]), Err(LoadError::AlreadyDefined(_))));
    assert!(matches!(link(&[OBJECT, ".type thing, @function\n.quad thing"]), Err(LoadError::TypedImport(_))));
}
