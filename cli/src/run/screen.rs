//! Puts progress on stderr. A terminal redraws the open tasks; anything else gets a line a change.

use console::{Term, truncate_str};
use indicatif::{ProgressBar, ProgressStyle};

use super::progress::Frame;
use crate::say;

/// Dropping it clears the open tasks from the terminal.
pub struct Screen(ProgressBar);

impl Screen {
    pub fn new() -> Self {
        let bar = ProgressBar::new_spinner();
        if let Ok(style) = ProgressStyle::with_template("{msg}") {
            bar.set_style(style);
        }
        Self(bar)
    }

    pub fn show(&self, Frame { ended: mut lines, moved, open }: Frame) {
        if self.0.is_hidden() {
            lines.extend(moved);
        } else {
            let width = Term::stderr().size().1.into();
            let fitted: Vec<_> = open.iter().map(|line| truncate_str(line, width, "…")).collect();
            self.0.set_message(fitted.join("\n"));
        }
        if !lines.is_empty() {
            self.above(|| say::aside(lines.join("\n")));
        }
    }

    /// Lets `write` put lines above the open tasks.
    pub fn above(&self, write: impl FnOnce()) {
        self.0.suspend(write);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
