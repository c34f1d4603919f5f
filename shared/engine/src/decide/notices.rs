//! Notices that a run owes to webhooks and event buses. A repeat of one does no harm.

use convoke_calls::{Millis, Outcome};

use crate::decide::{Decision, ROUND};
use crate::log::Event;
use crate::state::{Intent, Json, Listener, Recipient, Run, Stage};

/// The wait between tries doubles from a second up to `ROUND`, so these take about half an hour.
const MOST_TRIES: u32 = 36;

impl Run {
    pub fn subscribers(&self) -> impl Iterator<Item = &str> {
        self.subscribers.keys().map(String::as_str)
    }

    fn stage(&self) -> Stage {
        let (asking, question) = self.question().map(|(task, it)| (task, it.id)).unzip();
        let is_passed_on = asking.is_some_and(|task| self.tasks[task].delegation.is_some());
        Stage { ended: self.ended, asking, question: question.filter(|_| is_passed_on) }
    }
}

impl Decision<'_> {
    /// Records a message in the run's A2A history. It affects no decision.
    pub fn record_message(&mut self, message: Json) {
        self.emit(Event::MessageRecorded(message));
    }

    pub fn subscribe(&mut self, subscriber: &str) {
        self.emit(Event::Subscribed(subscriber.to_owned()));
    }

    pub fn unsubscribe(&mut self, subscriber: &str) {
        if self.run.subscribers.contains_key(subscriber) {
            self.emit(Event::Unsubscribed(subscriber.to_owned()));
        }
    }

    /// Drops every notice that the run has yet to deliver to subscribers and listeners.
    pub fn drop_notices(&mut self) {
        for subscriber in self.run.subscribers().map(str::to_owned).collect::<Vec<_>>() {
            self.unsubscribe(&subscriber);
        }
        let owed = self.run.calls.iter().filter(|(_, call)| call.intent.is_for_a_listener());
        for number in owed.map(|(&number, _)| number).collect::<Vec<_>>() {
            self.emit(Event::Answered(number));
        }
    }

    pub(crate) fn notify_listeners(&mut self) {
        let (status, ended, reopenings) = (self.run.status, self.now(), self.run.reopenings);
        for Listener { name, statuses } in self.run.start.listeners.clone() {
            if statuses.is_empty() || statuses.contains(&status) {
                self.deliver(Recipient::Listener { name, status, ended, reopenings }, 0);
            }
        }
    }

    pub(crate) fn deliver(&mut self, to: Recipient, tries: u32) {
        let doubled = |doublings| Millis::saturating_pow(2, doublings).saturating_mul(1000);
        let after = tries.checked_sub(1).map_or(0, doubled).min(ROUND);
        self.emit(Event::Called(None, Intent::Deliver { to, tries, after }));
    }

    /// Each subscriber has one delivery in flight at a time, so that an old state never overtakes a
    /// newer one.
    pub(crate) fn notify_subscribers(&mut self) {
        if self.run.subscribers.is_empty() {
            return;
        }
        let (run, stage) = (&*self.run, self.run.stage());
        let is_served = |id: &str| run.calls.values().any(|call| call.intent.is_delivery_to(id));
        let behind =
            run.subscribers.iter().filter(|(id, last)| **last != Some(stage) && !is_served(id));
        for id in behind.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.deliver(Recipient::Subscriber(id, stage), 0);
        }
    }

    pub(crate) fn take_delivery(&mut self, to: Recipient, tries: u32, outcome: &Outcome) {
        let is_transient = matches!(outcome, Outcome::Failed(failure) if failure.is_transient());
        let tries_again = is_transient && tries + 1 < MOST_TRIES;
        match to {
            Recipient::Subscriber(id, _) if tries_again => {
                self.deliver(Recipient::Subscriber(id, self.run.stage()), tries + 1)
            }
            Recipient::Subscriber(id, stage) => self.emit(Event::SubscriberNotified(id, stage)),
            Recipient::Approvers(_) | Recipient::Listener { .. } if tries_again => {
                self.deliver(to, tries + 1)
            }
            Recipient::Approvers(_) | Recipient::Listener { .. } => {}
        }
    }
}
