//! Whether the account's quota of Lambda functions leaves room for the API.

use convoke_runtime::ports::{Concurrency, PortResult};

use super::finding::{Finding, Health};

const CHECK: &str = "concurrency";
/// For the API, the sweeper and the quick queues together.
const LEAST_SPARE: u32 = 6;

pub(super) fn examine(found: PortResult<Concurrency>) -> Finding {
    let Concurrency { quota, cap, queues, slow_queues } = match found {
        Ok(concurrency) => concurrency,
        Err(why) => return Finding::new(CHECK, Health::Warning, why.to_string()),
    };
    let fitting = (quota.saturating_sub(LEAST_SPARE) / queues).clamp(2, 1000);
    let cure = format!("ask AWS for a higher quota, or set MaxConcurrency={fitting}");
    let (health, verdict) = match cap {
        None => {
            (Health::Warning, format!("the queues have no cap, and may starve the API: {cure}"))
        }
        Some(cap) if cap * slow_queues + LEAST_SPARE > quota => {
            let most = cap * slow_queues;
            (Health::Failed, format!("slow calls may take {most}, and starve the API: {cure}"))
        }
        Some(cap) if cap * queues + LEAST_SPARE > quota => {
            let cure = if cap > fitting { &cure } else { "ask AWS for a higher quota" };
            (Health::Warning, format!("the queues may take {}: {cure}", cap * queues))
        }
        Some(cap) => (Health::Ok, format!("the queues take at most {}", cap * queues)),
    };
    Finding::new(CHECK, health, format!("{quota} functions can run at once; {verdict}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_accounts_quota_fails_until_the_cap_is_as_the_cure_says() {
        let found = |quota, cap| examine(Ok(Concurrency { quota, cap, queues: 6, slow_queues: 2 }));
        let starved = found(10, Some(100));
        assert_eq!(starved.health, Health::Failed);
        assert!(starved.detail.ends_with("set MaxConcurrency=2"), "{}", starved.detail);
        let others = [found(10, Some(2)), found(1000, None), found(1000, Some(100))];
        assert_eq!(others.map(|it| it.health), [Health::Warning, Health::Warning, Health::Ok]);
    }
}
