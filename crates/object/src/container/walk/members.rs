//! Goes through the members of a package, and through the layers of an image.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Batch, Examined, Nesting, Share, Walk, examine, subdivide};
use crate::Uri;
use crate::container::finder::too_deep;
use crate::container::format::PackageFormat;
use crate::container::package::image::{self, Overlay};
use crate::container::package::{self, Allowance, Member, MemberKind};
use crate::container::{Input, Region};
use crate::limits::MAX_CONTAINER_DEPTH;

/// The hard links of a package, by the path of the member that has their bytes.
type HardLinks = HashMap<PathBuf, Vec<Uri>>;

impl Walk<'_, '_> {
    /// Reads the members of a package. If it is a layer of an image, `overlay` says which of them count.
    pub(super) fn package(
        &mut self,
        format: PackageFormat,
        region: &Region,
        outer: &Nesting,
        mut overlay: Option<&mut Overlay>,
        share: Share,
    ) -> ControlFlow<()> {
        let allowance = outer.allowance.clone().unwrap_or_else(|| Arc::new(Allowance::new(region)));
        let nesting = Nesting { depth: outer.depth + 1, allowance: Some(Arc::clone(&allowance)) };
        if nesting.depth > MAX_CONTAINER_DEPTH {
            return self.fail(region.locate_error(too_deep()), share);
        }
        let can_be_image = matches!(format, PackageFormat::Tar(_)) && overlay.is_none();
        let (mut batch, mut parts, mut links) =
            (Batch::new(nesting.clone()), image::Parts::default(), HardLinks::new());
        let (mut flow, mut done) = (ControlFlow::Continue(()), 0.0);
        let listed = package::for_each_member(format, region, &mut |member| {
            let part = subdivide(&share, std::mem::replace(&mut done, member.progress)..member.progress);
            if allowance.take_member(member.size).is_err() {
                return ControlFlow::Break(());
            }
            let is_shown = overlay.as_mut().is_none_or(|it| it.shows(&member)) && !self.excludes(member.path());
            match &member.kind {
                _ if is_shown && can_be_image && parts.wants(&member) => {
                    flow = parts.add(member).map_or_else(|error| self.fail(error, part), ControlFlow::Continue);
                }
                MemberKind::File if is_shown => flow = self.add_member(&mut batch, member, part),
                MemberKind::HardLink(target) if is_shown => links.entry(target.clone()).or_default().push(member.uri),
                MemberKind::SymbolicLink(target) if is_shown => self.kpacks.add_link(member.uri.clone(), target),
                _ => {}
            }
            flow
        });
        flow?;
        if allowance.check().is_ok() {
            self.flush(&mut batch)?;
            let is_hidden = |path: &PathBuf| overlay.as_ref().is_some_and(|it| it.hides(path)) || self.excludes(path);
            links.retain(|target, _| batch.with_code.contains(target) || is_hidden(target));
            self.hard_links(format, region, links, &mut batch, share.end..share.end)?;
            self.image_parts(region, parts, &nesting, share.clone())?;
        }
        region.release();
        // A limit that is passed ends all packages that share it, and only the outermost reports it.
        let within_limits = if outer.allowance.is_none() { allowance.check() } else { Ok(()) };
        listed
            .and(within_limits)
            .map_or_else(|error| self.fail(region.locate_error(error), share), ControlFlow::Continue)
    }

    fn add_member(&mut self, batch: &mut Batch, member: Member<'_>, share: Share) -> ControlFlow<()> {
        let (path, size, load) = (member.path().to_owned(), member.size, member.detach());
        self.add(batch, path, Box::new(|| load().map(Input::whole)), size, share)
    }

    /// A link comes after its bytes, which are gone by then. So this reads the package a second time.
    fn hard_links(
        &mut self,
        format: PackageFormat,
        package: &Region,
        mut links: HardLinks,
        batch: &mut Batch,
        share: Share,
    ) -> ControlFlow<()> {
        if links.is_empty() {
            return ControlFlow::Continue(());
        }
        let mut flow = ControlFlow::Continue(());
        // The first reading reports any damage.
        _ = package::for_each_member(format, package, &mut |member| {
            if let Some(names) = links.remove(member.path())
                && let Ok(bytes) = member.detach()()
            {
                flow = names.into_iter().try_for_each(|name| {
                    if batch.nesting.allowance.as_ref().is_some_and(|it| it.take_member(bytes.size()).is_err()) {
                        return ControlFlow::Continue(());
                    }
                    let input = Input::whole(bytes.clone().named(name));
                    self.add(batch, PathBuf::new(), Box::new(|| Ok(input)), bytes.size(), share.clone())
                });
            }
            if links.is_empty() { ControlFlow::Break(()) } else { flow }
        });
        flow?;
        self.flush(batch)
    }

    /// Reads the layers of each image from the top down. The parts that turn out to be no layers are ordinary files.
    fn image_parts(
        &mut self,
        archive: &Region,
        parts: image::Parts,
        nesting: &Nesting,
        share: Share,
    ) -> ControlFlow<()> {
        let images = match parts.images() {
            Ok(images) => images,
            Err(error) => {
                self.fail(archive.locate_error(error), share.clone())?;
                Vec::new()
            }
        };
        for file in parts.others(&images) {
            self.hand_on(examine(Ok(Input::whole(file)), nesting), share.clone())?;
        }
        for layers in images {
            let (mut overlay, count) = (Overlay::default(), layers.len() as f64);
            for (layer, index) in layers.into_iter().rev().zip(0..) {
                let part = subdivide(&share, f64::from(index) / count..f64::from(index + 1) / count);
                match examine(Ok(Input::whole(layer)), nesting) {
                    Examined::Package(format, region, nesting) => {
                        self.package(format, &region, &nesting, Some(&mut overlay), part)?
                    }
                    other => self.hand_on(other, part)?,
                }
                overlay.descend();
            }
        }
        ControlFlow::Continue(())
    }
}
