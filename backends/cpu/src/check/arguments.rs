//! The arrays that a launch is given, and which of them can have a race at all.

use std::ops::Range;

use treadle_runtime::{Launch, LaunchPlan, Scalar};

use super::arrays::Array;
use crate::abi::Quiet;
use crate::image::{AccessSite, Root, Rows};

pub struct Argument {
    pub array: Array,
    /// It is false if nothing writes the array, or if each thread keeps to its own element.
    pub can_race: bool,
    /// Whether the kernel may both read and write it.
    is_updated: bool,
    /// The positions along a row at which a thread's own element is no other thread's.
    lone_columns: Range<u64>,
}

/// Threads past the end of a row reach into the start of later ones.
fn lone_columns(Rows { along, length }: Rows, launch: &Launch<'_>) -> Range<u64> {
    let (shape, length) = (launch.shape, launch.arguments.words[length]);
    let threads = u64::from(shape.grid[along]) * u64::from(shape.block[along]);
    let is_plane = (shape.grid[2], shape.block[2]) == (1, 1);
    if is_plane && length <= i32::MAX as u64 {
        threads.saturating_sub(length)..length
    } else {
        0..0
    }
}

pub struct Arguments {
    /// One for each launch parameter.
    by_word: Vec<Option<Argument>>,
    /// Whether some parameter is a pointer with no array behind it.
    pub has_bare_address: bool,
}

impl Arguments {
    pub fn new(plan: &LaunchPlan, sites: &[AccessSite], launch: &Launch<'_>) -> Self {
        let buffers = &launch.arguments.buffers;
        let mut spans = vec![None; plan.parameters.len()];
        buffers.iter().for_each(|buffer| spans[buffer.word] = Some(buffer.array.byte_span()));
        let is_linear = launch.shape.grid[1..] == [1, 1] && launch.shape.block[1..] == [1, 1];
        let mut by_word: Vec<_> = spans.iter().map(|_| None).collect();
        for buffer in buffers {
            let array = Array::of_argument(buffer.word, &buffer.array);
            let can_reach = |site: &&AccessSite| match site.root {
                Root::Array(_) => false,
                Root::Parameter(word) if let Some(span) = &spans[word] => array.overlaps(span),
                _ => true,
            };
            let users = || sites.iter().filter(can_reach);
            let element = users().find_map(|site| site.own_element);
            let is_own = |site: &AccessSite| site.root == array.root && site.own_element == element;
            let own = element.filter(|_| users().all(is_own));
            let is_private = is_linear && own.is_some_and(|own| own.rows.is_none());
            let can_race = !is_private && users().any(|site| site.writes);
            let lone_columns = match own.and_then(|own| own.rows) {
                _ if !can_race => 0..u64::MAX,
                Some(rows) => lone_columns(rows, launch),
                None => 0..0,
            };
            let is_updated = buffer.array.writable
                && users().any(|site| site.reads)
                && users().any(|site| site.writes && array.may_be(site.root));
            by_word[buffer.word] = Some(Argument { array, can_race, is_updated, lone_columns });
        }
        let pointers = plan.parameters.iter().filter(|p| p.scalar == Scalar::Pointer);
        Self { by_word, has_bare_address: pointers.count() > buffers.len() }
    }

    /// The one that a site is known to access.
    #[inline]
    pub fn of(&self, site: &AccessSite) -> Option<&Argument> {
        let Root::Parameter(word) = site.root else { return None };
        self.by_word[word].as_ref()
    }

    /// Whether the kernel may both read and write the array of a launch parameter.
    pub fn is_updated(&self, word: usize) -> bool {
        self.by_word[word].as_ref().is_some_and(|argument| argument.is_updated)
    }

    /// Whether a site keeps to known arrays, and is not one by which blocks could signal each other.
    pub fn is_plain(&self, site: &AccessSite) -> bool {
        match site.root {
            Root::Array(_) => true,
            Root::Parameter(_) => !site.is_atomic && self.of(site).is_some(),
            Root::Several => !site.is_atomic && !self.has_bare_address,
            Root::Unknown => !site.is_atomic && !site.writes,
        }
    }

    pub fn arrays(&self) -> impl Iterator<Item = &Array> {
        self.by_word.iter().flatten().map(|argument| &argument.array)
    }

    pub fn quiet(&self, site: &AccessSite) -> Quiet {
        let safe = self.of(site).filter(|argument| !argument.lone_columns.is_empty());
        safe.map_or_else(
            Quiet::default,
            |Argument { array: Array { span, .. }, lone_columns, .. }| Quiet {
                first: span.start,
                count: (span.end - span.start + 1).saturating_sub(site.bytes),
                first_column: lone_columns.start,
                columns: lone_columns.end - lone_columns.start,
            },
        )
    }
}
