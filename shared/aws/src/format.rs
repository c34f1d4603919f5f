//! The table's format number, which says how its items are laid out.

use convoke_runtime::ports::PortResult;

use crate::aws::OpenError;
use crate::item::{Item, number, read, singleton_key};
use crate::requests::failed;
use crate::table::{Table, Updated, send_update};

pub(crate) const FORMAT: u64 = 1;
const DOING: &str = "reading the table's format";
const NUMBER: &str = "format_number";

pub(crate) fn key() -> Item {
    singleton_key("format", "table")
}

impl Table {
    /// Marks a table that has no number yet, and refuses one that has another.
    pub(crate) async fn check_format(&self) -> Result<(), OpenError> {
        match self.format().await? {
            FORMAT => Ok(()),
            found @ ..FORMAT => Err(OpenError::Older { table: self.name.clone(), found }),
            found => Err(OpenError::Newer { table: self.name.clone(), found }),
        }
    }

    async fn format(&self) -> PortResult<u64> {
        let get = self.client.get_item().table_name(&self.name).set_key(Some(key()));
        if let Some(item) = get.consistent_read(true).send().await.map_err(failed(DOING))?.item {
            return read(&item, NUMBER);
        }
        let change = format!("SET {NUMBER} = :ours");
        let mark =
            self.update(key(), &change, "attribute_not_exists(pk)", [(":ours", number(FORMAT))]);
        match send_update(DOING, mark).await? {
            Updated::Applied(_) => Ok(FORMAT),
            Updated::Refused(item) => read(&item, NUMBER),
        }
    }
}
