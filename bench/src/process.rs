//! This process's use of the machine. It is read from `/proc`, so it is `None` except on Linux.

use std::fs;
use std::time::{Duration, Instant};

/// The unit of the times in `/proc`, which is part of the kernel's interface.
const TICK: Duration = Duration::from_millis(10);

pub(crate) fn rss_mib() -> Option<f64> {
    status_mib("VmRSS:")
}

pub(crate) fn peak_rss_mib() -> Option<f64> {
    status_mib("VmHWM:")
}

/// All that it has handed to the system, for files and sockets alike.
pub(crate) fn bytes_written() -> Option<u64> {
    let io = fs::read_to_string("/proc/self/io").ok()?;
    io.lines().find_map(|line| line.strip_prefix("wchar: "))?.parse().ok()
}

fn status_mib(field: &str) -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field))?.strip_suffix("kB")?;
    Some(kib.trim().parse::<f64>().ok()? / 1024.0)
}

/// Measures time on the clock and on the processors.
pub(crate) struct Stopwatch {
    began: Instant,
    cpu: Option<Duration>,
}

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self { began: Instant::now(), cpu: cpu_time() }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// The share of one core that has been used.
    pub(crate) fn cpu_percent(&self) -> Option<f64> {
        Some(100.0 * self.cpu_used()?.div_duration_f64(self.elapsed()))
    }

    pub(crate) fn cpu_percent_over(time: Duration) -> Option<f64> {
        let watch = Self::start();
        std::thread::sleep(time);
        watch.cpu_percent()
    }

    /// Unlike a rate, this changes little when other programs share the machine.
    pub(crate) fn cpu_us_per(&self, count: u64) -> Option<f64> {
        Some(self.cpu_used()?.as_secs_f64() * 1e6 / count as f64)
    }

    fn cpu_used(&self) -> Option<Duration> {
        Some(cpu_time()? - self.cpu?)
    }
}

fn cpu_time() -> Option<Duration> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let (_name, fields) = stat.rsplit_once(')')?;
    let user_and_system = fields.split_whitespace().skip(11).take(2);
    Some(TICK * user_and_system.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()?)
}
