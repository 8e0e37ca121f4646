//! Keeps a socket's count, such as its ack ids, unbroken when it goes on with another recorded socket's messages.

/// One count on one live socket. While all messages come from one recorded socket, they keep their numbers.
#[derive(Default)]
pub(super) struct Renumbering {
    /// The recorded socket of the latest message.
    source: Option<usize>,
    /// What is added to that socket's numbers.
    offset: i64,
    highest: i64,
}

impl Renumbering {
    /// Returns the live number for a message that had the number `recorded` on the recorded socket `source`.
    pub(super) fn live_number(&mut self, source: usize, recorded: i64) -> i64 {
        if self.source.replace(source).is_some_and(|previous| previous != source) {
            self.offset = self.highest.saturating_add(1).saturating_sub(recorded);
        }
        let live = recorded.saturating_add(self.offset);
        self.highest = self.highest.max(live);
        live
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_goes_on_across_sockets_and_a_resend_repeats_its_number() {
        let mut count = Renumbering::default();
        let sent = [(0, 1), (0, 2), (1, 7), (1, 7), (1, 8), (0, 30)];
        assert_eq!(sent.map(|(source, number)| count.live_number(source, number)), [1, 2, 3, 3, 4, 5]);
    }
}
