//! Finds a step that now begins before one that it used to follow.

use super::recording::Recording;

pub(super) struct Order<'a> {
    control: &'a Recording<'a>,
    trial: &'a Recording<'a>,
    /// One entry for each ending in the control, in order: its time, then which of the tasks that
    /// had ended by then ends last in the trial, and when. A time is the number of tasks scheduled
    /// so far.
    endings: Vec<(usize, &'a str, usize)>,
}

impl<'a> Order<'a> {
    pub fn of(control: &'a Recording<'a>, trial: &'a Recording<'a>) -> Self {
        let in_both = control.steps.iter().filter_map(|(step, _)| {
            let (before, now) =
                (control.last(step)?.task_count_at_end?, trial.last(step)?.task_count_at_end);
            Some((before, step.as_str(), now.unwrap_or(usize::MAX)))
        });
        let mut endings = Vec::from_iter(in_both);
        endings.sort_by_key(|&(before, ..)| before);
        let mut latest = ("", 0);
        for (_, step, now) in &mut endings {
            if *now > latest.1 {
                latest = (step, *now);
            }
            (*step, *now) = latest;
        }
        Self { control, trial, endings }
    }

    pub fn overtaken_by(&self, step: &str) -> Option<&'a str> {
        let ((before, _), (now, _)) = (self.control.first(step)?, self.trial.first(step)?);
        let followed = self.endings.partition_point(|&(ended, ..)| ended <= before);
        let &(_, other, ends) = self.endings[..followed].last()?;
        (ends > now).then_some(other)
    }
}
