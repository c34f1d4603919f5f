//! Two hundred functions on one table.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use convoke_calls::{Executor, Reply, Request};
use convoke_runtime::base::Clock;
use convoke_runtime::contract::run;
use convoke_runtime::limits::Permit;
use convoke_runtime::ports::HelperProcesses;
use convoke_runtime::{Identity, Namespace, Parts, Runtime, Settings, TaskId};
use convoke_service::Service;
use futures_util::future::join_all;

use super::sandbox::Sandbox;

const FUNCTIONS: usize = 200;

struct NoCalls;

#[async_trait]
impl Executor for NoCalls {
    async fn call(&self, _: &Request) -> Reply {
        unreachable!()
    }

    fn connection_price(&self, _: &Request) -> Option<f64> {
        None
    }
}

/// Their clocks stand still, so no minute ends.
async fn functions() -> Vec<Runtime> {
    let (sandbox, evaluator) = (Sandbox::new().await, Arc::new(HelperProcesses::default()));
    let runtime = |_| {
        let parts = Parts::new(
            sandbox.aws.backend(),
            Arc::new(NoCalls),
            evaluator.clone(),
            Settings::default(),
        );
        Runtime::new(Parts { clock: Clock::new(|| 1_800_000_000_000), ..parts })
    };
    (0..FUNCTIONS).map(runtime).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_caller_is_refused_only_past_half_its_limit_and_never_gets_more_than_all() {
    let services = Vec::from_iter(functions().await.into_iter().map(Service::new));
    let who = Identity { rate: Some(802), ..Identity::new("ann", Namespace::default()) };
    let admitted = async |services: &[Service], requests: usize| {
        let each = services.iter().map(async |service| {
            let mut admitted = 0;
            for _ in 0..requests {
                admitted +=
                    usize::from(service.rate_limits().count_request(&who).await.unwrap().is_none());
            }
            admitted
        });
        join_all(each).await.into_iter().sum::<usize>()
    };
    assert_eq!(admitted(&services, 2).await, 400);
    assert_eq!(admitted(&services[..1], 500).await, 402);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn of_all_who_want_a_permit_at_once_none_fails_and_only_its_limit_get_one() {
    let functions = functions().await;
    let acquire = async |(place, runtime): (usize, &Runtime)| {
        let holder = TaskId { run: run(place), task: 0 };
        let permit =
            Permit { name: "t".into(), holder, concurrency: Some(150), rate: None, life: 60_000 };
        runtime.permits(&Namespace::default()).acquire(&permit).await.unwrap()
    };
    let first = join_all(functions.iter().enumerate().map(&acquire)).await;
    assert_eq!(first.iter().filter(|it| **it).count(), 150);
    // What is stored, partly folded by now, agrees with what each was told.
    assert_eq!(join_all(functions.iter().enumerate().map(&acquire)).await, first);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn requests_that_come_at_once_are_all_in_the_audit_log() {
    let functions = functions().await.into_iter();
    let logs = Vec::from_iter(
        functions.map(|it| Service::new(it).session(Identity::operator(false)).audit()),
    );
    let requests = BTreeSet::from_iter((0..FUNCTIONS).map(|it| format!("POST /{it}")));

    join_all(
        logs.iter().zip(&requests).map(async |(log, it)| log.record_request(it).await.unwrap()),
    )
    .await;

    let entries = logs[0].entries(None, usize::MAX).await.unwrap();
    assert_eq!(BTreeSet::from_iter(entries.into_iter().map(|it| it.request)), requests);
}
