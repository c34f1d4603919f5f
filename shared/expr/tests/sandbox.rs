//! The sandbox against real helper processes, which these tests find through Linux's `/proc`.
#![allow(clippy::unwrap_used)]

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use convoke_expr::Language::{self, Jq, Script};
use convoke_expr::{Fault, Job, Sandbox, SandboxLimits, serve_if_helper};
use serde_json::{Value, json};

/// Makes a copy of this executable act as the parent in a test about parents.
const ROLE: &str = "SANDBOX_TEST_ROLE";
const NEVER: Duration = Duration::from_secs(600);

macro_rules! named {
    ($($test:ident),* $(,)?) => { [$((stringify!($test), $test as fn())),*] };
}

fn main() {
    if env::var_os(ROLE).is_some_and(|role| role == "forgetful") {
        return assert_limit(patient().evaluate(&job(Jq, ".")), "must call `serve_if_helper`");
    }
    serve_if_helper();
    match env::var(ROLE).as_deref() {
        Ok("endless") => drop(Sandbox::new(SandboxLimits::default()).evaluate(&endless())),
        Ok("removed") => {
            fs::remove_file(env::current_exe().unwrap()).unwrap();
            assert_works(&patient());
        }
        _ => run_tests(),
    }
}

fn run_tests() {
    let filter = env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let tests = named![
        one_helper_that_inherits_no_variables_serves_job_after_job,
        an_endless_job_fails_alone,
        hungry_recursive_and_wordy_jobs_fail_alone,
        an_input_of_30_mib_fits,
        a_crowd_shares_a_bounded_number_of_helpers,
        in_a_function_all_jobs_share_one_helper_which_stays_in_its_group,
        endless_jobs_leave_room_and_a_killed_helper_fails_only_its_job,
        a_helper_that_died_while_idle_is_replaced,
        a_helper_ends_after_its_parent_is_killed,
        helpers_start_after_the_executable_is_removed,
        a_program_that_cannot_serve_is_told_so,
    ];
    for (name, test) in tests.into_iter().filter(|(name, _)| name.contains(&filter)) {
        test();
        assert_eq!(children(std::process::id()), [0; 0], "{name} left helpers behind");
        println!("test {name} ... ok");
    }
}

fn job(language: Language, source: &str) -> Job {
    Job { language, source: source.to_owned(), input: json!({"n": 1}) }
}

fn endless() -> Job {
    job(Script, "for (;;) {}")
}

fn patient() -> Sandbox {
    Sandbox::new(SandboxLimits { time: NEVER, ..SandboxLimits::default() })
}

fn assert_works(sandbox: &Sandbox) {
    assert_eq!(sandbox.evaluate(&job(Jq, ".n, debug.n + 1")), Ok(json!([1, 2])));
    assert_eq!(sandbox.evaluate(&job(Script, "console.log(1); $.n + 1")), Ok(json!(2)));
}

fn assert_limit(outcome: Result<Value, Fault>, named: &str) {
    assert!(
        matches!(&outcome, Err(Fault::Limit(why)) if why.contains(named)),
        "{named}: {outcome:?}"
    );
}

/// A process's state letter, parent and ticks of user time.
fn status(process: u32) -> Option<(String, u32, u32)> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    Some((fields[0].to_owned(), fields[1].parse().ok()?, fields[11].parse().ok()?))
}

fn children(parent: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter(|id| status(*id).is_some_and(|status| status.1 == parent)).collect()
}

/// The children that have worked long enough to be inside an endless job.
fn wait_for_spinning(parent: u32, count: usize) -> Vec<u32> {
    let spinning = || -> Vec<u32> {
        let is_spinning = |id: &u32| status(*id).is_some_and(|status| status.2 >= 10);
        children(parent).into_iter().filter(is_spinning).collect()
    };
    wait_until("helpers are busy", || spinning().len() == count);
    spinning()
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

fn kill(process: u32) {
    let command = format!("kill -9 {process}");
    assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
}

fn in_role(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(ROLE, role).stdin(Stdio::null());
    command
}

/// A slow job retires its helper, and on a loaded machine any job may be slow.
fn idle_helper(sandbox: &Sandbox) -> u32 {
    let helpers = || children(std::process::id());
    wait_until("a helper is idle", || {
        assert_works(sandbox);
        helpers().len() == 1
    });
    helpers()[0]
}

fn one_helper_that_inherits_no_variables_serves_job_after_job() {
    let sandbox = patient();
    assert!(children(std::process::id()).is_empty());
    wait_until("a helper is reused after an error", || {
        let helper = idle_helper(&sandbox);
        assert_eq!(sandbox.evaluate(&job(Script, "throw 'no'")), Err(Fault::Error("no".into())));
        idle_helper(&sandbox) == helper
    });
    let environment =
        fs::read_to_string(format!("/proc/{}/environ", idle_helper(&sandbox))).unwrap();
    let names = environment.split_terminator('\0').map(|entry| entry.split('=').next().unwrap());
    assert_eq!(names.collect::<Vec<_>>(), ["CONVOKE_EVALUATOR", "MIMALLOC_ARENA_RESERVE"]);
}

fn an_endless_job_fails_alone() {
    let time = Duration::from_millis(1500);
    let sandbox = Sandbox::new(SandboxLimits { time, ..SandboxLimits::default() });
    for job in [endless(), job(Jq, "def f: f; f")] {
        assert_limit(sandbox.evaluate(&job), "time limit of 1.5 s");
        assert_works(&sandbox);
    }
}

fn hungry_recursive_and_wordy_jobs_fail_alone() {
    let limits = SandboxLimits { time: NEVER, memory_bytes: 64 << 20, output_bytes: 1000 };
    let sandbox = Sandbox::new(limits);
    let memory = "memory limit of 64 MiB";
    for (language, source, limit) in [
        (Jq, r#""x" | reduce range(28) as $_ (.; . + .) | length"#, memory),
        (Jq, ".list[1e18] = 1", memory),
        (Script, "const all = []; for (;;) all.push('x'.repeat(1e6) + all.length)", memory),
        (Script, "let list; for (;;) list = {list}", memory),
        (Jq, "def f: [f]; f", "stack limit of 32 MiB"),
        (Script, "(function f() { f(); })()", "stack limit of 8 MiB"),
        (Jq, "repeat(1)", "output size limit of 1000 bytes"),
        (Script, "'x'.repeat(1000)", "output size limit of 1000 bytes"),
        (Jq, "reduce range(500 / 2) as $_ (0; [.])", "nesting limit of 100 levels"),
    ] {
        assert_limit(sandbox.evaluate(&job(language, source)), limit);
        assert_works(&sandbox);
    }
}

fn an_input_of_30_mib_fits() {
    let row = json!({"id": 123_456, "tags": ["a", "b"], "text": "x".repeat(100)});
    let rows = (30 << 20) / row.to_string().len();
    let mut job = Job { input: json!(vec![row; rows]), ..job(Jq, "map(.id) | length") };
    let sandbox = patient();
    assert_eq!(sandbox.evaluate(&job), Ok(json!([rows])));
    (job.language, job.source) = (Script, "$.length".to_owned());
    assert_eq!(sandbox.evaluate(&job), Ok(json!(rows)));
}

fn a_crowd_shares_a_bounded_number_of_helpers() {
    let sandbox = &patient();
    let most = thread::available_parallelism().unwrap().get() + 8;
    thread::scope(|scope| {
        for n in 0..most * 3 {
            scope.spawn(move || {
                let source = format!("const end = Date.now() + 50; while (Date.now() < end); {n}");
                assert_eq!(sandbox.evaluate(&job(Script, &source)), Ok(json!(n)));
            });
        }
    });
    assert!(children(std::process::id()).len() <= most);
}

fn in_a_function_all_jobs_share_one_helper_which_stays_in_its_group() {
    let sandbox = &Sandbox::in_function(64 << 20);
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert_works(sandbox))));
    assert!(children(std::process::id()).len() <= 1);
    let group = |process: u32| {
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
        stat.rsplit_once(") ").unwrap().1.split(' ').nth(2).unwrap().to_owned()
    };
    assert_eq!(group(idle_helper(sandbox)), group(std::process::id()));
    assert_limit(sandbox.evaluate(&job(Jq, r#""a" * 100000000"#)), "memory limit of 64 MiB");
}

fn endless_jobs_leave_room_and_a_killed_helper_fails_only_its_job() {
    let sandbox = patient();
    thread::scope(|scope| {
        let stuck = [(); 4].map(|()| scope.spawn(|| sandbox.evaluate(&endless())));
        let helpers = wait_for_spinning(std::process::id(), stuck.len());
        assert_works(&sandbox);
        helpers.into_iter().for_each(kill);
        for job in stuck {
            assert_limit(job.join().unwrap(), "the evaluator died (signal: 9");
        }
    });
    assert_works(&sandbox);
}

fn a_helper_that_died_while_idle_is_replaced() {
    let sandbox = patient();
    kill(idle_helper(&sandbox));
    assert_works(&sandbox);
}

fn a_helper_ends_after_its_parent_is_killed() {
    let mut parent = in_role("endless").spawn().unwrap();
    let helper = wait_for_spinning(parent.id(), 1)[0];
    parent.kill().unwrap();
    parent.wait().unwrap();
    wait_until("the orphan has ended", || status(helper).is_none_or(|status| status.0 == "Z"));
}

fn helpers_start_after_the_executable_is_removed() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let copy = folder.path().join("copy");
    fs::copy(env::current_exe().unwrap(), &copy).unwrap();
    assert!(Command::new(&copy).env(ROLE, "removed").status().unwrap().success());
    assert!(!copy.exists());
}

fn a_program_that_cannot_serve_is_told_so() {
    assert!(in_role("forgetful").status().unwrap().success());
}
