//! A short list that only grows, so that launches read it with no lock.

use std::sync::OnceLock;

pub(crate) struct AppendOnly<T>(OnceLock<Box<(T, Self)>>);

impl<T> Default for AppendOnly<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> AppendOnly<T> {
    /// The items, oldest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.0.get(), |link| link.1.0.get()).map(|link| &link.0)
    }

    /// Appends an item, unless the list has one that is the same. Gives the one in the list.
    pub fn insert(&self, mut item: T, is_same: impl Fn(&T) -> bool) -> &T {
        let mut rest = self;
        loop {
            let taken = rest.0.set(Box::new((item, Self::default()))).err();
            let (here, next) = &**rest.0.wait();
            match taken {
                Some(refused) if !is_same(here) => (item, rest) = (refused.0, next),
                _ => return here,
            }
        }
    }
}
