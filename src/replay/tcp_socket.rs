//! Runs a game's TCP connection for the replay server or a replayed client.
//!
//! The rest of a replay sees such a connection as a WebSocket whose binary messages are plain frames. Only this file
//! knows the stream cipher, which starts anew for each live connection and so takes up the live peer's seed or nonce.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{io::AsyncWriteExt, sync::mpsc::UnboundedReceiver, time};

use crate::{
    decode::{FrameSplitter, Games, StreamCipher},
    model::{Dir, Opcode, Record, limits},
    net::{self, PeekableSocket},
    wire::WebSocketMessage,
};

/// How long the peer has to close its side, once this side has.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Turns one live connection's bytes into plain frames, and plain frames into bytes.
pub(super) struct FrameCoder {
    /// The direction of what the peer sends.
    incoming: Dir,
    splitter: FrameSplitter,
    /// What has arrived of the peer's current frame.
    partial: Vec<u8>,
    cipher: Option<Box<dyn StreamCipher>>,
}

impl FrameCoder {
    /// Starts a connection of the game that `recorded` belongs to.
    pub(super) fn new(games: &Games, recorded: &Record, incoming: Dir) -> Result<Self> {
        let codec = games.of(recorded).context("its game is not loaded")?.codec();
        let splitter = FrameSplitter::with_format(codec.framing().context("its game does not use TCP")?);
        Ok(Self { incoming, splitter, partial: Vec::new(), cipher: codec.stream_cipher() })
    }

    /// Takes bytes from `input` up to the end of a frame, and returns that frame if it is whole now. One that cannot be
    /// decrypted has a `flaw`.
    pub(super) fn read(&mut self, input: &mut Bytes) -> Result<Option<WebSocketMessage>> {
        let chunk = self.splitter.next_chunk(self.incoming, input);
        self.partial.extend_from_slice(chunk.bytes());
        ensure!(!self.splitter.is_disabled(), "a frame's header has an impossible length");
        ensure!(
            self.partial.len() <= limits::MAX_MESSAGE_BYTES,
            "a frame is larger than {} MiB",
            limits::MAX_MESSAGE_BYTES >> 20
        );
        if !chunk.ends_frame() {
            return Ok(None);
        }

        let mut frame = WebSocketMessage::new(Opcode::Binary, std::mem::take(&mut self.partial));
        if let Some(cipher) = &mut self.cipher {
            match cipher.decrypt(self.incoming, &frame.payload) {
                Ok(plain) => frame.payload = plain.bytes,
                Err(error) => frame.flaw = Some(error.to_string()),
            }
        }
        Ok(Some(frame))
    }

    /// Returns the bytes to send for the next plain frame.
    fn write(&mut self, plain: &Bytes) -> Result<Bytes> {
        let Some(cipher) = &mut self.cipher else { return Ok(plain.clone()) };
        cipher.encrypt(self.incoming.opposite(), plain).map_err(|error| anyhow!("a frame cannot be encrypted: {error}"))
    }
}

/// Sends the plain frames of `outgoing`, and passes each frame of either direction to `on_frame`. Returns when either
/// side has finished, and fails if the connection's frames cannot be read or written any more.
pub(super) async fn run(
    socket: PeekableSocket,
    coder: FrameCoder,
    mut outgoing: UnboundedReceiver<WebSocketMessage>,
    on_frame: impl Fn(Dir, WebSocketMessage),
) -> Result<()> {
    let incoming = coder.incoming;
    let coder = Mutex::new(coder);
    let (mut reader, mut writer) = tokio::io::split(socket);

    let write = async {
        while let Some(frame) = outgoing.recv().await {
            let wire = coder.lock().write(&frame.payload)?;
            on_frame(incoming.opposite(), frame);
            if writer.write_all(&wire).await.is_err() {
                break;
            }
        }
        let _ = writer.shutdown().await;
        time::sleep(CLOSE_TIMEOUT).await;
        Ok(())
    };
    let read = async {
        while let Ok(mut bytes) = net::read_some(&mut reader).await
            && !bytes.is_empty()
        {
            while !bytes.is_empty() {
                let frame = coder.lock().read(&mut bytes)?;
                if let Some(frame) = frame {
                    on_frame(incoming, frame);
                }
            }
        }
        // A client that has closed only its own side still waits for the answers.
        if incoming == Dir::Up {
            time::sleep(CLOSE_TIMEOUT).await;
        }
        Ok(())
    };
    tokio::select! {
        result = write => result,
        result = read => result,
    }
}
