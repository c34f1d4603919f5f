//! A search as SQL. Users' text is only ever a bound value.

use convoke_runtime::ports::{Comparison, Field, Search, Term, has_label, has_text};
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::Value;

use crate::database::integer;

const FREE_TEXT_COLUMNS: [&str; 6] = ["run", "name", "correlation_id", "input", "output", "reason"];

/// Gives SQLite the tests that `Search::matches` uses. Its own know the letter case only of ASCII.
pub(crate) fn add_functions(sql: &Connection) -> rusqlite::Result<()> {
    if sql.prepare_cached("SELECT has_text('', '')").is_ok() {
        return Ok(());
    }
    let add = |name: &str, test: fn(&str, &str) -> bool| {
        sql.create_scalar_function(name, 2, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
            let text = |place| call.get_raw(place).as_str().ok();
            Ok(text(0).zip(text(1)).is_some_and(|(text, wanted)| test(text, wanted)))
        })
    };
    add("has_label", has_label)?;
    add("has_text", has_text)
}

/// Two statements that take the same values.
pub(crate) struct Query {
    pub count: String,
    pub page: String,
    pub values: Vec<Value>,
}

impl Query {
    pub fn new(search: &Search) -> Self {
        let mut values = Values::default();
        let mut conditions: Vec<_> =
            search.terms.iter().map(|term| values.condition(term)).collect();
        conditions.extend(search.text.as_deref().map(|text| values.free_text(text)));
        let filter =
            if conditions.is_empty() { "true".to_owned() } else { conditions.join(" AND ") };
        let is_tallied =
            |term: &Term| matches!(term.field, Field::Namespace | Field::Name | Field::Status);
        let total = match search.text.is_none() && search.terms.iter().all(is_tallied) {
            true => "ifnull(sum(runs), 0) AS total FROM tallies",
            false => "count(*) AS total FROM summaries",
        };
        let sort = never_null(&search.sort, &values.column(&search.sort));
        let direction = if search.descending { "DESC" } else { "ASC" };
        let (most, skip) = (integer(search.most), integer(search.skip));
        Self {
            count: format!("SELECT {total} WHERE {filter}"),
            page: format!(
                "SELECT * FROM summaries WHERE {filter} ORDER BY {sort} {direction}, run {direction} LIMIT {most} OFFSET {skip}"
            ),
            values: values.0,
        }
    }
}

#[derive(Default)]
struct Values(Vec<Value>);

impl Values {
    /// The placeholder that stands for `value`.
    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.0.push(value.into());
        format!("?{}", self.0.len())
    }

    fn condition(&mut self, Term { field, comparison }: &Term) -> String {
        let column = self.column(field);
        let number = if field.is_number() { &column } else { "0" };
        let text = format!("CAST({} AS TEXT)", never_null(field, &column));
        match comparison {
            Comparison::OneOf(options)
                if matches!(field, Field::Label(_)) && !options.is_empty() =>
            {
                let test =
                    |option: &String| format!("has_label({text}, {})", self.bind(option.clone()));
                format!("({})", Vec::from_iter(options.iter().map(test)).join(" OR "))
            }
            Comparison::OneOf(options) => {
                // Only the bare column can use an index.
                let bare = !field.is_number() && !options.iter().any(String::is_empty);
                let list: Vec<_> = options.iter().map(|option| self.bind(option.clone())).collect();
                format!("{} IN ({})", if bare { &column } else { &text }, list.join(", "))
            }
            Comparison::Like(pattern) => {
                let glob = pattern.replace('[', "[[]").replace('?', "[?]");
                format!("{text} GLOB {}", self.bind(glob))
            }
            Comparison::Above(bound) => format!("{number} > {}", self.bind(integer(*bound))),
            Comparison::Below(bound) => format!("{number} < {}", self.bind(integer(*bound))),
        }
    }

    fn free_text(&mut self, text: &str) -> String {
        let needle = self.bind(text.to_owned());
        let tests = FREE_TEXT_COLUMNS.map(|column| format!("has_text({column}, {needle})"));
        let label = format!("SELECT 1 FROM json_each(labels) WHERE has_text(value, {needle})");
        format!("({} OR EXISTS ({label}))", tests.join(" OR "))
    }

    fn column(&mut self, field: &Field) -> String {
        let name = match field {
            Field::Label(key) => {
                let key = self.bind(key.clone());
                return format!("(SELECT value FROM json_each(labels) WHERE key = {key})");
            }
            Field::Run => "run",
            Field::Namespace => "namespace",
            Field::Name => "name",
            Field::Version => "version",
            Field::Status => "status",
            Field::CorrelationId => "correlation_id",
            Field::Parent => "parent",
            Field::Origin => "origin",
            Field::Started => "started",
            Field::Updated => "updated",
            Field::Ended => "ended",
            Field::ContextId => "ifnull(correlation_id, run)",
            Field::Client => "client",
            Field::State => "state",
            Field::Changed => "changed",
            Field::Asks => "asks",
        };
        name.to_owned()
    }
}

/// To a search, an absent field is the empty text.
fn never_null(field: &Field, column: &str) -> String {
    match field {
        Field::CorrelationId
        | Field::Parent
        | Field::Origin
        | Field::Client
        | Field::State
        | Field::Asks
        | Field::Label(_) => {
            format!("ifnull({column}, '')")
        }
        _ => column.to_owned(),
    }
}
