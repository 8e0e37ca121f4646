//! A log of the layers that decoding a payload went through, and of what each one produced.

use std::fmt;

use bytes::Bytes;

use crate::model::{Layer, Note};

/// The layers that have been removed from a payload so far.
#[derive(Default)]
pub struct LayerTrace {
    /// The layers, outermost first.
    pub layers: Vec<Layer>,
    /// Each layer's output. `None` unless a user asked to see them, since they are copies.
    steps: Option<Vec<LayerStep>>,
    warning: Option<String>,
    /// What is wrong with the message's signatures.
    notes: Vec<Note>,
}

/// The output of one layer, for display.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerStep {
    pub layer: Layer,
    pub output: Bytes,
    /// Named values that the layer used, such as a cipher's key and IV.
    pub details: Vec<(&'static str, Bytes)>,
    /// What else there is to say, such as where a key came from.
    pub remarks: Vec<String>,
}

impl LayerTrace {
    /// Returns a trace that also keeps a copy of each layer's output.
    pub fn with_steps() -> Self {
        Self { steps: Some(Vec::new()), ..Self::default() }
    }

    /// Logs that `layer` was decoded and produced `output`.
    pub fn push(&mut self, layer: Layer, output: &[u8]) {
        self.layers.push(layer);
        if let Some(steps) = &mut self.steps {
            steps.push(LayerStep {
                layer,
                output: Bytes::copy_from_slice(output),
                details: Vec::new(),
                remarks: Vec::new(),
            });
        }
    }

    /// Logs a layer as [`Self::push`] does, with the named values that it used.
    pub fn push_with_details(&mut self, layer: Layer, output: &[u8], details: &[(&'static str, &[u8])]) {
        self.push(layer, output);
        for (name, value) in details {
            self.add_detail(name, value);
        }
    }

    /// Adds a named value to the step that was pushed last.
    pub fn add_detail(&mut self, name: &'static str, value: &[u8]) {
        if let Some(steps) = &mut self.steps
            && let Some(last) = steps.last_mut()
        {
            last.details.push((name, Bytes::copy_from_slice(value)));
        }
    }

    /// Adds a remark to the step that was pushed last. It is written out only if steps are kept.
    pub fn add_remark(&mut self, remark: impl fmt::Display) {
        if let Some(steps) = &mut self.steps
            && let Some(last) = steps.last_mut()
        {
            last.remarks.push(remark.to_string());
        }
    }

    /// Logs a note for the record, which is also a remark on the last step. A note is logged only once.
    pub fn add_note(&mut self, note: Note) {
        if !self.notes.contains(&note) {
            self.add_remark(&note);
            self.notes.push(note);
        }
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    pub fn take_notes(&mut self) -> Vec<Note> {
        std::mem::take(&mut self.notes)
    }

    /// Logs a flaw in the payload that does not stop decoding. Only the first warning is kept.
    pub fn warn(&mut self, warning: String) {
        self.warning.get_or_insert(warning);
    }

    /// Removes and returns the warning that a layer logged, if any did.
    pub fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    /// Runs a decoder that may not fit the payload. If it fails, the layers and notes that it logged are removed.
    pub fn attempt<T, E>(&mut self, decode: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let layer_count = self.layers.len();
        let step_count = self.steps.as_ref().map_or(0, Vec::len);
        let note_count = self.notes.len();

        let result = decode(self);
        if result.is_err() {
            self.notes.truncate(note_count);
            self.layers.truncate(layer_count);
            if let Some(steps) = &mut self.steps {
                steps.truncate(step_count);
            }
        }
        result
    }

    /// Removes all but the first `length` layers, and their steps.
    pub fn truncate(&mut self, length: usize) {
        let removed = self.layers.len().saturating_sub(length);
        self.layers.truncate(length);
        if let Some(steps) = &mut self.steps {
            steps.truncate(steps.len().saturating_sub(removed));
        }
    }

    /// Returns each layer's output. The list is empty unless the trace was made by [`Self::with_steps`].
    pub fn into_steps(self) -> Vec<LayerStep> {
        self.steps.unwrap_or_default()
    }
}
