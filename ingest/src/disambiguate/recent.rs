//! A map of bounded size, from row hashes to what is known of those rows.

use hashbrown::HashMap;

/// The map keeps at least this many of its latest entries.
const GENERATION_SIZE: usize = 200_000;

#[derive(Debug)]
pub(crate) struct RecentRows<T> {
    current: HashMap<u64, T>,
    previous: HashMap<u64, T>,
}

impl<T> Default for RecentRows<T> {
    fn default() -> Self {
        Self { current: HashMap::new(), previous: HashMap::new() }
    }
}

impl<T: Copy> RecentRows<T> {
    pub(super) fn get(&self, hash: u64) -> Option<T> {
        self.current.get(&hash).or_else(|| self.previous.get(&hash)).copied()
    }

    pub(super) fn insert(&mut self, hash: u64, value: T) {
        if self.current.len() == GENERATION_SIZE {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.current.clear();
        }
        self.current.insert(hash, value);
    }
}
