//! How much memory this process may use.

use std::fs;
use std::path::Path;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// Both amounts are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub total: u64,
    /// What can still be taken. The file cache counts as free, since it gives way.
    pub available: u64,
}

impl Memory {
    const UNLIMITED: Self = Self { total: u64::MAX, available: u64::MAX };

    /// Reads the machine's memory, within the limit of any container, service or batch job around
    /// this process.
    pub fn now() -> Self {
        let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        let machine = match System::new_with_specifics(wanted) {
            Ok(system) if system.total_memory() > 0 => {
                Self { total: system.total_memory(), available: system.available_memory() }
            }
            // The platform does not say.
            _ => Self::UNLIMITED,
        };
        machine.within_cgroups(Path::new("/"))
    }

    /// Applies the limits of this process's control group and of all above it, as the `proc` and
    /// `sys` below `root` give them. `sysinfo` reads only the topmost.
    pub fn within_cgroups(self, root: &Path) -> Self {
        let membership = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
        let groups = membership.lines().filter_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let hierarchy = HIERARCHIES.iter().find(|h| h.controllers == controllers)?;
            Some((hierarchy, Path::new(path)))
        });
        let limits = groups.flat_map(|(hierarchy, path)| {
            (path.ancestors()).filter_map(move |group| hierarchy.limit(root, group))
        });
        limits.fold(self, |memory, limit| Self {
            total: memory.total.min(limit.total),
            available: memory.available.min(limit.available),
        })
    }
}

/// The names that one version of Linux's control groups uses.
struct Hierarchy {
    controllers: &'static str,
    mount: &'static str,
    limit_file: &'static str,
    /// The line of `memory.stat` that counts what cannot be reclaimed.
    used: &'static str,
}

static HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controllers: "memory",
        mount: "sys/fs/cgroup/memory",
        limit_file: "memory.limit_in_bytes",
        used: "total_rss ",
    },
    Hierarchy { controllers: "", mount: "sys/fs/cgroup", limit_file: "memory.max", used: "anon " },
];

impl Hierarchy {
    /// Gives `None` for a group that has no limit, or that a container hides.
    fn limit(&self, root: &Path, group: &Path) -> Option<Memory> {
        let folder = root.join(self.mount).join(group);
        let read = |name| fs::read_to_string(folder.join(name)).ok();
        let total: u64 = read(self.limit_file)?.trim().parse().ok()?;
        let stat = read("memory.stat").unwrap_or_default();
        let used = (stat.lines()).find_map(|line| line.strip_prefix(self.used)?.parse().ok());
        Some(Memory { total, available: total.saturating_sub(used.unwrap_or(0)) })
    }
}
