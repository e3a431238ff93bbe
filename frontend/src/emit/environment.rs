//! Which function each name belongs to, by Python's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_ir::{CapturedVariable, Name};

/// The names that a function, or one inside it, takes from outside.
#[derive(Clone, Default)]
pub(crate) struct FreeNames {
    used: BTreeSet<Name>,
    /// Those of `used` that it assigns.
    assigned: BTreeSet<Name>,
}

impl FreeNames {
    fn merge(&mut self, other: &Self) {
        self.used.extend(other.used.iter().cloned());
        self.assigned.extend(other.assigned.iter().cloned());
    }
}

/// What a function does with names.
#[derive(Clone)]
pub(crate) struct Outline {
    /// Tells its variables from those of the same names in any other function.
    id: u64,
    pub locals: FxHashSet<Name>,
    /// The names that the functions inside it take from outside themselves.
    captured: BTreeSet<Name>,
    globals: FxHashSet<Name>,
    pub free: FreeNames,
    /// The locals that only `def name` or `name = lambda` assign, and what those functions use.
    functions: FxHashMap<Name, FreeNames>,
}

/// Gathers an [`Outline`] from the uses of names in a function, in any order.
#[derive(Default)]
pub(crate) struct OutlineBuilder {
    /// The names declared `global`.
    pub globals: FxHashSet<Name>,
    /// The names declared `nonlocal`.
    pub nonlocals: FxHashSet<Name>,
    /// The names that are read.
    pub read: FxHashSet<Name>,
    /// The parameters, and the names assigned anything but an inner function.
    pub assigned: FxHashSet<Name>,
    functions: BTreeMap<Name, FreeNames>,
    inner: FreeNames,
}

impl OutlineBuilder {
    /// Notes an inner function, and the name that it is assigned to at once.
    pub fn inner_function(&mut self, name: Option<Name>, outline: &Outline) {
        self.inner.merge(&outline.free);
        if let Some(name) = name {
            self.functions.entry(name).or_default().merge(&outline.free);
        }
    }

    pub fn finish(self) -> Outline {
        let Self { globals, nonlocals, read, assigned, functions, inner } = self;
        let bound = || assigned.iter().chain(functions.keys());
        let is_local = |name: &&Name| !globals.contains(*name) && !nonlocals.contains(*name);
        let locals: FxHashSet<_> = bound().filter(is_local).cloned().collect();
        let is_free = |name: &&Name| !globals.contains(*name) && !locals.contains(*name);
        let free = FreeNames {
            used: bound().chain(&read).chain(&inner.used).filter(is_free).cloned().collect(),
            assigned: bound().chain(&inner.assigned).filter(is_free).cloned().collect(),
        };
        let only_functions = |(name, _): &(Name, FreeNames)| {
            locals.contains(name) && !assigned.contains(name) && !inner.assigned.contains(name)
        };
        let functions = functions.into_iter().filter(only_functions).collect();
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Outline { id, locals, captured: inner.used, globals, free, functions }
    }
}

/// A Python variable: a name, and the depth of the function that owns it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot {
    depth: usize,
    pub name: Name,
}

impl Slot {
    /// Whether it belongs to the function that is inside no other.
    pub fn is_outermost(&self) -> bool {
        self.depth == 0
    }
}

/// The variables that an inner function needs, with those of the inner functions it names.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Captures {
    pub used: BTreeSet<Slot>,
    /// Those of `used` that a call may assign.
    pub assigned: BTreeSet<Slot>,
}

/// The function being built and those around it, outermost first.
#[derive(Default)]
pub(crate) struct Environment(Vec<Rc<Outline>>);

impl Environment {
    pub fn enter(&self, outline: Outline) -> Self {
        Self(self.0.iter().cloned().chain([Rc::new(outline)]).collect())
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// The variable that a name means, or `None` if it is for the scope to say.
    pub fn resolve(&self, name: &Name) -> Option<Slot> {
        self.resolve_within(self.depth(), name)
    }

    fn resolve_within(&self, depth: usize, name: &Name) -> Option<Slot> {
        let decides = |o: &Rc<Outline>| o.locals.contains(name) || o.globals.contains(name);
        let depth = self.0[..depth].iter().rposition(decides)?;
        self.0[depth].locals.contains(name).then(|| Slot { depth, name: name.clone() })
    }

    /// How the IR names a variable, if an inner function captures it.
    pub fn captured(&self, slot: &Slot) -> Option<CapturedVariable> {
        let owner = &self.0[slot.depth];
        owner
            .captured
            .contains(&slot.name)
            .then(|| CapturedVariable::new(owner.id, slot.name.clone()))
    }

    /// Whether a variable holds nothing but inner functions.
    pub fn holds_functions(&self, slot: &Slot) -> bool {
        self.0[slot.depth].functions.contains_key(&slot.name)
    }

    /// What the functions in a variable capture, if it [holds functions](Self::holds_functions).
    pub fn captures_of_variable(&self, slot: &Slot) -> Option<Captures> {
        let free = self.0[slot.depth].functions.get(&slot.name)?;
        Some(self.captures_within(slot.depth + 1, free))
    }

    /// What a function defined directly in the current one captures.
    pub fn captures(&self, free: &FreeNames) -> Captures {
        self.captures_within(self.depth(), free)
    }

    fn captures_within(&self, depth: usize, free: &FreeNames) -> Captures {
        let mut captures = Captures::default();
        let mut pending = vec![(depth, free)];
        while let Some((depth, free)) = pending.pop() {
            let resolve = |name| self.resolve_within(depth, name);
            captures.assigned.extend(free.assigned.iter().filter_map(resolve));
            for slot in free.used.iter().filter_map(resolve) {
                let named = self.0[slot.depth].functions.get(&slot.name);
                let named = named.map(|free| (slot.depth + 1, free));
                if captures.used.insert(slot) {
                    pending.extend(named);
                }
            }
        }
        captures
    }
}
