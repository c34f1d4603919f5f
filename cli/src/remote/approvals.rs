//! `convoke approve` and `convoke deny`.

use clap::Args;
use convoke_runtime::{ApprovalView, TaskId};
use serde_json::{Value, json};

use super::{Remote, RemoteArgs};
use crate::say::{self, printable};
use crate::stop::Stop;

#[derive(Args)]
pub struct AnswerArgs {
    /// The task that waits, or a run with one approval waiting in it or under it
    id: String,
    /// Goes on record with the answer
    #[arg(long, short = 'm', value_name = "TEXT")]
    comment: Option<String>,
    /// Approve with this argument changed, if it is editable. VALUE is JSON, or else text
    #[arg(long, value_name = "KEY=VALUE", value_parser = edit)]
    set: Vec<(String, String)>,
    /// Refuse unless the approval has this digest, as a notice gave it
    #[arg(long)]
    digest: Option<String>,
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

fn edit(written: &str) -> Result<(String, String), String> {
    let (key, value) = written.split_once('=').ok_or("write it like amount=120")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub async fn answer(server: &Remote, args: &AnswerArgs, approves: bool) -> Result<(), Stop> {
    let (verb, question, done) = match approves {
        true => ("approve", "Approve this?", "approved"),
        false => ("deny", "Deny this?", "denied"),
    };
    let approval = find(server, args.id.trim()).await?;
    say::aside(describe(&approval));
    let read = |(key, typed): &(String, String)| {
        let is_text = approval.args[key].is_string();
        let value =
            serde_json::from_str(typed).ok().filter(|it: &Value| !is_text || it.is_string());
        (key.clone(), value.unwrap_or_else(|| typed.as_str().into()))
    };
    let set = Value::from_iter(args.set.iter().map(read));
    if !args.set.is_empty() {
        say::aside(format!("{:>8}  {}", "but with", printable(&set.to_string())));
    }
    say::confirm(question, args.yes)?;
    let verdict = json!({ "digest": args.digest.as_ref().unwrap_or(&approval.digest), "comment": args.comment, "set": set });
    server.post::<()>(&["approvals", &approval.task_id, verb], verdict).await?;
    let text = format!("{done} {}", printable(&approval.task_id));
    say::report(json!({ "taskId": approval.task_id, "approved": approves }), text)
}

/// The approvals that wait in a run, or under it.
pub async fn waiting(server: &Remote, run: impl ToString) -> Result<Vec<ApprovalView>, Stop> {
    server.get(&["workflow", &run.to_string(), "approvals"], &[]).await
}

async fn find(server: &Remote, id: &str) -> Result<ApprovalView, Stop> {
    if id.parse::<TaskId>().is_ok() {
        return server.get(&["approvals", id], &[]).await;
    }
    let mut waiting = waiting(server, id).await?;
    if waiting.len() > 1 {
        waiting.iter().for_each(|approval| say::aside(describe(approval)));
        return Err(Stop::Refused(format!(
            "{} approvals wait: give one's task in place of the run",
            waiting.len()
        )));
    }
    waiting.pop().ok_or_else(|| Stop::Refused(format!("no approval waits in run {id}")))
}

pub fn describe_with_command(approval: &ApprovalView) -> String {
    let task = printable(&approval.task_id);
    format!("it waits for `convoke approve {task}`, or `deny`:\n{}", describe(approval))
}

/// All that the answer is bound to, uncut. Data is shown as JSON, so it cannot pose as a field.
pub fn describe(approval: &ApprovalView) -> String {
    let ApprovalView { task_id, workflow, reference, prompt, tool, args, output, .. } = approval;
    let json = |value: &Value| (!value.is_null()).then(|| value.to_string());
    let fields = [
        ("task", Some(task_id.clone())),
        ("step", Some(format!("{reference} of {workflow}"))),
        ("asks", prompt.as_str().map(str::to_owned).or_else(|| json(prompt))),
        ("tool", tool.clone()),
        ("with", json(args)),
        ("editable", Some(approval.editable.join(", ")).filter(|keys| !keys.is_empty())),
        ("result", output.as_ref().and_then(json)),
        ("expires", approval.expires_at.map(say::time)),
    ];
    let line =
        |(name, text): (&str, Option<String>)| Some(format!("{name:>8}  {}", printable(&text?)));
    fields.into_iter().filter_map(line).collect::<Vec<_>>().join("\n")
}
