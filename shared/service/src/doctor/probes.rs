//! Small runs that take the same path as real ones, and are then removed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Run, RunId, RunStatus};
use convoke_runtime::launch::{Launcher, Lineage};
use convoke_runtime::runs::Runs;
use convoke_runtime::stores::Catalog;
use convoke_runtime::{A2A_PATH, Error, Identity, Model, Runtime, Settings, StartRequest};
use futures_util::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::finding::{Finding, Health};
use crate::control::{Controls, Erasures};
use crate::definitions::PROBE_AGENT;

/// On AWS, so much goes through the bucket, and to the large worker.
const LARGE_BYTES: usize = 600 << 10;
const MOST_MODELS: usize = 20;
/// It leaves room for a model that thinks first.
const TOKENS: u32 = 2048;

pub(super) struct Probes {
    caller: Arc<Identity>,
    runs: Runs,
    launcher: Launcher,
    catalog: Arc<Catalog>,
    settings: Arc<Settings>,
    controls: Controls,
    erasures: Erasures,
    is_scripted: bool,
}

struct InUse {
    /// Each list of fallbacks.
    lists: BTreeSet<Vec<String>>,
    with_tools: BTreeSet<String>,
}

impl Probes {
    pub fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            runs: runtime.runs(&caller.namespace),
            launcher: runtime.launcher(caller),
            catalog: runtime.catalog(),
            settings: runtime.settings(),
            controls: Controls::new(runtime, caller),
            erasures: Erasures::new(runtime, caller),
            is_scripted: runtime.is_scripted(),
        }
    }

    /// Between them they use every function, every queue of runs, the table and the bucket.
    pub(super) async fn probe_runs(&self, patience: Duration) -> Vec<Finding> {
        let task = |kind, input| json!({ "type": kind, "inputParameters": input });
        let timer = task("WAIT", json!({ "duration": "1s" }));
        let child = json!({ "name": "convoke_doctor", "workflowDefinition": definition(timer) });
        let sum = task("JSON_JQ_TRANSFORM", json!({ "queryExpression": "1 + 1" }));
        let own = format!("{A2A_PATH}/{PROBE_AGENT}");
        let ask = |text| task("AGENT", json!({ "agentUrl": own, "text": text }));
        let noise = (0..LARGE_BYTES.min(self.settings.limits.payload_bytes / 8) / 32)
            .map(|_| uuid::Uuid::new_v4().simple().to_string());
        let large = match self.settings.serves_agents {
            true => ask(noise.collect()),
            false => task("NOOP", json!({ "text": noise.collect::<String>() })),
        };
        let mut probes = vec![
            (
                "runs",
                "one with a child and a timer completed",
                json!({ "type": "SUB_WORKFLOW", "subWorkflowParam": child }),
            ),
            ("expressions", "a jq program ran", sum),
            ("large data", "a run stored it, and read it back", large),
        ];
        if self.settings.serves_agents {
            probes.push(("delegation", "one of its own agents answered", ask("Hello".to_owned())));
        }
        let mut findings = Vec::new();
        for (check, if_well, task) in probes {
            findings.push(async move {
                match self.probe(task, patience).await.unwrap_or_else(|why| Err(why.to_string())) {
                    Ok(()) => Finding::new(check, Health::Ok, if_well),
                    Err(why) => Finding::new(check, Health::Failed, why),
                }
            });
        }
        join_all(findings).await
    }

    pub(super) async fn probe_models(&self, patience: Duration) -> Result<Vec<Finding>, Error> {
        if self.is_scripted {
            let why = "a script answers for them, so none was tried: serve without --offline";
            return Ok(vec![Finding::new("models", Health::Warning, why)]);
        }
        let InUse { lists, with_tools } = self.models_in_use().await?;
        let models = BTreeSet::from_iter(lists.iter().flatten());
        let probes = models.iter().take(MOST_MODELS).map(async |&model| {
            let verdict = self.probe_model(model, with_tools.contains(model), patience).await;
            verdict.map(|verdict| (model, verdict))
        });
        let verdicts = BTreeMap::from_iter(try_join_all(probes).await?);
        let is_served =
            |list: &Vec<String>| list.iter().any(|it| verdicts.get(it).is_some_and(Result::is_ok));
        let findings = models.iter().map(|&model| {
            let has_stand_ins = lists.iter().filter(|list| list.contains(model)).all(is_served);
            let (health, detail) = match verdicts.get(model) {
                Some(Ok(None)) => (Health::Ok, "it answered".to_owned()),
                Some(Ok(Some(warning))) => (Health::Warning, format!("it answered, but {warning}")),
                Some(Err(why)) if has_stand_ins => {
                    (Health::Warning, format!("a fallback answers for it: {why}"))
                }
                Some(Err(why)) => (Health::Failed, why.clone()),
                None => (Health::Warning, format!("only the first {MOST_MODELS} are tried")),
            };
            Finding::new(format!("model {model}"), health, detail)
        });
        Ok(findings.collect())
    }

    /// It is offered a tool, since that is where many models refuse. A success may have a warning.
    async fn probe_model(
        &self,
        model: &str,
        needs_tools: bool,
        patience: Duration,
    ) -> Result<Result<Option<String>, String>, Error> {
        let (provider, name) = model.split_once('/').unwrap_or((model, ""));
        let ask = |tools: Value| {
            let messages = json!([{ "role": "user", "message": "Say OK." }]);
            let input = json!({ "llmProvider": provider, "model": name, "messages": messages, "tools": tools, "maxTokens": TOKENS });
            self.probe(json!({ "type": "LLM_CHAT_COMPLETE", "inputParameters": input }), patience)
        };
        Ok(match ask(json!([{ "name": "ping", "description": "Does nothing." }])).await? {
            Ok(()) => Ok(Model::end_warning(model)),
            Err(why) if needs_tools => Err(why),
            Err(why) => {
                ask(json!([])).await?.map(|()| Some(format!("not with a tool on offer: {why}")))
            }
        })
    }

    /// The default list of fallbacks, and those of the latest definitions. Nothing lists the
    /// namespaces, so these are of `default` and of those that `convoke.toml` names.
    async fn models_in_use(&self) -> Result<InUse, Error> {
        let (config, default) = (&self.settings.config, &self.settings.models);
        let named = config.triggers().map(|it| it.namespace).chain(config.namespaces.keys());
        let (mut lists, mut with_tools) = (BTreeSet::from([default.clone()]), BTreeSet::new());
        for namespace in BTreeSet::from_iter(named.chain([&self.caller.namespace])) {
            let release = self.catalog.current_release(namespace).await?;
            for name in release.workflows.keys() {
                let plan =
                    self.catalog.plan(&release.entry(name, None)?.hash, &release.hash).await?;
                for used in plan.model_uses(default) {
                    with_tools.extend(used.models.iter().filter(|_| used.has_tools).cloned());
                    lists.insert(used.models);
                }
            }
        }
        Ok(InUse { lists, with_tools })
    }

    async fn probe(&self, task: Value, patience: Duration) -> Result<Result<(), String>, Error> {
        let request = StartRequest { workflow_def: Some(definition(task)), ..Default::default() };
        let mut launch = match self.launcher.prepare(&request, Lineage::default()).await {
            Err(error) if error.is_refusal() => return Ok(Err(error.to_string())),
            prepared => prepared?,
        };
        launch.start.listeners.clear();
        let id = RunId::from(uuid::Uuid::now_v7());
        self.launcher.launch(id, &launch, true, None).await?;
        if !self.runs.wait(id, patience, Run::is_over).await? {
            self.controls.cancel(id, Some("the check ran out of time".to_owned())).await?;
            let seconds = patience.as_secs();
            return Ok(Err(format!(
                "run {id} did not end in {seconds} s: see the queues and the log"
            )));
        }
        let verdict = |run: &Run| match (run.status, run.tasks.last()) {
            (RunStatus::Completed, _) => Ok(()),
            (_, task) => Err(task.map_or("it did not begin", |task| task.why()).to_owned()),
        };
        let verdict = self.runs.read(id, |run, _| verdict(run)).await?;
        self.erasures.erase(id).await?;
        Ok(verdict)
    }
}

fn definition(mut task: Value) -> Value {
    task["name"] = "probe".into();
    task["taskReferenceName"] = "probe".into();
    task["taskDefinition"] = json!({ "name": "probe", "retryCount": 0 });
    json!({ "name": "convoke_doctor", "tasks": [task] })
}
