//! Wake records: when the sweeper must next check each open run.

use async_trait::async_trait;
use aws_sdk_dynamodb::operation::delete_item::DeleteItemError;
use convoke_runtime::ports::{PortResult, Wake};
use convoke_runtime::{Millis, RunId};

use crate::item::{number, run_of, shard, singleton_key};
use crate::requests::failed;
use crate::table::{Table, send_update};

const KIND: &str = "wake";
const SETTING: &str = "setting a wake record";

impl Table {
    /// Writers that race for one version all call this before they know who wins, so the
    /// earliest of their times is kept.
    pub(crate) async fn wake_before_append(
        &self,
        run: RunId,
        version: u64,
        at: Millis,
    ) -> PortResult<()> {
        let replaces = "seq < :seq OR (seq = :seq AND time_ms > :at)";
        self.store_wake(run, version, at, replaces).await
    }

    async fn store_wake(
        &self,
        run: RunId,
        version: u64,
        at: Millis,
        replaces: &str,
    ) -> PortResult<()> {
        let update = self.update(
            singleton_key(KIND, run),
            "SET seq = :seq, time_shard = :shard, time_ms = :at",
            &format!("attribute_not_exists(pk) OR {replaces}"),
            [(":seq", number(version)), (":shard", shard(KIND, run)), (":at", number(at))],
        );
        send_update(SETTING, update).await.map(drop)
    }

    async fn remove_wake(&self, run: RunId, version: u64) -> PortResult<()> {
        let delete = self.client.delete_item().table_name(&self.name);
        let delete = delete
            .set_key(Some(singleton_key(KIND, run)))
            .condition_expression("seq <= :seq")
            .expression_attribute_values(":seq", number(version));
        let newer_or_gone = DeleteItemError::is_conditional_check_failed_exception;
        match delete.send().await {
            Err(error) if !error.as_service_error().is_some_and(newer_or_gone) => {
                Err(failed(SETTING)(error))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Wake for Table {
    async fn set(&self, run: RunId, version: u64, at: Option<Millis>) -> PortResult<()> {
        match at {
            Some(at) => self.store_wake(run, version, at, "seq <= :seq").await,
            None => self.remove_wake(run, version).await,
        }
    }

    async fn due(&self, by: Millis) -> PortResult<Vec<RunId>> {
        self.by_time("listing the runs that are due", KIND, 0..=by)
            .await?
            .iter()
            .map(run_of)
            .collect()
    }
}
