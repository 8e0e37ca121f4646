//! Without the profile and key that decoded a recording, no live message would be like a recorded one.

use anyhow::{Result, bail, ensure};

use super::{
    Script,
    live_decoder::LiveDecoder,
    script::{ClientAction, ScriptStep},
};
use crate::{
    decode::Interpreter,
    model::{Layer, Note, Record, Undecoded},
};

impl Script {
    /// Tries the first step of each sort, since a game may encrypt only some of its messages.
    pub(super) fn refuse_missing_decoders(&self) -> Result<()> {
        let is_locked = |record: &&Record| record.notes.contains(&Note::Locked);
        if let Some(record) = self.steps.iter().flat_map(ScriptStep::records).find(is_locked) {
            bail!("record {} is {} traffic, and {}", record.id, record.protocol, Note::Locked);
        }
        let mut tried = Vec::new();
        for step in self.steps.iter().filter(|step| !step.record.protocol.is_transport()) {
            let ScriptStep { action: act, record, .. } = step;
            let (protocol, layers) =
                (&record.protocol, step.records().map(|record| &record.layers).collect::<Vec<_>>());
            let sort = (protocol, record.raw.is_empty(), layers);
            if tried.contains(&sort) {
                continue;
            }
            let missing = || format!("it was decoded as {protocol}; give that --profile again, with any --key");
            ensure!(self.games.of(record).is_some_and(|game| !game.is_dormant()), missing());
            self.refuse_missing_key(step)?;
            if let (ClientAction::Call(_), Some(http), false) = (act, &record.http, record.raw.is_empty()) {
                let mut ear = LiveDecoder::new(self.games.clone());
                let conn = ear.open();
                ensure!(ear.decode_http(conn, http.clone(), record.raw.clone()).0.protocol == *protocol, missing());
            }
            tried.push(sort);
        }
        Ok(())
    }

    fn refuse_missing_key(&self, step: &ScriptStep) -> Result<()> {
        let mut interpreter = Interpreter::new(self.games.clone());
        for record in step.records() {
            // A key that the traffic gave away is not the user's to give.
            let was_opened = record.undecoded.is_none() && record.key.is_none() && record.layers.contains(&Layer::Aes);
            let mut again = self.load_body(record)?.into_owned();
            let has_payload = !again.raw.is_empty();
            interpreter.interpret(&mut again);
            if let Some(why) = again.undecoded.filter(|_| was_opened && has_payload) {
                bail!("record {} was decrypted with a key that is missing or wrong now, and is {why}", record.id);
            }
        }
        Ok(())
    }

    /// A run that skipped what it could not decrypt would pass.
    pub(super) fn refuse_undecrypted(&self) -> Result<()> {
        for record in self.steps.iter().flat_map(ScriptStep::records) {
            if let Some(why @ Undecoded::NeedsKey(_)) = &record.undecoded {
                bail!(
                    "record {} was {why}. A session needs `shadowtap redecode` with that key first. \
                     To verify only the rest, export `not is:undecoded`",
                    record.id
                );
            }
        }
        Ok(())
    }
}
