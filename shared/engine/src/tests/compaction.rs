//! An agent whose history outgrows its model's context.

use super::*;

/// gpt-4 has a context of 8,192 tokens, so a history has about 20,000 bytes.
fn reader(settings: &str) -> Story {
    let yaml = format!(
        "steps:\n- {{id: work, type: agent, goal: Read it all., model: openai/gpt-4, \
         max_iterations: 200, tools: [{{name: read, worker: read}}], {settings}}}"
    );
    Story::flow(&yaml, json!({ "chat": [{ "role": "system", "content": "Be exact." }] }))
}

impl Story {
    fn reads(&mut self, note: &str, pages: &[String]) {
        self.calls_tools(&vec![("read", json!({ "note": note })); pages.len()]);
        for (index, page) in pages.iter().enumerate() {
            self.complete(&format!("work:tool{}", index + 1), json!({ "page": page }));
        }
    }

    fn is_refused(&mut self, reference: &str) {
        let failure =
            Failure::terminal("prompt is too long").with_output(json!({ "too_long": true }));
        self.answer(reference, Outcome::Failed(failure));
    }

    fn is_summarizing(&self) -> bool {
        self.open().iter().any(|task| task.starts_with("work:summary"))
    }

    fn request_for_summary(&self) -> Value {
        self.run.model_request(&self.plan, self.task("work:summary")).to_json()
    }
}

fn page(number: usize, bytes: usize) -> String {
    format!("<{number}>{}</{number}>", "é".repeat(bytes / 2))
}

#[test]
fn a_history_that_fits_is_shown_whole_and_stores_no_window() {
    let mut story = reader("");
    story.reads("", &[page(1, 5000)]);
    assert!(story.results()[0].contains(&page(1, 5000)));
    assert_eq!(story.task("work:model").spec.input.get("window"), None);
}

#[test]
fn huge_results_share_half_of_the_room_and_keep_both_ends() {
    let mut story = reader("");
    story.reads("", &[page(1, 900_000), page(2, 100), page(3, 30_000)]);
    let results = story.results();
    assert!(results[1].contains(&page(2, 100)));
    for (number, result) in [(1, &results[0]), (3, &results[2])] {
        let marks = [format!("<{number}>"), "are left out here".into(), format!("</{number}>")];
        assert!(marks.iter().all(|mark| result.contains(mark)), "{result}");
        assert!((4000..5500).contains(&result.len()), "{}", result.len());
    }
    story.says("work:model", "Done.");
    assert_eq!(story.run.output["messages"][2]["content"], results[0]);
    assert!(
        story.run.evidence(&story.plan).iter().any(|it| it["result"].to_string().len() > 900_000)
    );
}

#[test]
fn old_results_go_first_and_seldom_so_that_the_prefix_stays_cached() {
    let (mut story, mut changes) = (reader(""), 0);
    story.reads("", &["A-17".into()]);
    for number in 0..20 {
        let before = story.request()["messages"].as_array().unwrap().clone();
        story.reads("", &[page(number, 3000)]);
        let (request, results) = (story.request(), story.results());
        assert!(results[0].contains("A-17") && results[number + 1].contains(&page(number, 3000)));
        assert!(request["messages"].to_string().len() < 24_000 && !story.is_summarizing());
        changes += usize::from(!request["messages"].as_array().unwrap().starts_with(&before));
    }
    assert!((2..=5).contains(&changes), "{changes}");
    assert!(story.results()[1].contains("removed to make room"));
}

#[test]
fn a_summary_takes_the_place_of_whole_turns_and_is_no_turn() {
    let mut story =
        reader("messages: '{{trigger.chat}}', max_tokens: 50, output_schema: {type: string}");
    let mut summaries = 0;
    for number in 0..30 {
        story.reads(&page(number, 3000), &["a".into(), "b".into()]);
        while story.is_summarizing() {
            let request = story.request_for_summary();
            let text = request["messages"][0]["content"].as_str().unwrap();
            assert!(text.contains("Read it all.") && !text.contains(&format!("<{number}>")));
            assert_eq!(text.contains("Notes "), summaries > 0);
            assert!(request["max_tokens"].is_null() && request["output_schema"].is_null());
            summaries += 1;
            story.says("work:summary", &format!("Notes {summaries}."));
        }
        let request = story.run.model_request(&story.plan, story.task("work:model"));
        assert!(
            request
                .into_call()
                .unwrap()
                .prompt
                .messages()
                .iter()
                .flat_map(|it| it.results())
                .all(|it| !it.has_failed())
        );
    }
    let messages = story.request()["messages"].clone();
    assert_eq!([&messages[0]["content"], &messages[1]["content"]], ["Be exact.", "Read it all."]);
    assert!(messages[2]["content"].as_str().unwrap().ends_with(&format!("Notes {summaries}.")));
    assert!((5..=10).contains(&summaries), "{summaries}");
    story.says("work:model", "Done.");
    assert_eq!(story.run.output["iterations"], 31);
    assert_eq!(story.run.output["tools_called"].as_array().unwrap().len(), 60);
}

#[test]
fn a_refusal_shrinks_the_room_for_good_and_repeats_no_tool() {
    let mut story = reader("retries: 0");
    (0..4).for_each(|number| story.reads("", &[page(number, 3000)]));
    story.is_refused("work:model");
    for number in 4..8 {
        assert!(story.results().concat().len() < 9000);
        assert!(story.results()[number - 1].contains(&page(number - 1, 3000)));
        story.reads("", &[page(number, 3000)]);
    }
    story.says("work:model", "Done.");
    story.has_ended(RunStatus::Completed, "");
    assert_eq!(story.run.output["tools_called"].as_array().unwrap().len(), 8);
}

#[test]
fn what_cannot_be_made_to_fit_fails_in_the_providers_words() {
    let mut story = reader("");
    story.reads("", &[page(1, 9000)]);
    for _ in 0..10 {
        if story.run.status == RunStatus::Running {
            story.is_refused("work:model");
        }
    }
    story.has_ended(RunStatus::Failed, "prompt is too long");
}

#[test]
fn an_answer_that_will_not_do_is_corrected_twice_and_no_more() {
    let mut story = reader("");
    let may_correct = |story: &Story| {
        let request = story.run.model_request(&story.plan, story.task("work:model"));
        matches!(
            request.purpose,
            convoke_calls::model::flow::Purpose::Turn { may_correct: true, .. }
        )
    };
    for _ in 0..2 {
        assert!(may_correct(&story));
        story.answer(
            "work:model",
            Outcome::Completed(json!({ "content": "{}", "fault": "no total" })),
        );
    }
    assert!(!may_correct(&story));
    assert!(story.request()["messages"][4]["content"].as_str().unwrap().contains("no total"));
}

fn with_fallback() -> Story {
    let yaml = "steps: [{id: work, type: agent, goal: Read., model: [openai/gpt-4, b/two], \
                retries: 1, tools: [{name: read, worker: read}]}]";
    let mut story = Story::flow(yaml, json!({}));
    story.reads("", &[page(1, 9000)]);
    story
}

#[test]
fn the_room_shrinks_only_when_no_model_will_answer() {
    let is_whole = |story: &Story| story.results()[0].contains(&page(1, 9000));
    let mut story = with_fallback();
    story.is_refused("work:model");
    assert!(story.request()["model"] == "b/two" && is_whole(&story));
    story.answer("work:model", Failure::terminal("no key"));
    assert!(story.request()["model"] == "openai/gpt-4" && !is_whole(&story));

    let mut story = with_fallback();
    story.answer("work:model", Failure::retryable("503"));
    story.is_refused("work:model");
    assert!(story.request()["model"] == "openai/gpt-4" && is_whole(&story));
}

fn with_server(model: &str, input: Value) -> Story {
    let yaml = format!(
        "steps: [{{id: work, type: agent, goal: Go., model: {model}, max_iterations: 99, \
         messages: '{{{{trigger.chat}}}}', tools: [{{mcp: 'http://a.test'}}]}}]"
    );
    let mut story = Story::flow(&yaml, input);
    story.answer("work:discover1", Outcome::Completed(json!({ "tools": [{ "name": "it" }] })));
    story
}

impl Story {
    fn is_given(&mut self, result: Value) {
        self.calls_tools(&[("it", json!({}))]);
        self.answer("work:tool1", Outcome::Completed(result));
    }
}

#[test]
fn a_removed_error_is_still_an_error_and_a_small_result_stays_whatever_came_with_it() {
    let mut story = with_server("openai/gpt-4", json!({}));
    let text = |text: String| json!([{ "type": "text", "text": text }]);
    story.is_given(json!({ "content": text(page(0, 3000)), "isError": true }));
    story.is_given(json!({ "content": text("A-17".into()), "more": page(0, 3000) }));
    (0..8).for_each(|number| story.is_given(json!({ "content": text(page(number, 3000)) })));
    let results = story.results();
    assert!(results[0].starts_with("![This call gave an error") && results[1] == "A-17");
    assert!(results[2].starts_with("[This call was made"));
}

#[test]
fn of_many_files_those_that_fit_are_shown() {
    let mut story = with_server("openai/gpt-4o", json!({}));
    let image = json!({ "type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png" });
    story.is_given(json!({ "content": vec![image; 9] }));
    assert_eq!(story.request()["messages"][2]["attachments"].as_array().unwrap().len(), 6);
    assert!(story.results()[0].contains("room to show 6 of its 9 files"));
}

#[test]
fn given_messages_are_tried_whole_and_a_file_that_goes_is_named() {
    let file = json!({ "url": "https://a.test/1.pdf", "filename": "deal.pdf" });
    let chat = json!([{ "role": "user", "content": page(1, 30_000), "attachments": [file] }]);
    let mut story = with_server("openai/gpt-4", json!({ "chat": chat }));
    assert_eq!(story.request()["messages"][0], chat[0]);
    story.is_refused("work:model");
    story.says("work:summary", "Notes.");
    assert!(story.request()["messages"].to_string().contains("no longer shown: deal.pdf"));
}
