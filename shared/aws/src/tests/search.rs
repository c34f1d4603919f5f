//! Searches of a table with many runs.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use aws_sdk_dynamodb::config::interceptors::{
    AfterDeserializationInterceptorContextRef, BeforeSerializationInterceptorContextMut,
};
use aws_sdk_dynamodb::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_dynamodb::error::BoxError;
use aws_sdk_dynamodb::operation::batch_get_item::{BatchGetItemInput, BatchGetItemOutput};
use aws_sdk_dynamodb::operation::query::{QueryInput, QueryOutput};
use aws_sdk_dynamodb::types::ReturnConsumedCapacity::Total;
use convoke_runtime::contract::index::{everything, summary};
use convoke_runtime::ports::{Comparison, Field, Index, PortResult, Search, Summary, Term};

use super::sandbox::Sandbox;
use crate::bodies::Bodies;
use crate::index::{facts, shard_of};
use crate::item::{item, number, singleton_key};
use crate::table::Table;

#[derive(Clone, Debug, Default)]
struct ReadUnits(Arc<Mutex<f64>>);

impl Intercept for ReadUnits {
    fn name(&self) -> &'static str {
        "ReadUnits"
    }

    fn modify_before_serialization(
        &self,
        cx: &mut BeforeSerializationInterceptorContextMut,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(query) = cx.input_mut().downcast_mut::<QueryInput>() {
            query.return_consumed_capacity = Some(Total);
        } else if let Some(get) = cx.input_mut().downcast_mut::<BatchGetItemInput>() {
            get.return_consumed_capacity = Some(Total);
        }
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        cx: &AfterDeserializationInterceptorContextRef,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Ok(output) = cx.output_or_error() else { return Ok(()) };
        let of_query = output.downcast_ref().and_then(QueryOutput::consumed_capacity);
        let of_get =
            output.downcast_ref().into_iter().flat_map(BatchGetItemOutput::consumed_capacity);
        *self.0.lock().unwrap() +=
            of_get.chain(of_query).filter_map(|it| it.capacity_units).sum::<f64>();
        Ok(())
    }
}

/// Three start in each millisecond.
fn numbered(number: u64) -> Summary {
    let (name, started) = (if number == 7 { "rare" } else { "usual" }.to_owned(), 1 + number / 3);
    Summary { name, started, asks: None, costs: Vec::new(), ..summary(number) }
}

async fn store(table: &Table, numbers: Range<u64>) -> PortResult<()> {
    let mut items = Vec::new();
    for it in numbers.map(numbered) {
        let body = table.bodies.store("", &serde_json::to_vec(&it).unwrap()).await?.into();
        let rest = [
            ("time_shard", shard_of(&it)),
            ("time_ms", number(it.started)),
            ("facts", facts(&it)),
            ("body", body),
        ];
        items.push(singleton_key("summary", it.run).into_iter().chain(item(rest)).collect());
    }
    table.put_all("storing", items).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_page_costs_the_same_at_any_size_and_a_search_says_where_it_stopped() -> PortResult<()> {
    const RUNS: u64 = 20_600;
    let (Sandbox { config, names, .. }, units) = (Sandbox::new().await, ReadUnits::default());
    let mut table =
        Table::new(&config, &names.table, Bodies::new(&config, &names.bucket, usize::MAX));
    let metered = aws_sdk_dynamodb::config::Builder::from(&config).interceptor(units.clone());
    table.client = aws_sdk_dynamodb::Client::from_conf(metered.build());
    let (newest, mut costs) = (Search { skip: 50, most: 50, ..everything() }, Vec::new());
    for numbers in [0..2_000, 2_000..RUNS] {
        store(&table, numbers.clone()).await?;
        let page = table.search(&newest).await?;
        assert_eq!(page.runs, newest.page(numbers.map(numbered).collect()).runs);
        assert!(page.total > 100 && page.rest.is_some());
        costs.push(std::mem::take(&mut *units.0.lock().unwrap()));
    }
    println!("read units: {costs:?}");
    assert!(costs[0] > 0.0 && costs[1] <= 1.5 * costs[0], "{costs:?}");

    let rare = Search { terms: vec![Term::one_of(Field::Name, ["rare"])], ..everything() };
    let first = table.search(&rare).await?;
    assert!(first.runs.is_empty() && first.rest.is_some());
    let second = table.search(&rare.among(first.rest)).await?;
    assert_eq!((second.runs, second.rest), (vec![numbered(7)], None));

    // No run is passed over or counted twice where one search ends and the next begins.
    let oldest = Search { descending: false, most: 1, ..everything() };
    let oldest = oldest.among(Some(Comparison::Below(501)));
    let (mut page, mut total) = (table.search(&oldest).await?, 0);
    while page.rest.is_some() {
        total += page.total;
        page = table.search(&oldest.among(page.rest)).await?;
    }
    assert_eq!((total > 0, total + page.total), (true, 1_500));
    Ok(())
}
