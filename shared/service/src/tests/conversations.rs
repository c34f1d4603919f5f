//! Threads and questions, in any weather.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::jobs::{Control, Job, THREAD};
use super::simulator::for_each_seed;
use super::state::State;
use super::weather::Weather;
use super::world::PATIENCE;
use super::*;
use crate::control::Owner;

/// In each turn a grandchild asks two questions at once. The turn's answer has both of theirs.
fn flows() -> Vec<Value> {
    let below = |flow| format!("{{id: below, type: subflow, flow_ref: {flow}}}");
    let talk = "{id: talk, type: agent, model: openai/gpt-4o-mini, system_prompt: '[]', \
        goal: '{{trigger.message}}', memory: true, retries: 20}";
    let answer = "{id: done, type: return, output: '{{steps.below.output.a.content}} {{steps.below.output.b.content}}'}";
    let asks = "{id: both, type: parallel, branches: {a: [{id: a, type: ask, prompt: 'A?'}], b: [{id: b, type: ask, prompt: 'B?'}]}}";
    let main = format!("{talk}, {}, {answer}", below("middle"));
    let all = [("main", main), ("middle", below("leaf")), ("leaf", asks.to_owned())];
    let flow = |(name, steps)| convoke_plan::flow_definition(name, &format!("steps: [{steps}]"));
    all.map(flow).map(Result::unwrap).into()
}

fn is_asking(state: &State) -> bool {
    state.audit.runs().any(|run| run.start.thread.is_some() && run.is_asking())
}

/// Sends some messages at once, and then one for each question. Gives all that it sent.
async fn converse(world: &mut World, rng: &mut Rng, is_steered: bool) -> BTreeSet<String> {
    let mut said = BTreeSet::new();
    let mut say = |world: &World, rng: &mut Rng| {
        let text = format!("m{}", said.len());
        for _ in 0..rng.usize(1..3) {
            world.memory.state().plan(rng.u64(..200), Job::Say(text.clone()));
        }
        said.insert(text);
    };
    (0..rng.u8(1..4)).for_each(|_| say(world, rng));
    for round in 0.. {
        if world.play_until(PATIENCE, is_asking).await {
            break;
        }
        assert!(round < 500, "the conversation never ends");
        let roots =
            Vec::from_iter(world.runs().await.into_iter().filter(|it| it.start.thread.is_some()));
        if is_steered && round < 4 && rng.bool() {
            let run = &roots[rng.usize(..roots.len())];
            let retry = Control::Retry { into_children: true };
            let control = if run.status.is_final() { retry } else { Control::Cancel };
            world.memory.state().plan(rng.u64(..200), Job::Control(run.id, control));
        }
        say(world, rng);
        let answered =
            |state: &State| state.audit.runs().map(|run| run.messages.len()).sum::<usize>();
        let before = answered(&world.memory.state());
        world.play_until(HOUR, |state| answered(state) > before || !is_asking(state)).await;
        // Now and then the next message comes while the answer is on its way.
        world.play(if round < 6 { rng.u64(..2_000) } else { HOUR }).await;
    }
    said
}

#[test]
fn each_message_is_in_its_thread_once_and_each_answer_reaches_its_question() {
    for_each_seed(20, async |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::empty(seed, Weather::random(&mut rng));
        world.install(&flows()).await;
        world.is_staffed = false;
        let is_steered = rng.bool();
        let said = converse(&mut world, &mut rng, is_steered).await;
        world.finish().await;

        let thread = world.session().threads().read("main", THREAD, Owner::default()).await;
        let thread = json!(thread.unwrap());
        let messages = thread["messages"].as_array().unwrap();
        let text = |message: &Value| message["content"].as_str().unwrap().to_owned();
        let mut heard = Vec::from_iter(messages.iter().filter(|it| it["role"] == "user").map(text));
        // A turn that was cancelled before it began is not kept.
        let unbegun = |run: &Run| run.start.thread.is_some() && run.recalls().is_none();
        let withdrawn = world.runs().await.into_iter().filter(unbegun);
        heard.extend(withdrawn.map(|run| run.start.input["message"].as_str().unwrap().to_owned()));
        heard.sort();
        assert_eq!(heard, Vec::from_iter(said), "{thread}");
        let mut last_end = 0;
        for turn in messages.chunk_by(|a, b| a["run"] == b["run"]) {
            let run = world.run(turn[0]["run"].as_str().unwrap().parse().unwrap()).await;
            let answer_to = |question: &str| {
                turn.iter().rposition(|it| it["content"] == question).map(|at| text(&turn[at + 1]))
            };
            if is_steered && run.status == RunStatus::Terminated {
                continue;
            }
            let answers = [answer_to("A?").unwrap(), answer_to("B?").unwrap()].join(" ");
            assert_eq!(run.output["content"], answers, "{thread}");
            // A turn's memory reaches past the record of the one before, which follows that one's own.
            assert!(is_steered || run.recalls() > Some(last_end), "{thread}");
            last_end = run.recalls().unwrap() + 1;
        }
    });
}
