//! Summaries of runs.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use convoke_runtime::RunId;
use convoke_runtime::ports::{Cost, Index, Page, PortResult, Search, Summary};
use rusqlite::{Connection, Row, params, params_from_iter};
use serde_json::Value;

use crate::database::{Database, from_json, integer, number, run_id, to_json, unreadable};
use crate::search::{self, Query};
use crate::totals;

#[async_trait]
impl Index for Database {
    async fn put(&self, summary: Summary) -> PortResult<()> {
        let version = Some((summary.run, summary.seq));
        self.write_later("storing a run's summary", version, move |sql| store(sql, &summary))
    }

    async fn remove(&self, run: RunId) -> PortResult<()> {
        let remove = self.erase("removing a run's summary", move |sql| {
            let delete = "DELETE FROM summaries WHERE run = ?";
            sql.prepare_cached(delete)?.execute([run.to_string()]).map(drop)
        });
        remove.await
    }

    async fn flush(&self) -> PortResult<()> {
        self.catch_up("storing summaries").await
    }

    async fn totals(&self, namespace: &str, days: RangeInclusive<u64>) -> PortResult<Vec<Cost>> {
        let (doing, namespace) = ("reading the totals", namespace.to_owned());
        self.catch_up(doing).await?;
        self.scan(doing, move |sql| totals::read(sql, &namespace, days)).await
    }

    async fn drop_label(&self, namespace: &str, key: &str, value: &str) -> PortResult<()> {
        let doing = "taking a label out of the totals";
        let [namespace, key, value] = [namespace, key, value].map(str::to_owned);
        self.catch_up(doing).await?;
        self.erase(doing, move |sql| totals::drop_label(sql, &namespace, &key, &value)).await
    }

    async fn search(&self, search: &Search) -> PortResult<Page> {
        let doing = "searching runs";
        let Query { count, page, values } = Query::new(search);
        self.catch_up(doing).await?;
        self.scan(doing, move |sql| {
            search::add_functions(sql)?;
            // One snapshot, so that the total agrees with the page.
            let sql = sql.unchecked_transaction()?;
            let total =
                sql.query_row(&count, params_from_iter(&values), |row| number(row, "total"))?;
            let mut select = sql.prepare(&page)?;
            let runs = select.query_map(params_from_iter(&values), summary)?;
            Ok(Page { total, rest: None, runs: runs.collect::<rusqlite::Result<_>>()? })
        })
        .await
    }
}

fn store(sql: &Connection, summary: &Summary) -> rusqlite::Result<()> {
    // An empty first commit means that the run was removed while this summary was on its way.
    let upsert = "INSERT INTO summaries
        SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18,
            ?19, ?20, ?22, ?23, ?24, ?25
        WHERE (SELECT length(body) FROM commits WHERE run = ?21 ORDER BY seq LIMIT 1) IS NOT 0
        ON CONFLICT DO UPDATE SET seq = ?2, name = ?3, version = ?4, status = ?5,
            correlation_id = ?6, parent = ?7, priority = ?8, started = ?9, updated = ?10,
            ended = ?11, input = ?12, output = ?13, reason = ?14, failed_refs = ?15,
            client = ?16, state = ?17, changed = ?18, asks = ?20, labels = ?22, costs = ?23,
            origin = ?24, outcome = ?25
        WHERE seq <= ?2";
    let values = params![
        summary.run.to_string(),
        integer(summary.seq),
        summary.name,
        summary.version,
        summary.status.as_str(),
        summary.correlation_id,
        summary.parent.map(|parent| parent.to_string()),
        summary.priority,
        integer(summary.started),
        integer(summary.updated),
        integer(summary.ended),
        summary.input,
        summary.output,
        summary.reason,
        to_json(&summary.failed_refs)?,
        summary.client,
        summary.state,
        integer(summary.changed),
        summary.namespace,
        summary.asks,
        summary.run.as_bytes(),
        to_json(&summary.labels)?,
        to_json(&summary.costs)?,
        summary.origin.map(|origin| origin.to_string()),
        summary.outcome.map(|cause| cause.as_str()),
    ];
    let uncounted = totals::uncounted(sql, summary)?;
    if sql.prepare_cached(upsert)?.execute(values)? == 0 {
        return Ok(());
    }
    uncounted.iter().try_for_each(|cost| totals::add(sql, &summary.namespace, cost))
}

fn summary(row: &Row) -> rusqlite::Result<Summary> {
    Ok(Summary {
        run: run_id(row.get("run")?)?,
        seq: number(row, "seq")?,
        name: row.get("name")?,
        version: row.get("version")?,
        status: serde_json::from_value(Value::String(row.get("status")?)).map_err(unreadable)?,
        correlation_id: row.get("correlation_id")?,
        parent: row.get::<_, Option<_>>("parent")?.map(run_id).transpose()?,
        priority: row.get("priority")?,
        started: number(row, "started")?,
        updated: number(row, "updated")?,
        ended: number(row, "ended")?,
        input: row.get("input")?,
        output: row.get("output")?,
        reason: row.get("reason")?,
        failed_refs: from_json(row, "failed_refs")?,
        namespace: row.get("namespace")?,
        client: row.get("client")?,
        state: row.get("state")?,
        changed: number(row, "changed")?,
        asks: row.get("asks")?,
        labels: from_json(row, "labels")?,
        costs: from_json(row, "costs")?,
        origin: row.get::<_, Option<_>>("origin")?.map(run_id).transpose()?,
        outcome: serde_json::from_value(row.get::<_, Option<String>>("outcome")?.into())
            .map_err(unreadable)?,
    })
}
