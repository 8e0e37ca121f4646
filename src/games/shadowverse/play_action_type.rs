//! A player's move in a battle, as the `type` of a `PlayActions` message or of its `Echo` gives it.

/// One value of `type`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Action {
    pub(super) code: i64,
    pub(super) kind: ActionKind,
    has_target: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ActionKind {
    Attack,
    Evolve,
    Play,
    Fusion,
}

impl Action {
    pub(super) const ATTACK: Self = Self { code: 10, kind: ActionKind::Attack, has_target: false };
    pub(super) const EVOLVE: Self = Self { code: 20, kind: ActionKind::Evolve, has_target: false };
    pub(super) const PLAY: Self = Self { code: 30, kind: ActionKind::Play, has_target: false };

    const ALL: [Self; 6] = [
        Self::ATTACK,
        Self::EVOLVE,
        Self { code: 21, has_target: true, ..Self::EVOLVE },
        Self::PLAY,
        Self { code: 31, has_target: true, ..Self::PLAY },
        Self { code: 40, kind: ActionKind::Fusion, has_target: false },
    ];

    /// Returns the action that has this `type`, or `None` if the code is not known.
    pub(super) fn from_code(code: i64) -> Option<Self> {
        Self::ALL.into_iter().find(|action| action.code == code)
    }

    /// Returns the action's name, such as "evolve with a target".
    pub(super) fn name(self) -> String {
        [self.kind.noun(), self.target_suffix()].concat()
    }

    /// Describes the move, such as "evolves #8" or "attacks leader with #8". `targets` may be empty.
    pub(super) fn describe(self, card: &str, targets: &str) -> String {
        let verb = self.kind.verb();
        match (self.kind, targets) {
            (ActionKind::Attack, "") => format!("{verb} with {card}"),
            (ActionKind::Attack, _) => format!("{verb} {targets} with {card}"),
            (_, "") => format!("{verb} {card}{}", self.target_suffix()),
            _ => format!("{verb} {card} on {targets}"),
        }
    }

    fn target_suffix(self) -> &'static str {
        if self.has_target { " with a target" } else { "" }
    }
}

impl ActionKind {
    fn noun(self) -> &'static str {
        match self {
            Self::Attack => "attack",
            Self::Evolve => "evolve",
            Self::Play => "play",
            Self::Fusion => "fusion",
        }
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Attack => "attacks",
            Self::Evolve => "evolves",
            Self::Play => "plays",
            Self::Fusion => "fuses",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_has_a_name_and_a_sentence() {
        let words =
            Action::ALL.map(|action| format!("{} {}: {}", action.code, action.name(), action.describe("A", "")));
        let expected = [
            "10 attack: attacks with A",
            "20 evolve: evolves A",
            "21 evolve with a target: evolves A with a target",
            "30 play: plays A",
            "31 play with a target: plays A with a target",
            "40 fusion: fuses A",
        ];
        assert_eq!(words, expected);
        assert_eq!(
            [10, 31].map(|code| Action::from_code(code).unwrap().describe("A", "B")),
            ["attacks B with A", "plays A on B"]
        );
    }
}
