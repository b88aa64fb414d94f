//! Named nodes and their neighbours.

mod builder;
mod config;
mod distance;
mod epanet;
mod geoda;
mod places;
mod tables;

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use hashbrown::{DefaultHashBuilder, HashTable};
use serde::{Deserialize, Serialize};
use weir_stats::Weights;

pub use config::{NeighboursConfig, Surroundings};
pub use distance::Sensed;
pub use places::Contiguity;

/// Which other sensors are a sensor's neighbours.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
enum Reach {
    Nearest(usize),
    Within(f64),
}

/// Nodes in ascending order of id, so that no result depends on their order in the file.
#[derive(Debug)]
pub struct Network {
    pub ids: Vec<String>,
    pub weights: Weights,
    /// Of the links, if the file has them. In metres, where it says what it measures in.
    pub lengths: Option<Weights>,
    /// For each node, in whatever system the file uses. Empty if it has none.
    pub coordinates: Vec<Option<(f64, f64)>>,
    /// Whether those are longitude and latitude.
    pub in_degrees: bool,
    /// How many of each kind of part the file lists.
    pub parts: Vec<(&'static str, usize)>,
    /// The column that its ids came from, if the file says.
    pub id_column: Option<String>,
    /// Where a sensor could be, in order: the junctions of a water network, or the nodes of an edge list with lengths.
    pub sites: Vec<u32>,
    /// Whether sensors are linked by distance. `None` leaves that to how many sites have one.
    sparse: Option<bool>,
    reach: Reach,
    last_sensed: Mutex<Option<Arc<Sensed>>>,
    positions: (HashTable<u32>, DefaultHashBuilder),
}

impl Network {
    /// `ids` are in ascending order.
    pub fn new(ids: Vec<String>, weights: Weights) -> Self {
        let (mut positions, hasher) = (HashTable::with_capacity(ids.len()), DefaultHashBuilder::default());
        let hash = |at: &u32| hasher.hash_one(ids[*at as usize].as_str());
        (0..ids.len() as u32).for_each(|at| _ = positions.insert_unique(hash(&at), at, hash));
        Self {
            ids,
            weights,
            lengths: None,
            coordinates: Vec::new(),
            in_degrees: false,
            parts: Vec::new(),
            id_column: None,
            sites: Vec::new(),
            sparse: Some(false),
            reach: Reach::Nearest(4),
            last_sensed: Mutex::default(),
            positions: (positions, hasher),
        }
    }

    /// From each node's list of neighbours.
    pub fn from_lists<'a>(lists: impl Iterator<Item = (&'a str, impl Iterator<Item = &'a str>)>) -> Self {
        let mut builder = builder::Builder::default();
        for (node, neighbours) in lists {
            let from = builder.node(node);
            for neighbour in neighbours {
                let to = builder.node(neighbour);
                builder.links.push((from, to));
            }
        }
        builder.finish()
    }

    #[inline]
    pub fn position(&self, id: &str) -> Option<u32> {
        self.positions.0.find(self.positions.1.hash_one(id), |&at| self.ids[at as usize] == id).copied()
    }
}

/// What another process needs to find the same neighbours.
#[derive(Deserialize, Serialize)]
pub struct Portable {
    ids: Vec<String>,
    /// Each with the bits of its weight, which text might round.
    links: Vec<(u32, u32, u64)>,
    lengths: Option<Vec<(u32, u32, u64)>>,
    sites: Vec<u32>,
    sparse: Option<bool>,
    reach: Reach,
}

impl From<&Network> for Portable {
    fn from(network: &Network) -> Self {
        let list = |weights: &Weights| weights.iter().map(|(from, to, weight)| (from, to, weight.to_bits())).collect();
        let Network { ids, weights, lengths, sites, sparse, reach, .. } = network;
        let lengths = lengths.as_ref().filter(|_| network.depends_on_sensors()).map(list);
        Self { ids: ids.clone(), links: list(weights), lengths, sites: sites.clone(), sparse: *sparse, reach: *reach }
    }
}

impl From<Portable> for Network {
    fn from(Portable { ids, links, lengths, sites, sparse, reach }: Portable) -> Self {
        let nodes = ids.len();
        let weights = |links: Vec<_>| {
            Weights::weighted(
                nodes,
                links.into_iter().map(|(from, to, bits)| (from, to, f64::from_bits(bits))).collect(),
            )
        };
        Self { lengths: lengths.map(weights), sites, sparse, reach, ..Self::new(ids, weights(links)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file;

    #[test]
    fn every_spelling_gives_the_same_network() {
        let spellings = [
            ("w.gal", "3\nc 1\nb\na 1\nb\nb 2\na c\n"),
            ("w.GAL", "0 3 layer id\r\na 1\r\nb\r\nb 2\r\na c\r\nc 1\r\nb"),
            ("e.csv", "a,b\nb,c\n"),
            ("w.gwt", "0 3 layer id\r\na b 1\r\nb  a 1.0\r\nb c 1\r\nc b 1\r\nc a 0\r\n"),
            ("m.csv", "a,b,c\n0,1,0\n1,0,1\n0,1,0\n"),
            ("m.csv", ";a;c;b\na;1;0;1\nc;0;1;1,0\nb;1;1;1\n"),
            ("m.txt", "a 0 1 0\nb 1 0 1\nc 0 1 0\n"),
            (
                "n.inp",
                "[Junctions]\nb 1 ;x\n\"a\" 2\n[TANKS]\nc\n[PIPES]\n1 a b 5\n2 a c 5 1 1 0 Closed\n[PUMPS]\n3 b c HEAD 1\n",
            ),
            ("e.txt", "# pipes\na   b\n c b\n"),
            ("e.csv", "Pipes of the north\n\nFrom;To\n\"a\";b\n;\nb;c\nb;a\n"),
            ("e.csv", "EdgeID\t Node1_ID\t Node2_ID\tLength\n1\t a\t b\t3\n2\t b\t c\t4\n"),
        ];
        for (name, text) in spellings {
            let network = Network::parse(&file(name, text), None, None).unwrap();
            assert_eq!(network.ids, ["a", "b", "c"], "{text}");
            assert_eq!(network.weights, Weights::new(3, vec![(0, 1), (1, 0), (1, 2), (2, 1)]), "{text}");
        }
    }

    #[test]
    fn a_first_line_is_a_header_only_if_it_names_no_node() {
        for text in ["node1,node2\nnode2,node3\n", "upstream,downstream\nnode1,node2\nnode2,node3\n"] {
            let network = Network::parse(&file("e.csv", text), None, None).unwrap();
            assert_eq!((network.ids.len(), network.weights.links()), (3, 4), "{text}");
        }
    }

    #[test]
    fn sparse_sensors_are_linked_by_pipe_distance_and_dense_ones_by_their_pipes() {
        let pipes =
            "1 a b 100\n2 b c 100\n3 c d 100\n4 a d 1000\n5 d e 1 1 1 0 Closed\n6 a e 9000 1 1 0 Closed\n7 e f 1\n";
        let rules =
            "[RULES]\nRULE 1\nIF LINK 5 STATUS IS OPEN\nTHEN PIPE 5 STATUS IS CLOSED\nAND PIPE 6 STATUS IS OPEN\n";
        let text = format!("[JUNCTIONS]\na\nb\nc\nd\ne\nf\n[PIPES]\n{pipes}{rules}");
        let network = Network {
            sparse: None,
            reach: Reach::Nearest(1),
            ..Network::parse(&file("n.inp", &text), None, None).unwrap()
        };
        assert_eq!(network.outward(0).nth(3).map(|(node, metres)| (node, metres.round())), Some((3, 91.0)));
        let sensed = network.among(&[0, 3, 5]);
        assert_eq!(sensed.weights, Some(Weights::new(6, vec![(0, 3), (3, 0), (5, 0)])));
        assert_eq!(network.among(&[0, 1, 2, 3, 4, 5]).weights, None);
    }

    #[test]
    fn weights_go_both_ways_unless_each_way_has_its_own() {
        let network = Network::parse(&file("e.csv", "from,to,weight\na,b,2\nb,c,0.5\nc,b,3\n"), None, None).unwrap();
        assert_eq!(network.weights.iter().collect::<Vec<_>>(), [(0, 1, 2.0), (1, 0, 2.0), (1, 2, 0.5), (2, 1, 3.0)]);
    }

    #[test]
    fn broken_files_name_the_cause() {
        for (name, text, cause) in [
            ("w.gal", "3\na 1\nb\nb 1\na\n", "promises 3 nodes"),
            ("w.gal", "1\na 1\nb\n", "b is named as a neighbour"),
            ("e.csv", "1,x,y\n2,y,z\n", "`from` and `to`"),
            ("e.csv", "from,to\nx,y\nz,\n", "line 3"),
            ("e.csv", "from,to,weight\nx,y,1\ny,z,-1\n", "line 3: \"-1\" is not a number of 0 or more"),
            ("e.csv", "1,2,5\n2,3,5\n3,1,7\n", "`from` and `to`"),
            ("w.gwt", "1 2 1\n2 1 1\n", "number of nodes"),
            ("m.csv", "0,1,0\n1,0\n0,1,0\n", "line 2 has 2 fields"),
            ("n.inp", "[JUNCTIONS]\na\n[PIPES]\n1 a b 5\n", "line 4: link 1 ends at b"),
            ("e.csv", "x,\"y\ny,z\n", "quote"),
        ] {
            let error = Network::parse(&file(name, text), None, None).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
