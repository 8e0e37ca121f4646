//! Chooses which of a recording's TCP connections to play to a live client.

use crate::{
    model::Dir,
    replay::{Script, recorded_steps::ClientAction},
};

/// The recorded TCP connections, and how often each has been played.
pub(super) struct TcpSockets(Vec<TcpSocket>);

struct TcpSocket {
    socket: usize,
    /// The direction and the name of the connection's first message.
    first_dir: Dir,
    first_name: String,
    playbacks: usize,
}

impl TcpSockets {
    pub(super) fn new(script: &Script) -> Self {
        let mut sockets: Vec<TcpSocket> = Vec::new();
        for step in &script.steps {
            // Sockets are numbered in the order of their first messages.
            if let ClientAction::Send(socket) | ClientAction::Receive(socket) = step.action
                && script.is_tcp_step(step)
                && sockets.last().is_none_or(|last| last.socket < socket)
            {
                let first_name = step.record.name.clone();
                sockets.push(TcpSocket { socket, first_dir: step.record.dir, first_name, playbacks: 0 });
            }
        }
        Self(sockets)
    }

    /// Returns some connection whose first message went in that direction.
    pub(super) fn find_starting(&self, first_dir: Dir) -> Option<usize> {
        self.0.iter().find(|tcp| tcp.first_dir == first_dir).map(|tcp| tcp.socket)
    }

    /// Takes the least played of the connections that start in that direction, and with that name if any does.
    pub(super) fn take(&mut self, first_dir: Dir, first_name: Option<&str>) -> Option<usize> {
        let candidates = self.0.iter_mut().filter(|tcp| tcp.first_dir == first_dir);
        let best = candidates.min_by_key(|tcp| (Some(tcp.first_name.as_str()) != first_name, tcp.playbacks))?;
        best.playbacks += 1;
        Some(best.socket)
    }
}
