//! The promises that every back end keeps, as tests. Each expects an empty back end, panics at a
//! broken promise, and returns any error from a port.

pub mod board;
pub mod claims;
pub mod documents;
pub mod index;
pub mod log;
pub mod queues;
mod support;
pub mod totals;
pub mod wake;

pub use support::{Dice, run};

/// Declares a test for each promise about storage. Each gets the given attributes, and is run by
/// `$with_backend`, an `async fn(impl AsyncFnOnce(&Backend) -> PortResult<()>)`.
#[macro_export]
macro_rules! storage_contract {
    ($(#[$attribute:meta])+ $with_backend:ident) => {
        $crate::storage_contract! { [$(#[$attribute])+] $with_backend
            board::offers_come_oldest_first_and_hide_until_their_time
            board::an_offer_is_its_four_fields_and_stays_single
            board::a_removed_offer_does_not_come_back
            board::racing_workers_get_different_offers
            board::a_long_queue_is_served_past_its_hidden_offers
            claims::a_lease_keeps_others_out_until_it_ends
            claims::a_writer_that_lost_its_lease_can_neither_renew_nor_record
            claims::a_late_writer_that_nobody_replaced_still_records
            claims::a_recorded_outcome_answers_every_later_taker
            claims::racing_takers_have_one_winner
            claims::an_outcome_and_a_takeover_never_both_succeed
            claims::forgetting_leaves_other_claims_alone
            claims::erasing_a_runs_claims_leaves_anothers
            documents::a_deleted_document_can_be_made_again
            documents::a_document_is_replaced_only_at_its_version
            documents::racing_updates_lose_nothing
            documents::a_document_grows_large_and_shrinks_again
            documents::odd_keys_name_different_documents
            index::the_latest_summary_stands_until_it_is_removed
            index::a_summary_comes_back_whole
            index::random_searches_mean_what_search_says
            index::the_oldest_runs_come_first_and_only_so_many
            log::commits_are_read_back_in_order_from_any_number
            log::racing_appends_have_one_winner
            log::bodies_may_be_empty_or_huge
            log::a_long_log_is_read_whole
            log::erased_commits_keep_their_numbers
            log::a_page_is_no_longer_than_it_must_be
            log::a_commit_is_rewritten_unless_it_is_erased
            totals::a_dropped_label_leaves_its_costs_under_none
            totals::each_cost_is_counted_once_and_outlasts_its_run
            totals::racing_and_long_summaries_lose_and_repeat_nothing
            wake::a_run_is_due_from_its_time_on
            wake::an_older_version_changes_nothing
            wake::an_append_sets_the_record_at_the_next_version
            wake::a_losing_append_does_not_postpone_the_winners_record
            wake::every_due_run_is_listed
        }
    };
    ($attributes:tt $with_backend:ident $($port:ident::$promise:ident)+) => {
        $($crate::storage_contract! { one $attributes $with_backend $port $promise })+
    };
    (one [$($attribute:tt)+] $with_backend:ident $port:ident $promise:ident) => {
        $($attribute)+
        async fn $promise() {
            $with_backend($crate::contract::$port::$promise).await;
        }
    };
}
