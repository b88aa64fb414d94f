//! The notes of alerts and shelves. A note is appended, and never replaces another.

use serde::{Deserialize, Serialize};
use serde_json::json;
use weir_store::time::iso;

use super::book::Choice;
use super::{Action, Alert};

/// The text that accompanied an action. The fields that are not skipped are a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Note {
    pub time: i64,
    pub action: Action,
    /// The name of the caller's token. `None` for a caller without a named token, and for Weir itself.
    pub operator: Option<String>,
    pub text: String,
    /// Whether Weir wrote `text`, as the reason for a clear.
    #[serde(skip)]
    pub is_generated: bool,
}

/// A note of an action on the shelf with the matcher `choice`. This is a stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct ShelfNote {
    #[serde(flatten)]
    pub choice: Choice,
    #[serde(flatten)]
    pub note: Note,
}

impl Note {
    pub(crate) fn from_clear_reason(time: i64, operator: Option<String>, reason: &str) -> Self {
        Self { time, action: Action::Clear, operator, text: reason.into(), is_generated: true }
    }
}

impl Alert {
    /// Appends `note` to `self.notes`. A generated text becomes `self.note` only if that is `None`.
    pub(crate) fn append_note(&mut self, note: &Note) {
        // A row stored before the column `notes` existed has only the text of one note.
        let legacy_notes =
            self.note.as_ref().map(|text| json!([{"time": null, "action": null, "operator": null, "text": text}]));
        let entry =
            json!({"time": iso(note.time), "action": note.action, "operator": note.operator, "text": note.text});
        let previous = self.notes.take().or(legacy_notes.map(|notes| notes.to_string()));
        self.notes = Some(match previous.as_deref().and_then(|array| array.strip_suffix(']')) {
            Some(open_array) => format!("{open_array},{entry}]"),
            None => format!("[{entry}]"),
        });
        if !note.is_generated || self.note.is_none() {
            self.note = Some(note.text.clone());
        }
    }
}
