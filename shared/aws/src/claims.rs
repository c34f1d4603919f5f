//! Claims on calls. Each is an item that holds the lease, later the outcome too, and expires.

use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue};
use convoke_runtime::ports::{Claim, Claims, PortResult, Written, claim_key};
use convoke_runtime::{CallNo, Millis, RunId};

use crate::bodies::TRANSIENT;
use crate::item::{number, singleton_key, take_body, text};
use crate::table::{Table, Updated, send_update};

const KIND: &str = "claim";
/// As long as SQS can keep a message, and well inside the life of a transient object.
const KEPT_SECONDS: u64 = 14 * 24 * 60 * 60;

/// The table's TTL attribute, for a claim whose lease ends at `until`.
fn expiry(until: Millis) -> AttributeValue {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    number(now.max(until / 1000) + KEPT_SECONDS)
}

#[async_trait]
impl Claims for Table {
    async fn take(&self, key: &str, token: &str, now: Millis, until: Millis) -> PortResult<Claim> {
        let mark =
            if until > 0 { ", first_writer = if_not_exists(first_writer, :writer)" } else { "" };
        let take = self.update(
            singleton_key(KIND, key),
            &format!("SET writer = :writer, lease_end = :end, expires = :expires{mark}"),
            "attribute_not_exists(body) \
             AND (attribute_not_exists(pk) OR lease_end <= :now OR writer = :writer)",
            [
                (":writer", text(token)),
                (":now", number(now)),
                (":end", number(until)),
                (":expires", expiry(until)),
            ],
        );
        match send_update("taking a claim", take.return_values(ReturnValue::AllNew)).await? {
            Updated::Applied(claim) => Ok(match claim.get("first_writer") {
                Some(first) if *first != text(token) => Claim::Retaken,
                _ => Claim::Taken,
            }),
            Updated::Refused(mut claim) => match take_body(&mut claim) {
                Some(outcome) => self.bodies.load(outcome).await.map(Claim::Done),
                None => Ok(Claim::Held),
            },
        }
    }

    async fn renew(&self, key: &str, token: &str, until: Millis) -> PortResult<Written> {
        let renew = self.update(
            singleton_key(KIND, key),
            "SET lease_end = :end, expires = :expires",
            "writer = :writer",
            [(":writer", text(token)), (":end", number(until)), (":expires", expiry(until))],
        );
        send_update("renewing a lease", renew).await.map(Written::from)
    }

    async fn give_back(&self, key: &str, token: &str) -> PortResult<Written> {
        let give_back = self.update(
            singleton_key(KIND, key),
            "SET lease_end = :end REMOVE first_writer",
            "writer = :writer",
            [(":writer", text(token)), (":end", number(0_u64))],
        );
        send_update("giving a claim back", give_back).await.map(Written::from)
    }

    async fn record(&self, key: &str, token: &str, outcome: Vec<u8>) -> PortResult<Written> {
        let stored = self.bodies.store(&format!("{TRANSIENT}{key}/"), &outcome).await?;
        let record = self.update(
            singleton_key(KIND, key),
            "SET body = if_not_exists(body, :body), expires = :expires",
            "writer = :writer",
            [(":writer", text(token)), (":body", stored.clone().into()), (":expires", expiry(0))],
        );
        let written = send_update("recording an outcome", record).await?.into();
        self.bodies.discard(Some(stored).filter(|_| written == Written::Conflict)).await;
        Ok(written)
    }

    /// Left to the table's TTL, which deletes for free.
    fn forget(&self, _: Vec<String>) {}

    async fn erase(&self, run: RunId, calls: CallNo) -> PortResult<()> {
        let keys = (0..calls).map(|call| singleton_key(KIND, claim_key(run, call)));
        self.delete_all("erasing claims", keys.collect()).await?;
        self.bodies.delete_under(&format!("{TRANSIENT}{run}/"), |_| true).await
    }
}
