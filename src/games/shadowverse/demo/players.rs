//! The two made-up players of the demo, and the ids of their room and battle.

pub(super) const ROOM_ID: &str = "24680";
pub(super) const BATTLE_ID: &str = "135791357913";

/// One player's account.
pub(super) struct DemoPlayer {
    pub(super) name: &'static str,
    pub(super) deck: &'static str,
    pub(super) viewer_id: u64,
    pub(super) udid: &'static str,
    pub(super) steam_id: u64,
    pub(super) ticket: &'static str,
}

/// The players, indexed by seat. The first owns the room.
pub(super) const PLAYERS: [DemoPlayer; 2] = [
    DemoPlayer {
        name: "Made-up Player A",
        deck: "架空の森デッキ",
        viewer_id: 700_100_201,
        udid: "de3000a1-5c1e-4a7b-9d02-6f4e8b1c37a1",
        steam_id: 76_561_190_000_000_011,
        ticket: "DE3000A114000000C0FFEE5EED0FF1CE0DDBA11A1",
    },
    DemoPlayer {
        name: "Made-up Player B",
        deck: "架空の騎士デッキ",
        viewer_id: 700_100_302,
        udid: "de3000b2-81d4-4c36-b5e9-20a7c9f3d4b2",
        steam_id: 76_561_190_000_000_023,
        ticket: "DE3000B214000000C0FFEE5EED0FF1CE0DDBA11B2",
    },
];
