//! Choosing near or far cores by the machine's topology, where it has both.
//!
//! A placement confines this thread, and so those that it starts. It only chooses: the probes around
//! each slice still say how far apart the cores were, since a virtual machine's topology may be made up.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// One CPU of each physical core, grouped by the last cache that they share.
pub struct Topology(Vec<Vec<usize>>);

impl Topology {
    /// `cpus` is a folder like Linux's `/sys/devices/system/cpu`. `None` if it does not tell.
    pub fn read(cpus: &Path, allowed: &[usize]) -> Option<Self> {
        let mut groups = BTreeMap::<String, BTreeMap<String, usize>>::new();
        for &cpu in allowed {
            let read = |file: &str| fs::read_to_string(cpus.join(format!("cpu{cpu}/{file}"))).ok();
            let caches = (0..).map_while(|at| read(&format!("cache/index{at}/shared_cpu_list")));
            let cores = groups.entry(caches.last()?).or_default();
            cores
                .entry(read("topology/thread_siblings_list")?)
                .or_insert(cpu);
        }
        let sorted = |cores: BTreeMap<_, _>| {
            let mut group = Vec::from_iter(cores.into_values());
            group.sort_unstable();
            group
        };
        let mut groups = Vec::from_iter(groups.into_values().map(sorted));
        groups.sort_by_key(|group| (std::cmp::Reverse(group.len()), group[0]));
        Some(Self(groups))
    }

    /// The CPUs for this many threads: in one group if that has a core for each, and spread over all
    /// the groups. There are none if the machine has no choice to offer.
    pub fn placements(&self, threads: usize) -> Vec<Vec<usize>> {
        let [largest, _, ..] = &self.0[..] else {
            return Vec::new();
        };
        // The probes need two.
        let count = threads.max(2);
        let by_turns =
            (0..largest.len()).flat_map(|at| self.0.iter().filter_map(move |it| it.get(at)));
        let far = by_turns.copied().take(count).collect();
        let near = largest.get(..count).map(<[usize]>::to_vec);
        near.into_iter().chain([far]).collect()
    }
}

/// Those that the process was started with, as by `taskset`.
static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(system::allowed);

/// On this machine.
pub fn placements(threads: usize) -> Vec<Vec<usize>> {
    static TOPOLOGY: LazyLock<Option<Topology>> =
        LazyLock::new(|| Topology::read("/sys/devices/system/cpu".as_ref(), &ALLOWED));
    (TOPOLOGY.as_ref()).map_or(Vec::new(), |topology| topology.placements(threads))
}

/// Runs `work` on these CPUs, and then goes back to the `outer` ones, or to all.
pub fn confined<T>(cpus: &[usize], outer: Option<&[usize]>, work: impl FnOnce() -> T) -> T {
    let outer = outer.unwrap_or(&ALLOWED);
    system::confine(cpus);
    let result = work();
    system::confine(outer);
    result
}

#[cfg(target_os = "linux")]
pub mod system {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    pub fn allowed() -> Vec<usize> {
        let listed = |set: CpuSet| {
            (0..CpuSet::MAX_CPU)
                .filter(|cpu| set.is_set(*cpu))
                .collect()
        };
        sched_getaffinity(None).map_or(Vec::new(), listed)
    }

    pub fn confine(cpus: &[usize]) {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|cpu| set.set(*cpu));
        sched_setaffinity(None, &set).expect("the process is allowed these CPUs");
    }
}

/// With no CPUs known there is no placement, so nothing is ever confined.
#[cfg(not(target_os = "linux"))]
pub mod system {
    pub fn allowed() -> Vec<usize> {
        Vec::new()
    }

    pub fn confine(_: &[usize]) {}
}
