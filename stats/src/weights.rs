//! Who neighbours whom, and how strongly.

/// The neighbours of nodes `0..len`, without self-links or repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    starts: Vec<usize>,
    neighbours: Vec<u32>,
    /// One per link, or none if all are 1.
    strengths: Vec<f64>,
}

impl Weights {
    /// From directed links `(node, neighbour)` of equal weight. Both must be below `nodes`.
    pub fn new(nodes: usize, links: Vec<(u32, u32)>) -> Self {
        let (starts, neighbours) = by_node(nodes, &links, |&(from, to)| (from, to), |&to| u128::from(to));
        Self { starts, neighbours, strengths: Vec::new() }
    }

    /// As [`Self::new`], with positive weights. Of a link that is given twice, the least counts.
    pub fn weighted(nodes: usize, links: Vec<(u32, u32, f64)>) -> Self {
        let order = |&(to, strength): &(u32, f64)| u128::from(strength.to_bits()) << 32 | u128::from(to);
        let (starts, links) = by_node(nodes, &links, |&(from, to, strength)| (from, (to, strength)), order);
        let (neighbours, mut strengths): (_, Vec<f64>) = links.into_iter().unzip();
        if strengths.iter().all(|&strength| strength == 1.0) {
            strengths = Vec::new();
        }
        Self { starts, neighbours, strengths }
    }

    /// The same links, all of weight 1.
    pub fn binary(self) -> Self {
        Self { strengths: Vec::new(), ..self }
    }

    /// In ascending order. A node past the last one has none.
    pub fn neighbours(&self, node: usize) -> &[u32] {
        &self.neighbours[self.span(node)]
    }

    /// Each neighbour with its weight.
    #[inline]
    pub fn row(&self, node: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.span(node).map(|link| (self.neighbours[link] as usize, self.strength(link)))
    }

    /// 0 if there is no such link.
    pub fn weight(&self, node: usize, neighbour: usize) -> f64 {
        self.neighbours(node).binary_search(&(neighbour as u32)).map_or(0.0, |at| self.strength(self.starts[node] + at))
    }

    pub(crate) fn are_equal(&self) -> bool {
        self.strengths.iter().all(|strength| *strength == self.strengths[0])
    }

    /// The number of directed links.
    pub fn links(&self) -> usize {
        self.neighbours.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u32, f64)> {
        (0..self.starts.len() - 1)
            .flat_map(|from| self.row(from).map(move |(to, strength)| (from as u32, to as u32, strength)))
    }

    /// Each two linked nodes once, whichever way they are linked.
    pub fn pairs(&self) -> impl Iterator<Item = (u32, u32)> {
        let links = self.iter().map(|(from, to, _)| (from, to));
        links.filter(|&(from, to)| from < to || self.weight(to as usize, from as usize) == 0.0)
    }

    fn span(&self, node: usize) -> std::ops::Range<usize> {
        self.starts.get(node..node + 2).map_or(0..0, |ends| ends[0]..ends[1])
    }

    fn strength(&self, link: usize) -> f64 {
        self.strengths.get(link).copied().unwrap_or(1.0)
    }
}

/// Where each node's entries start, and the entries. The low 32 bits of `order` are an entry's
/// neighbour, and the rest ranks the entries of one neighbour.
fn by_node<L, T: Copy + Default>(
    nodes: usize,
    links: &[L],
    split: impl Fn(&L) -> (u32, T),
    order: impl Fn(&T) -> u128,
) -> (Vec<usize>, Vec<T>) {
    let mut ends = vec![0; nodes + 1];
    links.iter().for_each(|link| ends[split(link).0 as usize + 1] += 1);
    (0..nodes).for_each(|node| ends[node + 1] += ends[node]);
    let mut placed = vec![T::default(); links.len()];
    for (from, entry) in links.iter().map(split) {
        placed[ends[from as usize]] = entry;
        ends[from as usize] += 1;
    }
    let (mut starts, mut entries, mut start) = (vec![0], Vec::with_capacity(links.len()), 0);
    for (node, &end) in ends[..nodes].iter().enumerate() {
        let row = &mut placed[std::mem::replace(&mut start, end)..end];
        row.sort_unstable_by_key(|entry| order(entry).rotate_right(32));
        let firsts = row.chunk_by(|a, b| order(a) as u32 == order(b) as u32).map(|same| same[0]);
        entries.extend(firsts.filter(|entry| order(entry) as u32 != node as u32));
        starts.push(entries.len());
    }
    (starts, entries)
}
