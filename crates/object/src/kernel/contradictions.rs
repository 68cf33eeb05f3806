//! Finds where a kernel's metadata, which the runtime reads, contradicts its descriptor, which the hardware reads.

use super::{Field, Kernel};

impl Kernel<'_> {
    /// A sentence for each contradiction. `version` is that of the code object.
    pub fn contradictions(&self, version: Option<u32>) -> Vec<String> {
        let (metadata, descriptor) = (&self.metadata, &self.descriptor);
        let mut found = Vec::new();
        let enabled: u32 = descriptor.user_sgprs().map(|(value, _)| value.dwords()).sum();
        let (needed, count) = (enabled + descriptor.get(Field::KernargPreloadLength), descriptor.user_sgpr_count());
        found.extend(
            (count < needed).then(|| format!("the descriptor enables {needed} user SGPRs, but counts {count}")),
        );
        if !metadata.is_recorded() {
            return found;
        }

        // Allocations are rounded up, so a lower count of registers is no contradiction. Older compilers leave the size
        // of the arguments out of the descriptor.
        let above = |count: Option<u32>, allocated: u32| count.filter(|&count| count > allocated);
        let kernarg_size = descriptor.get(Field::KernargSize);
        let amounts = [
            ("VGPRs", above(metadata.vgprs, descriptor.vgprs()), descriptor.vgprs()),
            ("SGPRs", above(metadata.sgprs, descriptor.sgprs()), descriptor.sgprs()),
            ("bytes of LDS", Some(metadata.lds_size), descriptor.lds_size()),
            ("bytes of scratch", Some(metadata.scratch_size), descriptor.scratch_size()),
            ("bytes of arguments", Some(metadata.kernarg_size).filter(|_| kernarg_size != 0), kernarg_size),
            ("lanes in a wave", metadata.wave_size, descriptor.wave_size().lanes()),
        ];
        for (what, stated, in_descriptor) in amounts {
            let stated = stated.filter(|&stated| stated != in_descriptor);
            found.extend(
                stated.map(|it| format!("the metadata says {it} {what}, but the descriptor says {in_descriptor}")),
            );
        }
        if version >= Some(5) && metadata.uses_dynamic_stack != descriptor.is_set(Field::UsesDynamicStack) {
            found.push("only one of the metadata and the descriptor declares a dynamic stack".to_owned());
        }

        let size = u64::from(metadata.kernarg_size);
        let ends = self.arguments().unwrap_or_default().into_iter().map(|it| u64::from(it.offset) + u64::from(it.size));
        let end = ends.max().filter(|&end| end > size);
        found.extend(
            end.map(|end| format!("the metadata says {size} bytes of arguments, but lists some up to byte {end}")),
        );
        let required = metadata.required_workgroup_size.map(|size| size.into_iter().fold(1, u32::saturating_mul));
        if let Some((required, most)) = required.zip(metadata.max_flat_workgroup_size).filter(|(it, most)| it > most) {
            found.push(format!("the metadata requires workgroups of {required} work-items, but allows at most {most}"));
        }
        found
    }
}
