//! Checks one access.

use std::ops::Range;

use super::arrays::Array;
use super::shadow::Stamp;
use super::{Checker, Verdict};
use crate::image::{AccessSite, Root};

/// No memory lies below this address.
const NULL_PAGE_BYTES: u64 = 4096;

/// An access that is about to happen.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub site: &'a AccessSite,
    pub address: u64,
    pub stamp: Stamp,
}

impl Access<'_> {
    #[inline]
    fn bytes(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.site.bytes)
    }
}

/// Who else can reach the memory of an access.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Nobody,
    Block,
    Grid,
}

impl<'a> Checker<'a> {
    /// A thread is about to access memory. For a store, `is_there` says whether this many bytes
    /// already hold the value.
    #[inline]
    pub fn access(
        &mut self,
        thread: u32,
        site: u32,
        address: u64,
        is_there: impl Fn(u64) -> bool,
    ) -> Verdict {
        let now = self.order.moment(&self.block.order, thread);
        let (stamp, site) = (Stamp::new(now, site), &self.sites.accesses[site as usize]);
        let access = Access { site, address, stamp };
        let reach = match self.arguments.of(site) {
            Some(argument) if !argument.array.holds(&access.bytes()) => {
                return Err(self.out_of_bounds(access));
            }
            Some(argument) if argument.can_race => Reach::Grid,
            Some(_) => Reach::Nobody,
            None => self.locate(access)?,
        };
        if reach == Reach::Nobody {
            return Ok(());
        }
        let (order, block) = (&mut self.order, &mut self.block);
        if site.is_atomic {
            order.atomic(&block.order, now, address, site.acquires, site.writes);
        }
        self.has_stored |= site.writes && !site.is_atomic;
        let shadow = if reach == Reach::Block { &mut block.shared } else { &mut self.global };
        let is_plainly_before =
            |old: Stamp| order.is_plainly_before(old.moment(), &block.order, now);
        let was_written = shadow.record(access, is_plainly_before, &mut self.conflicts);
        if !self.conflicts.is_empty() {
            self.report_first_race(access, &is_there)?;
        }
        let block = &self.block;
        if reach == Reach::Block
            && site.reads
            && !was_written
            && !block.has_escaped
            && block.suspicion.is_none()
        {
            self.block.suspicion = Some(self.unwritten(access));
        }
        Ok(())
    }

    /// Checks the bounds of an access that is not known to be to an argument, and all there is to
    /// check of one to a local array.
    fn locate(&mut self, access: Access<'a>) -> Verdict<Reach> {
        let (root, bytes, block) = (access.site.root, access.bytes(), &mut self.block);
        let fits = |array: &Array| array.may_be(root) && array.holds(&bytes);
        let is_traced = matches!(root, Root::Array(_) | Root::Several);
        let thread = access.stamp.moment().thread;
        let has_spilled = || {
            let mut locals = block.local_arrays.get(&thread).into_iter().flatten();
            locals.any(|local| local.array.overlaps(&bytes))
        };
        let (reach, is_inside) = if block.memory.shared.contains(&bytes.start) {
            let is_in_array = !is_traced || block.shared_arrays.iter().any(fits);
            (Reach::Block, is_in_array && bytes.end <= block.memory.shared.end)
        } else if block.memory.private.contains(&bytes.start) || has_spilled() {
            let locals = block.local_arrays.get_mut(&thread);
            match locals.into_iter().flatten().find(|local| fits(&local.array)) {
                Some(local) if access.site.reads && !local.is_written(&bytes) => {
                    return Err(self.unwritten(access));
                }
                Some(local) => {
                    local.write(&bytes);
                    (Reach::Nobody, true)
                }
                None => (Reach::Nobody, !is_traced),
            }
        } else {
            let is_inside = match root {
                Root::Array(_) => false,
                Root::Several if !self.arguments.has_bare_address => {
                    self.arguments.arrays().any(fits)
                }
                _ => bytes.start >= NULL_PAGE_BYTES,
            };
            (Reach::Grid, is_inside)
        };
        if is_inside { Ok(reach) } else { Err(self.out_of_bounds(access)) }
    }

    /// Reports the first of the conflicting accesses that races with an access.
    #[cold]
    fn report_first_race(&mut self, access: Access<'a>, is_there: &dyn Fn(u64) -> bool) -> Verdict {
        let is_store = |site: &AccessSite| site.writes && !site.is_atomic;
        let (site, now) = (access.site, access.stamp.moment());
        let is_harmless = |old: Stamp| {
            let other = &self.sites.accesses[old.site()];
            let atomic_at = other.is_atomic.then_some(access.address);
            site.is_atomic && other.is_atomic
                // Whichever of two equal stores comes last, the result is the same.
                || is_store(site) && is_store(other) && site.knows_value && is_there(site.bytes)
                || self.order.is_handed_over(old.moment(), atomic_at, &self.block.order, now)
        };
        let race = self.conflicts.drain(..).find(|&old| !is_harmless(old));
        race.map_or(Ok(()), |earlier| Err(self.race(earlier, access)))
    }
}
