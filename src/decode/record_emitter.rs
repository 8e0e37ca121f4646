//! Joins the two stages of decoding: it interprets each framed record, and hands it to the sink.

use super::payload_decoding::Interpreter;
use crate::model::{Record, RecordId, RecordSink};

/// Interprets records on their way to the sink.
pub(super) struct Emitter<'a> {
    pub(super) interpreter: &'a mut Interpreter,
    pub(super) sink: &'a mut dyn RecordSink,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(interpreter: &'a mut Interpreter, sink: &'a mut dyn RecordSink) -> Self {
        Self { interpreter, sink }
    }

    /// Gives a record the next id, interprets it, and adds it to the sink. Returns the id.
    pub(super) fn emit(&mut self, mut record: Record) -> RecordId {
        let id = self.sink.next_id();
        record.id = id;

        // An imported record may know its battle and player from traffic that did not come with it.
        let imported_battle = record.battle.clone();
        let imported_player = record.player.clone();
        self.interpret(&mut record);
        record.battle = record.battle.or(imported_battle);
        record.player = record.player.or(imported_player);

        self.sink.add(record);
        id
    }

    /// Interprets a record, and revises in the sink any earlier records that can be decoded only now.
    pub(super) fn interpret(&mut self, record: &mut Record) {
        for earlier in self.interpreter.interpret(record) {
            self.sink.revise(earlier);
        }
    }
}
