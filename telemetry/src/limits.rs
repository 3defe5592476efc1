//! How much of the machine this process may use.

use std::sync::LazyLock;

use sysinfo::System;

/// The usual soft limit on open files, for a system that does not say.
const USUAL_OPEN_FILES: usize = 1024;
/// The most open files that the process asks for.
const WANTED_OPEN_FILES: u64 = 1 << 16;

/// The least of the machine's memory, its container's and the process's address space, in bytes.
pub fn memory_bytes() -> u64 {
    static LIMIT: LazyLock<u64> =
        LazyLock::new(|| physical_memory().unwrap_or(u64::MAX).min(address_space().unwrap_or(u64::MAX)));
    *LIMIT
}

fn physical_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let memory = system.cgroup_limits().map_or(system.total_memory(), |cgroup| cgroup.total_memory);
    (memory > 0).then(|| memory + system.total_swap())
}

fn address_space() -> Option<u64> {
    #[cfg(unix)]
    return rlimit::Resource::AS.get_soft().ok();
    #[cfg(not(unix))]
    None
}

/// How many files and connections may be open at once.
pub fn open_files() -> usize {
    System::open_files_limit().unwrap_or(USUAL_OPEN_FILES)
}

/// Raises that limit as far as the system allows. A library leaves this to its program.
pub fn raise_open_files() {
    // The services work within whatever limit there is.
    let _ = rlimit::increase_nofile_limit(WANTED_OPEN_FILES);
}
