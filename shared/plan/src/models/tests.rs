use super::*;
use crate::{Limits, Plan, flow_definition};

fn fitted(model: &str, tuning: Tuning) -> Tuning {
    tuning.fitted(Model::named(model))
}

#[test]
fn every_row_of_the_list_can_be_read() {
    assert!(listing::ROWS.len() > 500);
    for model in listing::ROWS.keys() {
        let listing = Model::named(model).listing.unwrap_or_else(|| panic!("{model}"));
        assert!(listing.price.amounts().all(|usd| usd > 0.0), "{model}");
    }
}

#[test]
fn a_users_price_comes_first_and_no_price_is_guessed() {
    let overrides =
        ["openai/gpt-4o", "ollama/*"].map(|it| (it.to_owned(), Price::default())).into();
    let output = |model| Price::of(model, &overrides).map(|price| price.rates_at(1).output);
    assert_eq!(["openai/gpt-4o", "ollama/any"].map(output), [Some(0.0); 2]);
    assert_eq!(output("Anthropic/claude-haiku-4-5-20991001"), Some(5.0));
    assert_eq!(output("openrouter/anthropic/claude-haiku-4.5"), Some(5.0));
    assert_eq!(output("google_gemini/gemini-3.5-flash"), Some(9.0));
    assert_eq!(output("openai/gpt-4o-2024-05-13"), Some(15.0));
    assert_eq!(["openai/gpt-6-next", "local/gpt-6-luna", "gpt-4o"].map(output), [None; 3]);
}

#[test]
fn a_long_prompt_pays_its_tier() {
    let price = Price::of("anthropic/claude-haiku-5-5", &Default::default()).unwrap();
    let rates = |tokens| (price.rates_at(tokens).input, price.rates_at(tokens).cached_input);
    assert_eq!([100_000, 100_001].map(rates), [(0.1, Some(0.01)), (0.5, Some(0.05))]);
}

#[test]
fn a_family_is_found_wherever_its_model_is_served() {
    let takes_temperature = |model| {
        fitted(model, Tuning { temperature: Some(0.0), ..Tuning::default() }).temperature.is_some()
    };
    for model in [
        "anthropic/claude-sonnet-5",
        "anthropic/claude-opus-4-7-20260416",
        "anthropic/claude-lyric-7",
        "openrouter/anthropic/claude-haiku-5.5",
        "bedrock/arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5-5",
        "azure/gpt-6.2-sol",
        "openai/gpt-5-2025-08-07",
        "openai/o3",
    ] {
        assert!(!takes_temperature(model), "{model}");
    }
    for model in [
        "anthropic/claude-opus-4-20250514",
        "anthropic/kimi-k3",
        "openai/gpt-5.2-2025-12-11",
        "openai/gpt-4o-mini",
        "ollama/gpt-oss:20b",
        "ollama/solo3",
    ] {
        assert!(takes_temperature(model), "{model}");
    }
}

#[test]
fn thinking_is_asked_for_as_each_model_takes_it() {
    let thinking = |model, effort, thinking_tokens, max_tokens| {
        let it = fitted(model, Tuning { effort, thinking_tokens, max_tokens, ..Tuning::default() });
        (it.effort.map(Effort::as_str), it.thinking_tokens, it.max_tokens)
    };
    let (haiku, off) = ("anthropic/claude-haiku-4-5", Some(Effort::Off));
    assert_eq!(thinking(haiku, None, None, None), (None, None, Some(8192)));
    assert_eq!(thinking(haiku, None, Some(500), None), (Some("low"), Some(1024), Some(8692)));
    assert_eq!(
        thinking(haiku, None, Some(9000), Some(4000)),
        (Some("high"), Some(3000), Some(4000))
    );
    assert_eq!(thinking(haiku, Some(Effort::High), None, Some(500)), (None, None, Some(500)));
    let sonnet = "anthropic/claude-sonnet-5";
    assert_eq!(thinking(sonnet, None, Some(5000), None), (Some("medium"), None, Some(32_000)));
    assert_eq!(thinking(sonnet, off, None, None), (Some("none"), None, Some(8192)));
    assert_eq!(thinking("openai/gpt-6-astra", off, None, None), (Some("low"), None, Some(32_000)));
    assert_eq!(thinking("openai/gpt-4o", Some(Effort::Low), None, None), (None, None, Some(8192)));
    assert_eq!(thinking("bedrock/any", None, Some(5000), None), (None, None, None));
}

#[test]
fn what_cannot_apply_and_what_is_ending_are_warned_of_in_place() {
    let yaml = "model: [anthropic/claude-sonnet-5-5, openai/gpt-4.1-mini]\nsteps:\n\
                - {id: a, type: agent, goal: Go, temperature: 0}\n\
                - {id: b, type: llm_call, prompt: Go, model: openai/gpt-6-luna, temperature: 0, effort: none}\n\
                - {id: c, type: task, task_type: LLM_TEXT_COMPLETE, \
                   input: {llmProvider: openai, model: gpt-4.1-mini, prompt: Go, topK: 5, presencePenalty: 1}}";
    let written = flow_definition("f", yaml).unwrap();
    let (_, warnings) = Plan::check(&written, &Default::default(), &Limits::default()).unwrap();
    let warnings: Vec<_> =
        warnings.iter().map(|it| format!("{}: {}", it.place, it.message)).collect();
    assert_eq!(
        warnings,
        [
            "steps[0].model: the last day of openai/gpt-4.1-mini is 2027-01-14: name a newer model",
            "steps[0].temperature: anthropic/claude-sonnet-5-5 does not take it, so it is left out",
            "steps[2].input.topK: openai/gpt-4.1-mini does not take it, so it is left out",
        ]
    );
}
