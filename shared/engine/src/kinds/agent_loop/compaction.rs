//! Keeps an agent's history within its model's context: old results go first, and then a summary is made.
//!
//! Sizes are bytes, since no tokenizer fits every model. Where that misjudges, the provider refuses the
//! prompt, and the room shrinks.

use convoke_calls::TaskNo;
use convoke_plan::Agent;
use convoke_plan::models::Model;

use super::history::{Group, History, Window};
use crate::decide::{Decision, Viewpoint};
use crate::state::{Frame, Role, Run, Task};

/// Prose has about four bytes to a token, and JSON three. The rest is left for the reply.
const BYTES_IN_TWO_TOKENS: usize = 5;
/// With less, there is nothing left to take away.
const LEAST_ROOM: usize = 2000;

impl Task {
    pub(crate) fn asks_model(&self) -> bool {
        matches!(self.spec.role, Some(Role::Turn | Role::Summary))
    }
}

impl Run {
    /// For a call that no model answered: an attempt whose model found the prompt too long.
    pub(crate) fn refused_as_too_long<'a>(&'a self, task: &'a Task) -> Option<&'a Task> {
        let attempts = task.has_own_fault().then(|| self.recent_attempts(task));
        attempts?.find(|it| it.turn().was_too_long())
    }
}

impl Decision<'_> {
    /// The window of the agent's next call. What it was given is tried whole, since sizes are a guess.
    pub(super) fn next_window(&self, owner: TaskNo, agent: &Agent) -> Window {
        let last = self.last_model_call(owner);
        let (mut window, shrunk) = match (last, self.run.memory_of(owner)) {
            (Some(last), _) => {
                (Window { summarize_until: None, ..Window::of(last) }, self.room_after(last))
            }
            (None, Some(memory)) => {
                (Window { cleared: memory.cleared, ..Window::default() }, memory.room)
            }
            (None, None) => return Window::default(),
        };
        let was_whole = window == Window::default() && shrunk.is_none();
        let history = |window| self.run.history(self.cx.plan, owner, usize::MAX, window);
        let room = match window.room {
            Some(room) => room,
            None => {
                let whole = history(window);
                let room = self.usual_room(owner, agent, &whole);
                if was_whole && whole.size() <= room / 2 {
                    return window;
                }
                room
            }
        };
        let room = shrunk.map_or(room, |shrunk| shrunk.min(room));
        window.room = Some(room);
        match history(window) {
            history if history.size() > room => make_room(history, window, room),
            history if was_whole && !history.is_shortened => Window::default(),
            _ => window,
        }
    }

    fn last_model_call(&self, owner: TaskNo) -> Option<&Task> {
        self.run.members(owner).map(|(_, task)| task).filter(|task| task.asks_model()).last()
    }

    /// If the call was refused as too long, and a shorter one can be made: the room for that.
    pub(crate) fn room_after(&self, task: &Task) -> Option<usize> {
        let Frame { owner, pass } = task
            .spec
            .frame
            .filter(|_| task.asks_model() && self.run.refused_as_too_long(task).is_some())?;
        let window = Window::of(task);
        let refused = self.run.history(self.cx.plan, owner, pass, window).size();
        let refused = window.room.map_or(refused, |room| room.min(refused));
        (refused > LEAST_ROOM).then_some(refused / 3 * 2)
    }

    /// By the context of the first of the agent's models.
    fn usual_room(&self, owner: TaskNo, agent: &Agent, history: &History) -> usize {
        let models =
            self.models(&self.resolve(&agent.turn.input, Viewpoint::of(self.task(owner))).value);
        let context = Model::named(models.first().map_or("", String::as_str)).context();
        let whole = usize::try_from(context).unwrap_or(usize::MAX) / 2 * BYTES_IN_TWO_TOKENS;
        let tools = self.run.catalog(owner, agent).into_iter().map(|offered| {
            offered.shown.description.map_or(0, |it| it.len())
                + offered.shown.schema.to_string().len()
        });
        let system = self.run.system_prompt(owner, agent).map_or(0, |text| text.len());
        let fixed = system + tools.sum::<usize>() + history.pinned_size();
        whole.saturating_sub(fixed).max(whole / 4)
    }
}

/// Frees half of the room, since each change has the provider's cache written anew.
fn make_room(mut history: History, window: Window, room: usize) -> Window {
    let mut size = history.size();
    let Some((newest, older)) = history.groups.split_last_mut() else { return window };
    let whole = Vec::from_iter(older.iter().map(Group::size));
    let starts = Vec::from_iter(older.iter().chain([&*newest]).map(|group| group.start));
    let mut cleared = window.cleared;
    for (index, group) in older.iter_mut().enumerate() {
        if size <= room / 2 {
            break;
        }
        group.clear();
        size = size - whole[index] + group.size();
        cleared = cleared.max(starts[index + 1]);
    }
    let is_worth_a_call = older.iter().map(Group::size).sum::<usize>() >= room / 4;
    if size <= room / 2 || !is_worth_a_call {
        return Window { cleared, ..window };
    }
    // The summary sees the results that are still there. It leaves the latest turns, and takes no more
    // than fits one call.
    let (mut left, mut taken) = (whole.iter().sum::<usize>() + newest.size(), 0);
    let is_taken = |size: &&usize| {
        let goes = taken == 0 || left > room / 4 && taken + **size <= room;
        (left, taken) = (left - **size, taken + **size);
        goes
    };
    let count = whole.iter().take_while(is_taken).count();
    Window { summarize_until: Some(starts[count]), ..window }
}
