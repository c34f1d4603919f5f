//! The entries that release 0.1.0 stored, in pages of lines. They have the lowest numbers.

use std::collections::HashMap;

use convoke_runtime::Error;
use convoke_runtime::stores::Ledger;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::entry::{AuditEntry, Mask};

const LINES: u64 = 16;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Asked(Uuid, AuditEntry),
    Answered(Uuid, u16, Option<String>),
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Page {
    page: u64,
    lines: Vec<Line>,
}

pub(super) struct Pages<'a> {
    ledger: &'a Ledger,
    key: &'a str,
    newest: u64,
    /// How many lines there are.
    pub count: u64,
}

impl<'a> Pages<'a> {
    /// `key` is that of the newest page.
    pub async fn open(ledger: &'a Ledger, key: &'a str) -> Result<Self, Error> {
        let (newest, lines) = ledger.revise(key, |it: &mut Page| (it.page, it.lines.len())).await?;
        Ok(Self { ledger, key, newest, count: newest * LINES + lines as u64 })
    }

    /// Masks the whole page, if this line is its first.
    pub async fn mask(&self, number: u64, mask: &Mask<'_>) -> Result<(), Error> {
        if !number.is_multiple_of(LINES) {
            return Ok(());
        }
        let (page, mask) = (number / LINES, |page: &mut Page| {
            page.lines.iter_mut().for_each(|line| match line {
                Line::Asked(_, entry) => mask.entry(entry),
                Line::Answered(_, _, detail) => mask.detail(detail),
            })
        });
        // The newest page may have been filed as well.
        if page == self.newest {
            self.ledger.revise(self.key, mask).await?;
        }
        self.ledger.revise(&format!("{}/{page}", self.key), mask).await
    }

    /// Newest first.
    pub async fn entries(&self, before: u64, most: usize) -> Result<Vec<AuditEntry>, Error> {
        let (mut entries, mut results) = (Vec::new(), HashMap::new());
        // A result follows its request closely, so a few later pages are enough to find it.
        for page in (0..=self.newest.min(before / LINES + 8)).rev() {
            if entries.len() == most {
                break;
            }
            let filed = format!("{}/{page}", self.key);
            let key = if page == self.newest { self.key } else { &filed };
            let lines = self.ledger.revise(key, |it: &mut Page| it.lines.clone()).await?;
            for (index, line) in lines.into_iter().enumerate().rev() {
                let number = page * LINES + index as u64;
                match line {
                    Line::Answered(id, status, detail) => _ = results.insert(id, (status, detail)),
                    Line::Asked(id, entry) if number < before && entries.len() < most => {
                        let (status, detail) = results.remove(&id).unzip();
                        entries.push(AuditEntry {
                            number,
                            status,
                            detail: detail.flatten(),
                            ..entry
                        });
                    }
                    Line::Asked(..) => {}
                }
            }
        }
        Ok(entries)
    }
}
