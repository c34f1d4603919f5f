//! What subscribers are owed.

use super::*;

impl Story {
    /// The one delivery that is owed, and its wait.
    fn delivery(&self) -> Option<(CallNo, Millis)> {
        let mut owed = self.run.calls.iter().filter_map(|(&number, call)| match call.intent {
            Intent::Deliver { after, .. } => Some((number, after)),
            _ => None,
        });
        owed.next().inspect(|_| assert_eq!(owed.next(), None))
    }

    fn delivered(&mut self, outcome: impl Into<Outcome> + Clone) {
        let (call, _) = self.delivery().unwrap();
        self.decide(|decision| decision.outcome(call, outcome.into()));
    }
}

#[test]
fn a_change_during_a_delivery_is_told_after_it() {
    let mut story = Story::of([simple("a")]);
    story.decide(|decision| decision.subscribe("hook"));
    let first = story.delivery();
    story.complete("a", json!({}));
    assert_eq!(story.delivery(), first);
    story.delivered(Outcome::Unchanged);
    assert!(story.delivery() > first && !story.run.is_over());
    story.delivered(Outcome::Unchanged);
    assert!(story.run.is_over());
}

#[test]
fn a_failing_receiver_is_tried_for_about_half_an_hour() {
    let mut story = Story::of([simple("a")]);
    story.decide(|decision| decision.subscribe("hook"));
    let mut waited = 0;
    while let Some((_, after)) = story.delivery() {
        waited += after;
        story.delivered(Failure::retryable("503"));
    }
    assert_eq!(waited / 60_000, 30);
}

#[test]
fn nothing_is_owed_to_a_subscriber_that_has_left() {
    let mut story = Story::of([simple("a")]);
    story.decide(|decision| decision.subscribe("hook"));
    story.decide(|decision| decision.unsubscribe("hook"));
    story.complete("a", json!({}));
    assert!(story.run.is_over());
}
