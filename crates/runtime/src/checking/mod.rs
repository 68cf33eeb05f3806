//! Applies `wavetap check` and `--strict` to the dispatches of one process, with the user's filters and suppressions.

mod host;
mod variables;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use wavetap_check::{Allocation, Allocations, Caller, Contents, KernelFacts, Quarantine, guard_size};
use wavetap_check::{DefectKey, DispatchChecker};
use wavetap_emu::{Checks, Device, Dispatch};
use wavetap_findings::{BufferMap, Finding, INDEX_REACH, Kind, Kinds, Selection, Summary};

use crate::explain::Explainer;
use crate::modules::Modules;
use crate::{Options, lock};

/// The start of the names of the kernels with which HIP copies and fills memory.
const HIP_KERNEL_PREFIX: &str = "__amd_rocclr_";

/// The checks of one process, or of one launch.
pub struct Checking {
    kinds: Kinds,
    strict: bool,
    selection: Selection,
    allocations: Arc<Allocations>,
    has_runtime: bool,
    has_rocr: AtomicBool,
    code: Mutex<KnownCode>,
    /// What has been said of each call of the host. `None` if that is suppressed.
    host_findings: Mutex<HashMap<(Kind, Caller), Option<Finding>>>,
}

/// What has been worked out from the loaded code. Reading it again for each dispatch would be slow.
#[derive(Default)]
struct KnownCode {
    /// By the address of the kernel's descriptor.
    plans: HashMap<u64, KernelPlan>,
    /// For each kernel, the finding for each of its defects. `None` if that is suppressed.
    findings: HashMap<(u64, DefectKey), Option<Finding>>,
    /// The bases of the modules whose variables are among the allocations, and the addresses of those.
    modules: HashSet<u64>,
    variables: HashSet<u64>,
}

/// How a kernel is checked.
#[derive(Clone)]
struct KernelPlan {
    kinds: Kinds,
    strict: bool,
    facts: Arc<KernelFacts>,
    /// What one dispatch adds to the summary.
    summary: Summary,
}

/// A dispatch that is being checked.
pub struct CheckedDispatch {
    /// What to start it with.
    pub checks: Checks,
    kernel: u64,
    checker: Option<Arc<DispatchChecker>>,
    summary: Summary,
}

/// What a dispatch or a call of the host adds to the results.
#[derive(Default)]
pub struct Checked {
    /// What is to be reported.
    pub findings: Vec<Finding>,
    /// What was covered.
    pub summary: Summary,
}

impl Checked {
    fn add(&mut self, finding: &Option<Finding>, count: u64) {
        match finding.clone() {
            Some(mut finding) => {
                finding.count = count;
                self.findings.push(finding);
            }
            None => self.summary.suppressed += count,
        }
    }
}

impl Checking {
    /// For the launches of one kernel with no runtime. Each starts with [`Self::begin_launch`].
    pub fn for_launch(options: Options, selection: Selection) -> Self {
        Self::new(options, selection, Allocations::default(), false)
    }

    /// Forgets the buffers and the findings of any earlier launch, and takes these `buffers`. `of_runtime` is the
    /// memory through which the kernel calls the host.
    pub fn begin_launch(&self, buffers: &BufferMap, of_runtime: Option<Range<u64>>) {
        if !self.is_on() {
            return;
        }
        let code = &mut *lock(&self.code);
        code.findings.clear();
        self.allocations.retain(|it| code.variables.contains(&it.addresses.start));
        let allocation = |addresses, name: &str| Allocation::new(addresses, 64, name.to_owned(), Contents::Initialized);
        buffers.iter().for_each(|(addresses, name)| self.allocations.insert(allocation(addresses.clone(), name)));
        if let Some(addresses) = of_runtime {
            self.allocations.insert(allocation(addresses, "the buffer for hostcalls").of_runtime());
        }
    }

    /// For a program under AMD's runtime, whose owner keeps the [allocations](Self::allocations) up to date.
    pub fn for_program(options: Options, selection: Selection, allocations: Allocations) -> Self {
        Self::new(options, selection, allocations, true)
    }

    fn new(options: Options, selection: Selection, allocations: Allocations, has_runtime: bool) -> Self {
        let (code, host_findings) = Default::default();
        let (kinds, strict, allocations) = (options.checks, options.strict, Arc::new(allocations));
        Self {
            kinds,
            strict,
            selection,
            allocations,
            has_runtime,
            has_rocr: AtomicBool::new(false),
            code,
            host_findings,
        }
    }

    /// Notes that the program runs on ROCr. Otherwise it drives the GPU itself, and nothing tells of its kernels or
    /// buffers.
    pub fn note_rocr(&self) {
        self.has_rocr.store(true, Ordering::Relaxed);
    }

    /// Whether this is `wavetap check`. Otherwise there is only `--strict`, or nothing.
    pub fn is_on(&self) -> bool {
        self.kinds != Kinds::NONE
    }

    /// Whether it looks for findings of this kind.
    pub fn looks_for(&self, kind: Kind) -> bool {
        self.kinds.contains(kind)
    }

    /// The program's buffers.
    pub fn allocations(&self) -> &Allocations {
        &self.allocations
    }

    /// Forgets all that it knows of the loaded code, because some has been unloaded.
    pub fn forget_code(&self) {
        let variables = std::mem::take(&mut *lock(&self.code)).variables;
        self.allocations.retain(|it| it.allocated_by.is_some() || !variables.contains(&it.addresses.start));
    }

    /// Chooses the checks for a dispatch. `modules` is only called if the kernel is new.
    pub fn begin<M: Deref<Target = Modules>>(
        &self,
        device: &Device,
        dispatch: &Dispatch,
        modules: impl FnOnce() -> M,
    ) -> CheckedDispatch {
        let (kernel, mut checks) = (dispatch.kernel_object, Checks::default());
        if !self.is_on() && !self.strict {
            return CheckedDispatch { checks, kernel, checker: None, summary: Summary::default() };
        }
        let code = &mut *lock(&self.code);
        let KernelPlan { kinds, strict, facts, summary } = code.plans.get(&kernel).cloned().unwrap_or_else(|| {
            let plan = self.plan(kernel, &modules(), code);
            code.plans.entry(kernel).or_insert(plan).clone()
        });
        // Under a launch the buffers lie far apart, so even a wild index tells which one was meant.
        let reach = if self.has_runtime { guard_size(0) } else { INDEX_REACH };
        let new =
            || DispatchChecker::new(device, dispatch, facts, self.allocations.clone(), [kinds, self.kinds], reach);
        let checker = self.is_on().then(|| Arc::new(new()));
        (checks.strict, checks.monitor) = (strict, checker.clone().map(|checker| checker as _));
        CheckedDispatch { checks, kernel, checker, summary }
    }

    fn plan(&self, descriptor: u64, modules: &Modules, code: &mut KnownCode) -> KernelPlan {
        let (module, kernel) = (modules.containing(descriptor), modules.kernel_at(descriptor));
        // ROCr's own kernels are in no module. They also copy and fill.
        let has_rocr = self.has_rocr.load(Ordering::Relaxed);
        let name = kernel.as_ref().map_or(if has_rocr { HIP_KERNEL_PREFIX } else { "" }, |kernel| &kernel.name);
        let kinds = self.selection.kinds_for(name, self.kinds);
        // `--strict` ends a kernel at its first finding, so it cannot leave out only some of its rules.
        let strict = match self.is_on() {
            true => Kinds::STRICT.without(kinds) != Kinds::STRICT,
            false => self.selection.kinds_for(name, Kinds::STRICT) == Kinds::STRICT,
        };
        let mut plan = KernelPlan { kinds, strict, facts: Arc::default(), summary: Summary::default() };
        if let Some((module, kernel)) = module.zip(kernel.as_ref()).filter(|_| self.is_on()) {
            plan.facts = Arc::new(KernelFacts::of(module.code.object(), kernel, module.base));
            for variable in code.modules.insert(module.base).then(|| variables::of(module)).into_iter().flatten() {
                code.variables.insert(variable.addresses.start);
                self.allocations.insert(variable);
            }
        }
        if !name.starts_with(HIP_KERNEL_PREFIX) {
            let (summary, is_chosen) = (&mut plan.summary, self.selection.chooses(name));
            (summary.checked, summary.left_out) = (is_chosen.into(), (!is_chosen).into());
            summary.gaps.extend(name.is_empty().then(|| {
                "the bounds, lifetimes and contents of buffers, since the program drives the GPU without ROCr".into()
            }));
            let skipped = self.kinds.without(kinds).iter().filter(|_| is_chosen);
            summary.gaps.extend(skipped.map(|kind| format!("`{kind}` in the kernels for which it is suppressed")));
        }
        plan
    }

    /// What a dispatch has found, once it has ended or stopped. `modules` is only called if any of that is new.
    pub fn finish<M: Deref<Target = Modules>>(
        &self,
        dispatch: CheckedDispatch,
        modules: impl FnOnce() -> M,
    ) -> Checked {
        let CheckedDispatch { kernel, checker, summary, .. } = dispatch;
        let Some(result) = checker.map(|checker| checker.finish()) else { return Checked::default() };
        let (mut checked, modules) = (Checked { findings: Vec::new(), summary }, LazyCell::new(modules));
        checked.summary.gaps.extend(result.gaps.into_iter().map(Into::into));

        let known = &mut lock(&self.code).findings;
        let new: Vec<_> = result.defects.iter().filter(|defect| !known.contains_key(&(kernel, defect.key))).collect();
        if !new.is_empty() {
            let explainer =
                Explainer { modules: &modules, buffers: &BufferMap::default(), has_runtime: self.has_runtime, kernel };
            for (defect, finding) in new.iter().zip(explainer.defects(&new)) {
                known.insert((kernel, defect.key), Some(finding).filter(|finding| self.selection.reports(finding)));
            }
        }
        result.defects.iter().for_each(|defect| checked.add(&known[&(kernel, defect.key)], defect.count));
        checked
    }
}
