//! The spanning tree. Brokers that hold the same records compute the same one.

use bfsiena_wire::{BrokerId, LinkRecord, Record, TreeId};
use xxhash_rust::xxh3::xxh3_64;

/// The minimum spanning tree of the brokers within reach, seen from one of them.
#[derive(Default)]
pub struct Tree {
    id: TreeId,
    /// Every other broker within reach, sorted by id.
    routes: Vec<(BrokerId, Route)>,
    root: Option<BrokerId>,
    neighbours: Vec<BrokerId>,
    highest_cost: u32,
}

/// The way to one broker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route {
    /// The first hop, as an index into [`Tree::neighbours`].
    pub neighbour: usize,
    /// The last broker before it.
    pub parent: BrokerId,
    /// A digest of the links on the way. It changes when one is replaced, even by a redial.
    pub path: u64,
}

impl Tree {
    /// Kruskal's algorithm over the links that both ends list. `records` is sorted by id.
    pub fn span(root: BrokerId, records: &[&Record]) -> Self {
        let links = cheapest_forest(records);
        let mut adjacent = vec![Vec::new(); records.len()];
        for link in &links {
            adjacent[link.ends.0].push((link.ends.1, link));
            adjacent[link.ends.1].push((link.ends.0, link));
        }

        let mut tree = Self { root: Some(root), ..Self::default() };
        let Ok(start) = records.binary_search_by_key(&root, |record| record.id) else {
            return tree;
        };
        let mut stack: Vec<(usize, Option<Route>)> = vec![(start, None)];
        while let Some((at, way)) = stack.pop() {
            for &(next, link) in &adjacent[at] {
                let id = records[next].id;
                if way.is_some_and(|way| way.parent == id) {
                    continue;
                }
                let neighbour = way.map_or(tree.neighbours.len(), |way| way.neighbour);
                if way.is_none() {
                    tree.neighbours.push(id);
                }
                // Sums do not depend on the end from which the tree is walked.
                let path = way.map_or(0, |way| way.path).wrapping_add(link.digest);
                tree.id.0 = tree.id.0.wrapping_add(link.digest);
                tree.highest_cost = tree.highest_cost.max(link.cost);
                let route = Route { neighbour, parent: records[at].id, path };
                tree.routes.push((id, route));
                stack.push((next, Some(route)));
            }
        }
        tree.routes.sort_unstable_by_key(|&(id, _)| id);
        tree
    }

    /// The digest of the whole tree.
    pub fn id(&self) -> TreeId {
        self.id
    }

    /// Whether a broker is within reach. The root is.
    pub fn contains(&self, broker: BrokerId) -> bool {
        self.root == Some(broker) || self.route(broker).is_some()
    }

    /// The way to another broker.
    pub fn route(&self, broker: BrokerId) -> Option<Route> {
        let index = self.routes.binary_search_by_key(&broker, |&(id, _)| id).ok()?;
        Some(self.routes[index].1)
    }

    /// The neighbour behind which another broker lies.
    pub fn next_hop(&self, broker: BrokerId) -> Option<BrokerId> {
        Some(self.neighbours[self.route(broker)?.neighbour])
    }

    /// Every other broker within reach.
    pub fn routes(&self) -> &[(BrokerId, Route)] {
        &self.routes
    }

    /// The root's peers on links of the tree.
    pub fn neighbours(&self) -> &[BrokerId] {
        &self.neighbours
    }

    /// The cost of the dearest link in the tree.
    pub fn highest_cost(&self) -> u32 {
        self.highest_cost
    }
}

struct Link {
    /// Indexes into the records.
    ends: (usize, usize),
    on_probation: bool,
    cost: u32,
    born: u64,
    digest: u64,
}

fn cheapest_forest(records: &[&Record]) -> Vec<Link> {
    let mut links: Vec<Link> = (records.iter().enumerate())
        .flat_map(|(at, record)| record.links.iter().filter_map(move |l| mutual(records, at, l)))
        .collect();
    links.sort_unstable_by_key(|link| {
        let (a, b) = (&records[link.ends.0].name, &records[link.ends.1].name);
        (link.on_probation, link.cost, link.born, a.min(b), a.max(b), link.ends)
    });

    let mut leaders: Vec<usize> = (0..records.len()).collect();
    links.retain(|link| {
        let [a, b] = [link.ends.0, link.ends.1].map(|mut at| {
            while leaders[at] != at {
                leaders[at] = leaders[leaders[at]];
                at = leaders[at];
            }
            at
        });
        leaders[a] = b;
        a != b
    });
    links
}

/// The link, if the other end lists it too. Only the end with the lower id yields it.
fn mutual(records: &[&Record], at: usize, near: &LinkRecord) -> Option<Link> {
    let id = Some(records[at].id).filter(|&id| id < near.peer)?;
    let other = records.binary_search_by_key(&near.peer, |record| record.id).ok()?;
    let far = records[other].links.iter().find(|far| far.peer == id && far.born == near.born)?;
    Some(Link {
        ends: (at, other),
        on_probation: near.on_probation || far.on_probation,
        cost: near.cost.max(far.cost),
        born: near.born,
        digest: xxh3_64([id.0, near.peer.0, near.born].map(u64::to_le_bytes).as_flattened()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Links are (a, b, cost, born, on probation).
    fn mesh(brokers: u64, links: &[(u64, u64, u32, u64, bool)]) -> Vec<Record> {
        let record = |id| {
            let own = links.iter().filter(|link| link.0 == id || link.1 == id);
            let links = own.map(|&(a, b, cost, born, on_probation)| LinkRecord {
                peer: BrokerId(a + b - id),
                cost,
                born,
                on_probation,
            });
            let name = format!("b{id}").into();
            Record { id: BrokerId(id), name, revision: 1, links: links.collect(), journal: None }
        };
        (0..brokers).map(record).collect()
    }

    fn span(root: u64, records: &[Record]) -> Tree {
        Tree::span(BrokerId(root), &records.iter().collect::<Vec<_>>())
    }

    #[test]
    fn prefers_settled_then_cheap_then_old_links() {
        for (cost, born, on_probation, direct) in
            [(2, 9, false, false), (2, 1, false, true), (1, 9, false, true), (1, 9, true, false)]
        {
            let links =
                [(0, 1, 2, 5, false), (1, 2, 2, 6, false), (0, 2, cost, born, on_probation)];
            let hop = span(0, &mesh(3, &links)).next_hop(BrokerId(2));
            assert_eq!(hop, Some(BrokerId(if direct { 2 } else { 1 })), "{:?}", links[2]);
        }
    }

    #[test]
    fn a_link_that_one_end_has_dropped_does_not_count() {
        let mut records = mesh(2, &[(0, 1, 1, 1, false)]);
        assert!(span(0, &records).contains(BrokerId(1)));
        records[1].links.clear();
        assert!(!span(0, &records).contains(BrokerId(1)));
    }

    #[test]
    fn every_broker_of_a_random_mesh_finds_the_same_paths() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let n = rng.u64(2..20);
            let pairs = (1..n).flat_map(|a| (0..a).map(move |b| (a, b)));
            let links: Vec<_> = pairs
                .filter_map(|(a, b)| {
                    let link = (a, b, rng.u32(1..3), rng.u64(0..3), rng.bool());
                    (b == a / 2 || rng.u8(0..5) == 0).then_some(link)
                })
                .collect();
            let records = mesh(n, &links);
            let trees: Vec<_> = (0..n).map(|root| span(root, &records)).collect();
            let ends: usize = trees.iter().map(|tree| tree.neighbours().len()).sum();
            assert_eq!(ends as u64, 2 * (n - 1), "seed {seed}");
            for (root, tree) in (0..).zip(&trees) {
                assert_eq!((tree.id(), tree.routes().len() as u64), (trees[0].id(), n - 1));
                for (other, route) in tree.routes() {
                    let back = trees[other.0 as usize].route(BrokerId(root)).unwrap();
                    assert_eq!(back.path, route.path, "seed {seed}");
                }
            }
        }
    }
}
