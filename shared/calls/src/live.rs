//! A model's text on its way to a listener, before the call has ended.

use crate::Revealed;

/// Where one call's text goes.
pub struct Live {
    /// Those that its step names.
    pub secrets: Revealed,
    pub send: Box<dyn Fn(&str) + Send + Sync>,
}

/// Passes on only what the stored text will begin with: it is trimmed, and has no secret. What it
/// holds back at the end reaches the listener with the stored text.
pub struct Speaker<'a> {
    send: &'a (dyn Fn(&str) + Send + Sync),
    secrets: Revealed,
    held: String,
    has_spoken: bool,
}

impl Live {
    /// `keys` are the call's own.
    pub fn speaker(&self, keys: &Revealed) -> Speaker<'_> {
        let secrets = keys.with(&self.secrets);
        Speaker { send: &self.send, secrets, held: String::new(), has_spoken: false }
    }
}

impl Speaker<'_> {
    pub fn say(&mut self, delta: &str) {
        let is_first = !self.has_spoken && self.held.is_empty();
        self.held += if is_first { delta.trim_start() } else { delta };
        let end = self.secrets.safe_end(&self.held, self.held.trim_end().len());
        if end > 0 {
            let mut text: String = self.held.drain(..end).collect();
            self.secrets.hide_in_text(&mut text);
            self.has_spoken = true;
            (self.send)(&text);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;

    #[test]
    fn however_text_is_cut_it_begins_as_the_stored_text_does() {
        let secrets = || Revealed::of(["abcabc", "abcabc-long", "long tail é"].into_iter());
        let whole = " \n Hi abcabc-long tail é, abcabcabc and abca b long tail é. End ";
        let mut stored = whole.trim().to_owned();
        secrets().hide_in_text(&mut stored);
        let letters = Vec::from_iter(whole.chars());
        for size in 1..letters.len() {
            let heard = Arc::new(Mutex::new(String::new()));
            let ear = Arc::clone(&heard);
            let send = Box::new(move |text: &str| ear.lock().unwrap().push_str(text));
            let live = Live { secrets: secrets(), send };
            let mut speaker = live.speaker(&Revealed::of([].into_iter()));
            letters.chunks(size).for_each(|piece| speaker.say(&String::from_iter(piece)));
            assert_eq!(*heard.lock().unwrap(), stored, "in pieces of {size}");
        }
    }
}
