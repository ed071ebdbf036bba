//! Images that go to one side together: copies, frames of one scene, and those of one group.

use std::collections::BTreeMap;

use rand::RngExt;
use xxhash_rust::xxh3::xxh3_128;

use crate::data::Item;
use crate::data::sets::DisjointSets;
use crate::data::tally::Tally;
use crate::random::{Purpose, generator};

/// Names each item's cluster by the first item in it.
pub fn join(scenes: &[usize], groups: &[Option<String>]) -> Vec<usize> {
    let mut sets = DisjointSets::new(scenes.len());
    sets.join_equal(scenes.iter().map(Some));
    sets.join_equal(groups.iter().map(Option::as_ref));
    sets.firsts()
}

/// Gives each item its cluster's lot, the random number that orders a draw. It follows from the
/// seed and from a group's name or else an image's content, so other images do not affect it.
pub fn lots_by_content(
    firsts: &[usize],
    digests: &[Option<u128>],
    groups: &[Option<String>],
    seed: u64,
) -> Vec<u64> {
    // A cluster uses its least key, and a group's name sorts before any digest.
    let mut keys = vec![(true, u128::MAX); firsts.len()];
    for (item, &first) in firsts.iter().enumerate() {
        let key = match groups.get(item) {
            Some(Some(group)) => (false, xxh3_128(group.as_bytes())),
            _ => (true, digests[item].unwrap_or(u128::MAX)),
        };
        keys[first] = keys[first].min(key);
    }
    let lot =
        |key: u128| generator(seed, Purpose::Split, [(key >> 64) as u64, key as u64]).random();
    firsts.iter().map(|&first| lot(keys[first].1)).collect()
}

/// Draws lots as release 0.1 did, from the order of the items.
pub fn lots_by_position(firsts: &[usize], seed: u64) -> Vec<u64> {
    let mut random = generator(seed, Purpose::Split, [0, 0]);
    let lots: Vec<u64> = firsts.iter().map(|_| random.random()).collect();
    firsts.iter().map(|&first| lots[first]).collect()
}

/// Items that go to one side together.
pub struct Cluster<'a> {
    pub items: Vec<usize>,
    pub lot: u64,
    pub tally: Tally<'a>,
    /// The label whose share it counts towards.
    pub stratum: Option<&'a str>,
}

/// The clusters of some items, in the order of their lots.
pub struct Clusters<'a> {
    pub clusters: Vec<Cluster<'a>>,
    pub all: Tally<'a>,
}

impl<'a> Clusters<'a> {
    /// `firsts` is what [`join`] gives, and `chosen` are the items that take part.
    pub fn new(
        items: &'a [Item],
        firsts: &[usize],
        lots: &[u64],
        chosen: impl Iterator<Item = usize>,
    ) -> Self {
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for item in chosen {
            members.entry((lots[item], firsts[item])).or_default().push(item);
        }
        let cluster = |((lot, _), members): (_, Vec<_>)| {
            let tally = Tally::of(items, members.iter().copied());
            Cluster { items: members, lot, tally, stratum: None }
        };
        let clusters: Vec<_> = members.into_iter().map(cluster).collect();
        let mut all = Tally::default();
        clusters.iter().for_each(|cluster| all.add(&cluster.tally));
        Self { clusters, all }
    }

    /// A cluster counts towards its rarest label's share. The rarest go first, while there is choice.
    pub fn stratify(&mut self) {
        let Self { clusters, all } = self;
        for cluster in &mut *clusters {
            cluster.stratum = cluster.tally.labels().min_by_key(|label| all.count(label));
        }
        clusters
            .sort_by_key(|cluster| cluster.stratum.map_or(usize::MAX, |label| all.count(label)));
    }
}
