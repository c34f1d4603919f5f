//! Makes a conversation one that a given model takes, whichever models wrote it.
//!
//! What is done to a message depends only on those before it, so a longer conversation keeps its
//! prefix in the provider's cache.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use convoke_plan::models::CallIds;
use serde_json::Value;

use super::media::{Media, Source};
use super::message::{Message, Part, Role};
use super::provider::{Dialect, Wire};
use super::{ModelCall, Prompt};
use crate::Failure;

/// OpenAI's limit, which is the lowest.
const LONGEST_ID: usize = 40;
/// In Base64. It is Anthropic's limit, which is the lowest.
const LARGEST_IMAGE: usize = 5 << 20;

/// A prompt, as it goes to one provider.
pub struct Adapted<'a> {
    pub prompt: &'a Prompt,
    pub wire: Wire,
    pub dialect: Dialect,
    pub messages: Vec<Message>,
    pub seal: Seal,
}

/// What a reply's own content may go back to.
pub struct Seal {
    model: String,
    /// A digest of all that the model is shown, if its thinking is bound to that.
    prefix: Option<String>,
}

impl ModelCall {
    pub fn adapted(&self, wire: Wire, dialect: Dialect) -> Result<Adapted<'_>, Failure> {
        let (prompt, model) = (&self.prompt, self.model());
        let mut adapted =
            Adapted { prompt, wire, dialect, messages: vec![], seal: Seal { model, prefix: None } };
        let mut seen = prompt.model.family.binds_thinking.then(|| digest_of_head(prompt));
        let (mut taken, mut ids) = (HashSet::new(), Vec::new());
        for mut message in prompt.messages().iter().cloned() {
            if let Some(why) = message.media().find_map(|media| adapted.refusal(media)) {
                return Err(Failure::terminal(why));
            }
            message.parts.retain(|part| match part {
                Part::Native(native) => adapted.is_own(native, seen.as_ref().map(finish)),
                _ => true,
            });
            for part in &mut message.parts {
                if let Part::ToolCall(call) = part {
                    call.id = adapted.fresh_id(&call.id, &mut taken);
                    ids.push(call.id.clone());
                }
            }
            if message.role == Role::Tool {
                message.results_mut().zip(ids.drain(..)).for_each(|(it, id)| it.call.id = id);
                adapted.leave_out_unseen_files(&mut message);
            }
            seen.iter_mut().for_each(|seen| message.hash(seen));
            adapted.messages.push(message);
        }
        adapted.seal.prefix = seen.as_ref().map(finish);
        Ok(adapted)
    }
}

/// Another release may write the same prompt otherwise, so its digests differ.
fn digest_of_head(prompt: &Prompt) -> DefaultHasher {
    let mut digest = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), Vec::from_iter(prompt.instructions()), &prompt.tools)
        .hash(&mut digest);
    digest
}

fn finish(digest: &DefaultHasher) -> String {
    format!("{:016x}", digest.finish())
}

impl Seal {
    pub fn mark(&self, native: &mut Value) {
        if let Some(fields) = native.as_object_mut() {
            fields.insert("model".into(), self.model.clone().into());
            fields.extend(self.prefix.clone().map(|prefix| ("prefix".into(), prefix.into())));
        }
    }
}

impl Adapted<'_> {
    fn is_own(&self, native: &Value, prefix: Option<String>) -> bool {
        let is_same_model = native.get("model").is_none_or(|model| *model == self.seal.model);
        is_same_model && prefix.is_none_or(|prefix| native["prefix"] == prefix)
    }

    /// The id itself, unless this model would refuse it or the conversation already has it.
    fn fresh_id(&self, id: &str, taken: &mut HashSet<String>) -> String {
        let (lengths, others) = match (self.prompt.model.family.call_ids, self.wire) {
            (CallIds::Nine, _) => (9..=9, ""),
            (CallIds::Plain, _) | (_, Wire::Anthropic | Wire::Responses) => (1..=LONGEST_ID, "_-"),
            // Kimi reads the ids that it wrote, such as `functions.add:0`.
            (CallIds::Any, Wire::Chat | Wire::Converse) => (1..=LONGEST_ID, "_-.:"),
        };
        let is_legal = lengths.contains(&id.len())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
        let numbered = (taken.len()..).map(|number| format!("c{number:08}"));
        let mut candidates = is_legal.then(|| id.to_owned()).into_iter().chain(numbered);
        candidates.find(|id| taken.insert(id.clone())).unwrap_or_default()
    }

    fn refusal(&self, media: &Media) -> Option<String> {
        let is_link = matches!(media.source, Source::Link(_));
        let cure = match (self.wire, self.dialect) {
            (Wire::Chat, Dialect::Ollama | Dialect::NoPdf) if media.is_pdf() => {
                "it takes no PDF, so send its text"
            }
            (Wire::Converse, _) | (_, Dialect::Ollama) if is_link => {
                "it fetches no link, so send the bytes"
            }
            (Wire::Chat, Dialect::Plain | Dialect::OpenAi) if is_link && media.is_pdf() => {
                "it fetches no link to a PDF, so send the bytes"
            }
            _ => return None,
        };
        Some(format!("{} cannot be sent to {}: {cure}", media.label(), self.seal.model))
    }

    /// A tool's file that the model cannot take must not fail the step, so it becomes a note.
    fn leave_out_unseen_files(&self, results: &mut Message) {
        // An Azure deployment's name need not tell its model.
        let has_sight = self.prompt.model.sees_images()
            || self.prompt.model.listing.is_none() && self.wire == Wire::Responses;
        for result in results.results_mut() {
            // Anthropic refuses an error that holds more than text.
            let is_shown = has_sight && !result.has_failed();
            let is_unseen = |file: &mut Media| {
                let is_huge =
                    matches!(&file.source, Source::Base64(it) if it.len() > LARGEST_IMAGE);
                !is_shown || is_huge && !file.is_pdf() || self.refusal(file).is_some()
            };
            for file in Vec::from_iter(result.files.extract_if(.., is_unseen)) {
                result
                    .note(&format!("[It also gave {}, which you cannot be shown.]", file.label()));
            }
        }
    }

    /// Where to mark the cache: at the last message, and where the request before this one ended.
    /// A provider looks only 20 blocks back from a mark, which many calls at once would exceed.
    pub fn cache_marks(&self) -> Vec<usize> {
        if !self.prompt.is_cached() {
            return Vec::new();
        }
        let is_sent = |(_, message): &(usize, &Message)| message.role != Role::System;
        let mut sent = self.messages.iter().enumerate().rev().filter(is_sent);
        let last = sent.next();
        let before = sent.skip_while(|(_, message)| message.role != Role::Assistant).nth(1);
        let marked = last.into_iter().chain(before).filter(|(_, it)| it.role != Role::Assistant);
        marked.map(|(index, _)| index).collect()
    }
}
