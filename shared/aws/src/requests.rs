//! What requests to every service have in common.

use std::error::Error;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use convoke_runtime::ports::{PortError, PortResult};
use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

const MOST_AT_ONCE: usize = 16;
/// For a batch's unprocessed entries and a cancelled transaction, which the SDK does not retry.
/// Jitter keeps functions that were throttled together from retrying together.
pub(crate) const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_times(6)
    .with_jitter();

/// A unique id for a write or a message.
pub(crate) fn token() -> String {
    Uuid::new_v4().simple().to_string()
}

/// Gives an error's chain of causes. Its `Debug` form would show the reply, and so maybe a secret.
pub(crate) fn failed<E: Error>(doing: &str) -> impl Fn(E) -> PortError {
    move |error| {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let mut causes: Vec<_> = causes.map(ToString::to_string).collect();
        causes.dedup();
        PortError::new(doing, causes.join(": "))
    }
}

/// Runs several requests at a time, and keeps their order.
pub(crate) fn concurrently<T, F: Future<Output = PortResult<T>>>(
    requests: impl IntoIterator<Item = F>,
) -> impl Future<Output = PortResult<Vec<T>>> {
    // Collected first, so that the future holds no closure whose lifetimes hide that it is `Send`.
    let requests: Vec<F> = requests.into_iter().collect();
    stream::iter(requests).buffered(MOST_AT_ONCE).try_collect()
}

/// Sends `entries` in batches of `size`. `send` returns its batch's unprocessed entries.
pub(crate) async fn in_batches<T: Clone, F: Future<Output = PortResult<Vec<T>>>>(
    doing: &str,
    mut entries: Vec<T>,
    size: usize,
    send: impl Fn(Vec<T>) -> F,
) -> PortResult<()> {
    let mut waits = BACKOFF.build();
    loop {
        entries = concurrently(entries.chunks(size).map(<[T]>::to_vec).map(&send)).await?.concat();
        match (entries.len(), waits.next()) {
            (0, _) => return Ok(()),
            (_, Some(wait)) => tokio::time::sleep(wait).await,
            (left, None) => {
                return Err(PortError::new(doing, format!("AWS kept refusing {left} entries")));
            }
        }
    }
}
