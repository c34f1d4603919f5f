//! The table's format number.

use super::sandbox::Sandbox;
use crate::bodies::Bodies;
use crate::format::key;
use crate::item::number;
use crate::table::Table;

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_new_table_is_marked_and_an_older_or_newer_one_is_refused_with_its_cure() {
    let Sandbox { config, names, .. } = Sandbox::new().await;
    let table = Table::new(&config, &names.table, Bodies::new(&config, &names.bucket, usize::MAX));
    for _ in 0..2 {
        table.check_format().await.unwrap();
    }
    let get = table.client.get_item().table_name(&names.table).set_key(Some(key()));
    let mut mark = get.consistent_read(true).send().await.unwrap().item.unwrap();
    assert_eq!(mark["format_number"], number(1));

    for (format, cure) in [(0, "deploy a new stack"), (2, "upgrade Convoke")] {
        mark.insert("format_number".into(), number(format));
        table.put_all("marking the table", vec![mark.clone()]).await.unwrap();
        let refusal = table.check_format().await.unwrap_err().to_string();
        assert!(refusal.contains(&format!("holds data of format {format},")), "{refusal}");
        assert!(refusal.contains(cure), "{refusal}");
    }
}
