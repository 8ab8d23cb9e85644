//! What a Unix process passes on to its children besides its environment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A caller's umask, priority and resource limits. Whatever is unset stays as the daemon has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub umask: Option<u32>,
    pub nice: Option<i32>,
    /// The processors that it may run on.
    pub cpus: Vec<u32>,
    /// By names such as `nofile` and `as`.
    pub resources: BTreeMap<String, Bounds>,
}

/// `None` is unlimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

/// The umask that the daemon was started with.
static OWN_UMASK: std::sync::OnceLock<u32> = std::sync::OnceLock::new();

impl Limits {
    /// The umask that a server of this caller gets.
    pub fn effective_umask(&self) -> Option<u32> {
        self.umask.or(OWN_UMASK.get().copied())
    }
}

#[cfg(not(unix))]
impl Limits {
    /// Windows has none of these.
    pub fn out_of_reach(&self) -> Vec<String> {
        Vec::new()
    }
}

#[cfg(unix)]
pub use unix::{ChildLimits, raise_descriptor_limit, reset_inherited};

#[cfg(unix)]
mod unix {
    use std::sync::OnceLock;
    use std::{mem, ptr};

    use rustix::fs::{Mode, RawMode};
    use rustix::process::{
        Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit, umask,
    };

    use super::{Bounds, Limits};

    const RESOURCES: [(&str, Resource); 9] = [
        ("as", Resource::As),
        ("core", Resource::Core),
        ("cpu", Resource::Cpu),
        ("data", Resource::Data),
        ("fsize", Resource::Fsize),
        ("memlock", Resource::Memlock),
        ("nofile", Resource::Nofile),
        ("nproc", Resource::Nproc),
        ("stack", Resource::Stack),
    ];

    static ORIGINAL_DESCRIPTOR_LIMIT: OnceLock<Rlimit> = OnceLock::new();

    /// Each server takes four descriptors and each client one, and the usual limit is 256 or 1,024.
    pub fn raise_descriptor_limit() {
        /// The most that every version of macOS grants.
        const WANTED: u64 = 10_240;
        let original = *ORIGINAL_DESCRIPTOR_LIMIT.get_or_init(|| getrlimit(Resource::Nofile));
        let allowed = original.maximum.map_or(WANTED, |maximum| maximum.min(WANTED));
        if original.current.is_some_and(|current| current < allowed) {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), ..original });
        }
    }

    /// Sheds, as far as the OS allows, the restrictions of the command that started the daemon. A
    /// batch job's limit on CPU time would otherwise kill it some days later.
    pub fn reset_inherited() {
        // The only way to read the umask is to set it. No other thread is running yet.
        let mask = umask(Mode::empty());
        umask(mask);
        #[allow(clippy::useless_conversion, reason = "a mode is narrower on macOS")]
        let _ = super::OWN_UMASK.set(mask.as_raw_mode().into());
        let cpu = getrlimit(Resource::Cpu);
        let _ = setrlimit(Resource::Cpu, Rlimit { current: cpu.maximum, ..cpu });
        if getpriority_process(None).is_ok_and(|nice| nice > 0) {
            let _ = setpriority_process(None, 0);
        }
        #[cfg(target_os = "linux")]
        {
            set_cpus(&cpu_set(0..libc::CPU_SETSIZE.cast_unsigned()));
            crate::platform::tree_mark::clear();
        }
    }

    impl Limits {
        /// These limits, and the daemon's original one on descriptors if the caller named none.
        /// Programs that use `select` break on descriptors above 1,023.
        pub fn for_child(&self) -> Self {
            let mut limits = self.clone();
            if let Some(&Rlimit { current: soft, maximum: hard }) = ORIGINAL_DESCRIPTOR_LIMIT.get()
            {
                limits.resources.entry("nofile".to_owned()).or_insert(Bounds { soft, hard });
            }
            limits
        }

        /// Describes each way in which the daemon is more restricted than this caller, and has no
        /// right to lift the restriction for a child.
        pub fn out_of_reach(&self) -> Vec<String> {
            let shown = |bound: Option<u64>| bound.map_or("unlimited".into(), |n| n.to_string());
            let mut found = Vec::new();
            for (name, resource) in RESOURCES {
                let Some(wanted) = self.resources.get(name) else { continue };
                let hard = getrlimit(resource).maximum;
                // The systemd unit forbids core dumps on purpose, since they would hold tokens.
                if name != "core" && lower(wanted.soft, hard) != wanted.soft {
                    let (ours, theirs) = (shown(hard), shown(wanted.soft));
                    found.push(format!("its `{name}` limit is {ours}, and yours is {theirs}"));
                }
            }
            if let (Ok(ours), Some(theirs)) = (getpriority_process(None), self.nice)
                && ours > theirs.max(0)
            {
                found.push(format!("its niceness is {ours}, and yours is {theirs}"));
            }
            found
        }
    }

    fn lower(a: Option<u64>, b: Option<u64>) -> Option<u64> {
        a.into_iter().chain(b).min()
    }

    /// [`Limits`] in a form that can be applied between fork and exec, where nothing may allocate.
    pub struct ChildLimits {
        umask: Option<Mode>,
        nice: Option<i32>,
        resources: Vec<(Resource, Rlimit)>,
        #[cfg(target_os = "linux")]
        cpus: Option<libc::cpu_set_t>,
    }

    impl ChildLimits {
        pub fn of(limits: &Limits) -> Self {
            let wanted = RESOURCES.into_iter().filter_map(|(name, resource)| {
                let bounds = limits.resources.get(name)?;
                Some((resource, Rlimit { current: bounds.soft, maximum: bounds.hard }))
            });
            Self {
                umask: limits.umask.map(|mask| Mode::from_bits_truncate((mask & 0o777) as RawMode)),
                nice: limits.nice,
                resources: wanted.collect(),
                #[cfg(target_os = "linux")]
                cpus: (!limits.cpus.is_empty()).then(|| cpu_set(limits.cpus.iter().copied())),
            }
        }

        /// Applies them to this process, and gets as close as it may where the OS refuses. It also
        /// restores the default handling of signals, since ignored ones stay ignored after exec.
        pub fn apply(&self) {
            if let Some(mask) = self.umask {
                umask(mask);
            }
            if let Some(nice) = self.nice {
                let _ = setpriority_process(None, nice);
            }
            for &(resource, wanted) in &self.resources {
                if setrlimit(resource, wanted).is_err() {
                    let hard = getrlimit(resource).maximum;
                    let (current, maximum) =
                        (lower(wanted.current, hard), lower(wanted.maximum, hard));
                    let _ = setrlimit(resource, Rlimit { current, maximum });
                }
            }
            #[cfg(target_os = "linux")]
            self.cpus.iter().for_each(set_cpus);
            // SAFETY: these calls are async-signal-safe, and `sigset_t` is plain data.
            unsafe {
                for signal in 1..32 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                let mut none = mem::zeroed();
                libc::sigemptyset(&mut none);
                libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
            }
        }
    }

    #[cfg(target_os = "linux")]
    fn cpu_set(cpus: impl Iterator<Item = u32>) -> libc::cpu_set_t {
        // SAFETY: all zeros is the empty set, and each index is checked against its size.
        unsafe {
            let mut set = mem::zeroed();
            for cpu in cpus.filter(|cpu| *cpu < libc::CPU_SETSIZE.cast_unsigned()) {
                libc::CPU_SET(cpu as usize, &mut set);
            }
            set
        }
    }

    #[cfg(target_os = "linux")]
    fn set_cpus(set: &libc::cpu_set_t) {
        // SAFETY: the size is that of `set`.
        unsafe { libc::sched_setaffinity(0, mem::size_of_val(set), set) };
    }
}
