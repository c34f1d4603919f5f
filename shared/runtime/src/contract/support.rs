//! Test data and races.

use futures_util::future::join_all;

use crate::RunId;
use crate::ports::{Backend, PortError, PortResult};

/// Past DynamoDB's item and SQS's message limits, even when compressed.
pub(super) const HUGE: usize = 5 * 1024 * 1024;
pub(super) const RACERS: usize = 8;

/// Keys that a careless encoding would refuse, cut short or confuse with one another.
pub(super) const ODD_KEYS: [&str; 14] = [
    "",
    "key",
    "KEY",
    "key ",
    "key#",
    "key#1",
    "key\0more",
    "../key/%2F?*",
    "'; DROP TABLE documents; --",
    "caf\u{e9}",
    "cafe\u{301}",
    "鍵\u{1f511}",
    "\u{feff}\u{202e}\u{ffff}",
    "\r\n\t\u{1}",
];

pub fn run(name: impl ToString) -> RunId {
    RunId::derive(&[&name.to_string()])
}

/// Repeatable randomness (SplitMix64), from a seed.
pub struct Dice(pub u64);

impl Dice {
    fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(super) fn below(&mut self, bound: u64) -> u64 {
        self.roll() % bound
    }

    pub(super) fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len() as u64) as usize].clone()
    }

    /// Bytes that do not compress.
    pub fn noise(&mut self, length: usize) -> Vec<u8> {
        std::iter::repeat_with(|| self.roll().to_le_bytes()).flatten().take(length).collect()
    }

    /// Letters that compress by less than half.
    pub fn letters(&mut self, length: usize) -> String {
        self.noise(length).into_iter().map(|byte| char::from(b'a' + byte % 26)).collect()
    }
}

/// Runs `RACERS` tasks at once, and gives their results in the order of their numbers.
pub(super) async fn race<T, F>(
    backend: &Backend,
    racer: impl Fn(Backend, usize) -> F,
) -> PortResult<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = PortResult<T>> + Send + 'static,
{
    let tasks = (0..RACERS).map(|number| tokio::spawn(racer(backend.clone(), number)));
    let results = join_all(tasks).await.into_iter();
    results.map(|result| result.map_err(|cause| PortError::new("racing", cause))?).collect()
}

/// The number of the only racer whose result is `winning`.
#[track_caller]
pub(super) fn sole_winner<T: PartialEq>(results: &[T], winning: &T) -> usize {
    let winners: Vec<_> = (0..results.len()).filter(|&racer| results[racer] == *winning).collect();
    assert_eq!(winners.len(), 1, "the winners were {winners:?}");
    winners[0]
}
