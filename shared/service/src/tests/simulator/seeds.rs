//! Runs a property on many seeds, on every core. `CONVOKE_SEEDS=FROM..TO` chooses them.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

const USUAL: Range<u64> = 0..2_000;
/// No more seeds are begun once this many have failed.
const MOST_FAILURES: usize = 10;

fn chosen() -> Option<Range<u64>> {
    let written = std::env::var("CONVOKE_SEEDS").ok()?;
    let range = written.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    Some(range.expect("CONVOKE_SEEDS must read FROM..TO, as in 0..2000"))
}

/// Whether the seeds are enough to meet every situation, unlike the one that repeats a failure.
pub fn are_many() -> bool {
    chosen().is_none_or(|seeds| seeds.end - seeds.start >= USUAL.end)
}

/// Each gets a clock of its own, which starts paused.
pub fn on_virtual_time<T>(work: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(work)
}

/// A slow property takes only the seeds that are multiples of `stride`.
pub fn for_each_seed(stride: u64, property: impl AsyncFn(u64) + Sync) {
    let seeds = chosen().unwrap_or(USUAL);
    let (next, failures) = (AtomicU64::new(seeds.start.next_multiple_of(stride)), Mutex::default());
    let failed = || -> std::sync::MutexGuard<Vec<(u64, String)>> { failures.lock().unwrap() };
    let work = || {
        loop {
            let seed = next.fetch_add(stride, Relaxed);
            if seed >= seeds.end || failed().len() >= MOST_FAILURES {
                return;
            }
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| on_virtual_time(property(seed)))) {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let why = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                failed().push((seed, why.chars().take(300).collect()));
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let test = thread::current().name().unwrap_or_default().to_owned();
    let mut failed = failed().clone();
    failed.sort();
    let reports = failed.iter().map(|(seed, why)| {
        let command = format!("cargo test -p convoke-service --lib -- --exact {test}");
        format!("seed {seed}: {why}\n  repeat: CONVOKE_SEEDS={seed}..{} {command}\n", seed + 1)
    });
    assert!(failed.is_empty(), "\n{}", reports.collect::<String>());
}
