//! A run's streamed text as one artifact. It has the id of the run's output, which replaces it at the
//! end, so a client that streamed has the same task as one that polled.

use convoke_a2a::{Artifact, Part, Update};
use convoke_engine::TaskId;
use convoke_runtime::feed::Change;
use convoke_runtime::views::a2a::OUTPUT;

/// Texts that are written side by side are sent one after another.
#[derive(Default)]
pub(super) struct LiveArtifact {
    texts: Vec<Text>,
    /// How many of `texts` were sent whole, and how many bytes of the next.
    sent: (usize, usize),
    exists: bool,
}

struct Text {
    task: TaskId,
    words: String,
    has_ended: bool,
}

impl LiveArtifact {
    pub fn take(&mut self, changes: Vec<Change>) -> Option<Update> {
        let mut replaces = false;
        for change in changes {
            let place = |task: TaskId| self.texts.iter().rposition(|text| text.task == task);
            match change {
                Change::Text(task, piece) => match place(task) {
                    Some(place) => self.texts[place].words += &piece,
                    None => self.texts.push(Text { task, words: piece, has_ended: false }),
                },
                Change::TextEnded(task) if let Some(place) = place(task) => {
                    self.texts[place].has_ended = true;
                }
                Change::TextDropped(task) if let Some(place) = place(task) => {
                    self.texts.remove(place);
                    if (place, 0) < self.sent {
                        (replaces, self.sent) = (true, (0, 0));
                    }
                }
                _ => {}
            }
        }
        let unsent = self.unsent();
        if unsent.is_empty() && !replaces {
            return None;
        }
        let appends = std::mem::replace(&mut self.exists, true) && !replaces;
        let artifact = Artifact {
            id: OUTPUT.to_owned(),
            parts: vec![Part::text(unsent)],
            ..Artifact::default()
        };
        Some(Update::Chunk { artifact: artifact.into(), appends })
    }

    fn unsent(&mut self) -> String {
        let mut unsent = String::new();
        while let Some(text) = self.texts.get(self.sent.0) {
            let (whole, bytes) = self.sent;
            unsent += if whole > 0 && bytes == 0 { "\n\n" } else { "" };
            unsent += &text.words[bytes..];
            if !text.has_ended {
                self.sent.1 = text.words.len();
                break;
            }
            self.sent = (whole + 1, 0);
        }
        unsent
    }
}

#[cfg(test)]
mod tests {
    use convoke_engine::RunId;

    use super::*;

    #[test]
    fn texts_follow_each_other_and_one_that_is_dropped_has_the_artifact_replaced() {
        let [a, b, c] = [0, 1, 2].map(|task| TaskId { run: RunId::derive(&[]), task });
        let mut live = LiveArtifact::default();
        let mut take = |changes: &[Change]| match live.take(changes.to_vec())? {
            Update::Chunk { artifact, appends } => Some((artifact.text().unwrap(), appends)),
            other => panic!("{other:?}"),
        };
        let text = |task, piece: &str| Change::Text(task, piece.to_owned());
        assert_eq!(
            take(&[text(a, "One"), text(b, "Two"), text(c, "No")]),
            Some(("One".into(), false))
        );
        assert_eq!(take(&[text(b, " more"), Change::TextDropped(c)]), None);
        assert_eq!(
            take(&[text(a, "."), Change::TextEnded(a)]),
            Some((".\n\nTwo more".into(), true))
        );
        assert_eq!(take(&[Change::TextDropped(b)]), Some(("One.".into(), false)));
    }
}
