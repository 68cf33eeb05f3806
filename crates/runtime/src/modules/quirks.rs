//! What `--strict` must overlook in a kernel, because of the compiler that built it.

use std::collections::HashSet;

use wavetap_emu::Quirks;
use wavetap_object::CodeObject;

use super::Modules;

impl Modules {
    /// The quirks of all code that the kernel with this descriptor can execute.
    pub fn quirks_of(&self, descriptor: u64) -> Quirks {
        let mut quirks = Quirks::default();
        quirks.omits_alu_waits = match self.containing(descriptor).map(|module| module.code.object()) {
            // This is one of the copy kernels of AMD's runtime. They lack the waits, and no user can change that.
            None => true,
            Some(object) => omits_alu_waits(object) || self.providers_of(object).any(omits_alu_waits),
        };
        quirks
    }

    /// The objects that define a symbol which `object` imports. Its kernels can call into those, as they do for an
    /// external probe.
    fn providers_of(&self, object: &CodeObject) -> impl Iterator<Item = &CodeObject<'_>> {
        let symbols = object.dynamic_symbols().unwrap_or_default().into_iter();
        let imports: HashSet<String> =
            symbols.filter(|it| !it.is_defined() && !it.name.is_empty()).map(|it| it.name.into_owned()).collect();
        // Most objects import nothing, and then no other module has to be read.
        let others = (!imports.is_empty()).then(|| self.iter()).into_iter().flatten();
        others.map(|module| module.code.object()).filter(move |other| {
            other.symbols().unwrap_or_default().iter().any(|it| it.is_defined() && imports.contains(&*it.name))
        })
    }
}

fn omits_alu_waits(object: &CodeObject) -> bool {
    Quirks::of(object).omits_alu_waits
}
