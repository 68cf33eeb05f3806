//! `--set` and `--dump`: device variables that are written before the kernel, or read after it.

use wavetap_object::demangle;
use wavetap_object::text::counted;
use wavetap_runtime::job::{Assignment, Dump};
use wavetap_runtime::modules::{Module, device_variables, find_variable};

use crate::error::Error;
use crate::gpu::Gpu;

/// How many variables the message for an unknown name lists.
const LISTED_VARIABLES: usize = 8;
const POINTER_SIZE: u64 = 8;

impl Gpu {
    pub(crate) fn set(&mut self, assignment: &Assignment) -> Result<(), Error> {
        let (symbol, value) = (assignment.symbol(), assignment.argument()?);
        let (address, size) = self.variable(symbol)?;
        let bytes = match assignment.lone_input().filter(|_| size != POINTER_SIZE) {
            Some(file) => file.with_contents(|contents| contents.data.to_vec())?,
            None => self.buffers.encode(value, format_args!("variable {symbol}"), |_| Ok(()))?,
        };
        if bytes.len() as u64 != size {
            let problem = format!("{symbol} has {}, but {value} has {}", counted(size, "byte"), bytes.len());
            return Err(Error::Variable(problem));
        }
        Ok(self.device.memory().write(address, &bytes)?)
    }

    pub(crate) fn dump(&mut self, dump: &Dump) -> Result<(), Error> {
        let (address, size) = self.variable(dump.symbol())?;
        self.buffers.saved.add(address..address + size, dump.empty_output(size)?);
        Ok(())
    }

    /// The address and the size of a variable. The object that was loaded last is searched first.
    fn variable(&self, name: &str) -> Result<(u64, u64), Error> {
        for Module { base, code } in self.modules.iter().rev() {
            let Some(variable) = find_variable(code.object(), name)? else { continue };
            let (address, size) = (base.wrapping_add(variable.addresses.start), variable.size());
            let segment = self.device.memory().range_at(address);
            if segment.is_none_or(|segment| address.saturating_add(size) > segment.end) {
                return Err(Error::Variable(format!("{name} is not in global memory")));
            }
            return Ok((address, size));
        }

        let mut known = Vec::new();
        for module in self.modules.iter().rev() {
            known.extend(device_variables(module.code.object())?.iter().map(|it| demangle(&it.name).into_owned()));
        }
        let list = match known.len() {
            0 => "none".to_owned(),
            1..=LISTED_VARIABLES => known.join(", "),
            count => format!("{} and {} more", known[..LISTED_VARIABLES].join(", "), count - LISTED_VARIABLES),
        };
        Err(Error::Variable(format!("no device variable is named {name}; the code has {list}")))
    }
}
