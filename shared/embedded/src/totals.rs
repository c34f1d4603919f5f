//! Totals of cost. They change in the transaction that stores a summary.

use std::ops::RangeInclusive;

use convoke_runtime::Usage;
use convoke_runtime::ports::{Cost, Summary};
use rusqlite::{Connection, OptionalExtension, Row};

use crate::database::{from_json, integer, number, to_json};

/// Those of the summary's costs that the stored one lacks.
pub(crate) fn uncounted(sql: &Connection, summary: &Summary) -> rusqlite::Result<Vec<Cost>> {
    if summary.costs.is_empty() {
        return Ok(Vec::new());
    }
    let mut select = sql.prepare_cached("SELECT costs FROM summaries WHERE run = ?")?;
    let counted: Option<Vec<Cost>> =
        select.query_row([summary.run.to_string()], |row| from_json(row, "costs")).optional()?;
    Ok(Cost::uncounted(&summary.costs, &counted.unwrap_or_default()))
}

pub(crate) fn add(sql: &Connection, namespace: &str, cost: &Cost) -> rusqlite::Result<()> {
    let (day, group) = (integer(cost.day), to_json(&cost.group)?);
    let select = "SELECT usage FROM totals WHERE (namespace, day, cost_group) = (?, ?, ?)";
    let before: Option<Usage> = (sql.prepare_cached(select)?)
        .query_row((namespace, day, &group), |row| from_json(row, "usage"))
        .optional()?;
    let usage = to_json(&before.unwrap_or_default().plus(cost.usage))?;
    let mut replace = sql.prepare_cached("REPLACE INTO totals VALUES (?, ?, ?, ?)")?;
    replace.execute((namespace, day, &group, usage)).map(drop)
}

pub(crate) fn drop_label(
    sql: &Connection,
    namespace: &str,
    key: &str,
    value: &str,
) -> rusqlite::Result<()> {
    for cost in read(sql, namespace, 0..=u64::MAX)? {
        let Some(bare) = cost.clone().without_label(key, value) else { continue };
        let delete = "DELETE FROM totals WHERE (namespace, day, cost_group) = (?, ?, ?)";
        sql.prepare_cached(delete)?.execute((
            namespace,
            integer(cost.day),
            to_json(&cost.group)?,
        ))?;
        add(sql, namespace, &bare)?;
    }
    Ok(())
}

pub(crate) fn read(
    sql: &Connection,
    namespace: &str,
    days: RangeInclusive<u64>,
) -> rusqlite::Result<Vec<Cost>> {
    let cost = |row: &Row| {
        let (group, usage) = (from_json(row, "cost_group")?, from_json(row, "usage")?);
        Ok(Cost { day: number(row, "day")?, group, usage })
    };
    let mut select =
        sql.prepare("SELECT * FROM totals WHERE namespace = ? AND day BETWEEN ? AND ?")?;
    select.query_map((namespace, integer(*days.start()), integer(*days.end())), cost)?.collect()
}
