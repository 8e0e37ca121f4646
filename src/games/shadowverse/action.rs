//! What a `PlayActions` or its `Echo` does, by its `type`.

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Action {
    pub(super) code: i64,
    pub(super) deed: Deed,
    has_target: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deed {
    Attack,
    Evolve,
    Play,
    Fusion,
}

impl Action {
    pub(super) const ATTACK: Self = Self { code: 10, deed: Deed::Attack, has_target: false };
    pub(super) const EVOLVE: Self = Self { code: 20, deed: Deed::Evolve, has_target: false };
    pub(super) const PLAY: Self = Self { code: 30, deed: Deed::Play, has_target: false };

    const ALL: [Self; 6] = [
        Self::ATTACK,
        Self::EVOLVE,
        Self { code: 21, has_target: true, ..Self::EVOLVE },
        Self::PLAY,
        Self { code: 31, has_target: true, ..Self::PLAY },
        Self { code: 40, deed: Deed::Fusion, has_target: false },
    ];

    pub(super) fn of(code: i64) -> Option<Self> {
        Self::ALL.into_iter().find(|action| action.code == code)
    }

    /// "evolve with a target".
    pub(super) fn name(self) -> String {
        [self.deed.words().0, self.manner()].concat()
    }

    /// "evolves #8", or "attacks leader with #8". `targets` may be empty.
    pub(super) fn told(self, card: &str, targets: &str) -> String {
        let verb = self.deed.words().1;
        match (self.deed, targets) {
            (Deed::Attack, "") => format!("{verb} with {card}"),
            (Deed::Attack, _) => format!("{verb} {targets} with {card}"),
            (_, "") => format!("{verb} {card}{}", self.manner()),
            _ => format!("{verb} {card} on {targets}"),
        }
    }

    fn manner(self) -> &'static str {
        if self.has_target { " with a target" } else { "" }
    }
}

impl Deed {
    /// Its noun and its verb.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Attack => ("attack", "attacks"),
            Self::Evolve => ("evolve", "evolves"),
            Self::Play => ("play", "plays"),
            Self::Fusion => ("fusion", "fuses"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_has_a_name_and_a_sentence() {
        let words = Action::ALL.map(|action| format!("{} {}: {}", action.code, action.name(), action.told("A", "")));
        let expected = [
            "10 attack: attacks with A",
            "20 evolve: evolves A",
            "21 evolve with a target: evolves A with a target",
            "30 play: plays A",
            "31 play with a target: plays A with a target",
            "40 fusion: fuses A",
        ];
        assert_eq!(words, expected);
        assert_eq!([10, 31].map(|code| Action::of(code).unwrap().told("A", "B")), ["attacks B with A", "plays A on B"]);
    }
}
