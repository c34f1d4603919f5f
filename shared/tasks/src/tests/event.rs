use super::*;

#[tokio::test]
async fn a_sink_that_cannot_be_served_is_refused_with_the_way_out() {
    let publish = |sink| perform(request(CallKind::Event, json!({"sink": sink})));
    terminal(publish("kafka:orders").await, "\"kafka\" is not supported");
    terminal(publish("sqs:").await, "sqs:NAME_OR_URL");
    #[cfg(not(feature = "aws"))]
    terminal(publish("sqs:orders").await, "--features aws");
}
