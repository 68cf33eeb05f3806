//! `info agents`, `info queues`, `info dispatches` and `info sharedlibrary`.

use std::fmt::Display;

use wavetap_object::text::escape;

use super::arguments::{NumberList, first_word};
use super::table::marked;
use super::{Interpreter, outln};
use crate::Result;
use crate::target::{Target, Wave};

fn or_blank(value: Option<impl Display>) -> String {
    value.map_or(String::new(), |value| value.to_string())
}

impl Interpreter<'_> {
    pub(super) fn info_agents(&mut self, text: &str) -> Result<()> {
        let agents = self.query_target(|target| target.agents())?.into_iter().map(|agent| {
            let (simds, waves) = agent.capacity.unzip();
            let state = if agent.chip.is_some() { "A" } else { "U" };
            let names = [state.into(), format!("AMDGPU Agent {}", agent.id), or_blank(agent.chip), agent.name];
            (agent.id, names.into_iter().chain([or_blank(simds), or_blank(waves), or_blank(agent.location)]).collect())
        });
        let header = ["  Id", "State", "Target Id", "Architecture", "Device Name", "Cores", "Threads", "Location"];
        self.info_table("agents", text, &header, agents, |wave| Some(wave.agent))
    }

    pub(super) fn info_queues(&mut self, text: &str) -> Result<()> {
        let queues = self.query_target(|target| target.queues())?.into_iter().map(|queue| {
            let (read, write) = queue.packets.map(|packets| (packets.start, packets.end)).unzip();
            let (size, address) = queue.ring.map(|it| (it.end - it.start, format!("{:#018x}", it.start))).unzip();
            let names = [format!("AMDGPU Queue {}:{}", queue.agent, queue.id), queue.kind.into()];
            (queue.id, names.into_iter().chain([read, write, size].map(or_blank)).chain([or_blank(address)]).collect())
        });
        let header = ["  Id", "Target Id", "Type", "Read", "Write", "Size", "Address"];
        self.info_table("queues", text, &header, queues, |wave| Some(wave.queue))
    }

    pub(super) fn info_dispatches(&mut self, text: &str) -> Result<()> {
        let (is_full, text) = if let ("-full", rest) = first_word(text) { (true, rest) } else { (false, text) };
        let dispatches = self.query_target(|target| target.dispatches())?.into_iter().map(|it| {
            let mut row = vec![format!("AMDGPU Dispatch {}:{}:{} (PKID {})", it.agent, it.queue, it.id, it.packet)];
            row.extend([it.grid, it.block].map(|[x, y, z]| format!("[{x},{y},{z}]")));
            if is_full {
                row.extend([it.lds_size.to_string(), it.scratch_size.to_string(), format!("{:#018x}", it.kernarg)]);
            }
            let kernel = self.session.program().symbol_at(it.entry).map(|symbol| symbol.name);
            row.push(kernel.unwrap_or_else(|| format!("{:#x}", it.entry)));
            (it.id, row)
        });
        let dispatches: Vec<_> = dispatches.collect();
        let more = if is_full { &["LDS", "Private", "Kernel Args"][..] } else { &[] };
        let header = [&["  Id", "Target Id", "Grid", "Workgroup"], more, &["Kernel Function"]].concat();
        self.info_table("dispatches", text, &header, dispatches, |wave| wave.dispatch)
    }

    pub(super) fn info_libraries(&mut self, text: &str) -> Result<()> {
        let host = self.query_target(|target| target.host_libraries())?.into_iter();
        let host = host.map(|library| (library.code, "No", escape(&library.path.to_string_lossy()).into_owned()));
        let gpu = self.session.program().images().map(|image| {
            (image.code(), if image.has_debug_info() { "Yes" } else { "Yes (*)" }, image.uri().to_owned())
        });
        let rows = host.chain(gpu).filter(|(_, _, name)| name.contains(text));
        let row = |(code, read, name): (std::ops::Range<u64>, &str, _)| {
            vec![format!("{:#018x}", code.start), format!("{:#018x}", code.end), read.into(), name]
        };
        let rows: Vec<_> = rows.map(row).collect();
        if rows.is_empty() {
            outln!(self, "No shared libraries {}.", if text.is_empty() { "loaded at this time" } else { "matched" });
            return Ok(());
        }
        self.table(&["From", "To", "Syms Read", "Shared Object Library"], &rows)?;
        if rows.iter().any(|row| row[2].ends_with("(*)")) {
            outln!(self, "(*): Shared library is missing debugging information.");
        }
        Ok(())
    }

    /// Gets a list from the target. It is empty if the inferior is not running.
    fn query_target<T>(&mut self, list: impl FnOnce(&mut dyn Target) -> Result<Vec<T>>) -> Result<Vec<T>> {
        self.session.target().map_or(Ok(Vec::new()), list)
    }

    /// Prints the rows whose IDs `text` lists, or all if it is empty, and marks the one that the selected wave belongs
    /// to.
    fn info_table(
        &mut self,
        what: &str,
        text: &str,
        header: &[&str],
        rows: impl IntoIterator<Item = (u64, Vec<String>)>,
        owner: fn(&Wave) -> Option<u64>,
    ) -> Result<()> {
        let (wanted, current) = (NumberList::parse(text)?, self.session.focused_wave().ok().and_then(|it| owner(it.1)));
        let rows = rows.into_iter().filter(|&(id, _)| wanted.includes(id.try_into().unwrap_or(u32::MAX)));
        let rows: Vec<_> = rows.map(|(id, row)| [vec![marked(current == Some(id), id)], row].concat()).collect();
        match (rows.is_empty(), text) {
            (false, _) => self.table(header, &rows)?,
            (true, "") => outln!(self, "No {what} are currently active."),
            (true, _) => outln!(self, "No active {what} match '{text}'."),
        }
        Ok(())
    }
}
