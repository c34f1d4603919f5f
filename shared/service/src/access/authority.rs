//! What a caller may do to one run, beyond what a route's scope says. An admin can register any
//! definition, so these checks do not apply to admins. Nobody else may get around a definition.

use convoke_engine::{Rerun, Run, TaskId, TaskNo};
use convoke_plan::TaskKind;
use convoke_plan::{Kind, Plan};
use convoke_runtime::runs::Runs;
use convoke_runtime::{Error, Identity, Scope};

fn is_governed(run: &Run) -> bool {
    run.inheritance.is_pinned || !run.inheritance.hooks.is_empty()
}

fn needs_admin(caller: &Identity, why: Option<&str>) -> Result<(), Error> {
    match why.filter(|_| !caller.may(Scope::Admin)) {
        Some(why) => Err(Error::Forbidden(format!("{why}, so it needs the scope admin"))),
        None => Ok(()),
    }
}

pub(crate) fn check_skip(caller: &Identity, run: &Run) -> Result<(), Error> {
    let why = "a skip in a flow, or under hooks, could lead around an approval";
    needs_admin(caller, is_governed(run).then_some(why))
}

pub(crate) fn check_restart(caller: &Identity, run: &Run) -> Result<(), Error> {
    let why = "running a child again would repeat what its parent was allowed once";
    // A fork of a child has no origin, but keeps its depth.
    let is_child =
        run.start.origin.is_some() || run.start.forked_from.is_some() && run.start.depth > 0;
    needs_admin(caller, (is_governed(run) && is_child).then_some(why))
}

pub(crate) fn check_rerun(caller: &Identity, run: &Run, rerun: &Rerun) -> Result<(), Error> {
    check_restart(caller, run)?;
    let is_own_root = run.start.origin.is_none() && run.inheritance.context.actor == *caller.actor;
    needs_admin(
        caller,
        if rerun.task_input.is_some() {
            Some("a `taskInput` could send the task's secrets elsewhere")
        } else if rerun.input.is_some() && (rerun.from.is_some() || !is_own_root) {
            Some("new input is checked only from the top of a run that you started")
        } else {
            None
        },
    )
}

/// A task that does not exist or has ended is left to the engine.
pub(crate) fn check_update(
    caller: &Identity,
    run: &Run,
    plan: &Plan,
    task: TaskNo,
) -> Result<(), Error> {
    let open = run.tasks.get(task).filter(|task| task.is_open());
    let Some(node) = open.and_then(|task| run.node(plan, task).ok()) else { return Ok(()) };
    let scope = match node.kind {
        Kind::Wait | Kind::Human => Scope::Run,
        Kind::Simple => Scope::Work,
        _ if node.async_complete => Scope::Work,
        _ => Scope::Admin,
    };
    let (kind, name) = (node.kind.task_kind().name(), scope.name());
    let refusal = || Error::Forbidden(format!("updating a {kind} task needs the scope {name}"));
    caller.may(scope).then_some(()).ok_or_else(refusal)
}

/// Only an admin may go on from `task` if an earlier child had an approval, since reusing that
/// child's result would reuse the approval.
pub(crate) async fn check_earlier_approvals(
    caller: &Identity,
    runs: &Runs,
    task: TaskId,
) -> Result<(), Error> {
    if caller.may(Scope::Admin) {
        return Ok(());
    }
    let asked = |run: &Run, _: &Plan| run.tasks.iter().any(|it| it.kind() == TaskKind::Approval);
    for child in runs.read(task.run, |run, _| run.children_before(task.task)).await? {
        let has_approval = match runs.walk(child, false, asked).await {
            Err(Error::NotFound(_)) => false,
            walked => walked?.contains(&true),
        };
        let why = "an approval in an earlier child was for one go, and would not be asked again";
        needs_admin(caller, has_approval.then_some(why))?;
    }
    Ok(())
}
