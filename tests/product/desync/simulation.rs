//! Two simulated clients that play random turns, one of which fails to apply something that the other did.
//!
//! The clients know attack and life, which the product never learns, and share no code with its board.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

const DECK: i64 = 0;
const HAND: i64 = 10;
const FIELD: i64 = 20;
const CEMETERY: i64 = 30;
const NOWHERE: i64 = 50;

const MAX_FIELD: usize = 5;
const MAX_HAND: usize = 9;

/// What the waiting client misses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Miss {
    Destroy,
    Draw,
    LeaderDamage,
    FollowerDamage,
    Evolve,
    Summon,
    Bounce,
    /// A whole play, as when the client thinks that the player lacks the PP.
    Play,
}

/// A message that a client sent.
pub(super) struct Sent {
    pub(super) client: usize,
    pub(super) body: Value,
    /// The card that the message plays from the hand, with its id.
    pub(super) played: Option<(i64, i64)>,
    /// Whether this is the action of which the other client missed something.
    pub(super) is_planted: bool,
}

/// A battle up to the end of the turn in which its clients diverge. Client 0 goes first.
pub(super) struct Battle {
    pub(super) decks: [Vec<i64>; 2],
    pub(super) messages: Vec<Sent>,
}

#[derive(Clone, Copy)]
struct Card {
    index: i64,
    id: i64,
    zone: i64,
    attack: i64,
    life: i64,
    is_evolved: bool,
}

#[derive(Clone)]
struct Player {
    /// A card that moves goes to the end, so each zone is in its own order.
    cards: Vec<Card>,
    life: i64,
    max_pp: i64,
    evolution_points: i64,
}

#[derive(Clone, Copy)]
enum Effect {
    Move { owner: usize, index: i64, from: i64, to: i64 },
    Summon { owner: usize, index: i64, id: i64 },
    DamageLeader { owner: usize, amount: i64 },
    DamageFollower { owner: usize, index: i64, amount: i64 },
    Evolve { owner: usize, index: i64 },
    GainMaxPp { owner: usize },
}

/// A move of a player: the `type` and `playIdx` of a `PlayActions`, its target, and what comes of it.
struct Action {
    code: i64,
    index: i64,
    target: Option<i64>,
    effects: Vec<Effect>,
}

struct Simulation {
    random: StdRng,
    /// Each client's idea of both players.
    clients: [[Player; 2]; 2],
    messages: Vec<Sent>,
    /// What is still to be missed in this turn.
    pending: Option<Miss>,
}

fn new_card(index: i64, id: i64, zone: i64) -> Card {
    Card { index, id, zone, attack: 1 + id / 10 % 5, life: 1 + id / 1000 % 6, is_evolved: false }
}

impl Player {
    fn zone(&self, zone: i64) -> Vec<Card> {
        self.cards.iter().copied().filter(|card| card.zone == zone).collect()
    }

    fn find(&self, index: i64, zone: i64) -> Option<usize> {
        self.cards.iter().position(|card| card.index == index && card.zone == zone)
    }

    fn sums(&self) -> [i64; 3] {
        let count = |zone| self.zone(zone).len() as i64;
        let totals = self.life + 2 * count(CEMETERY) + 3 * count(DECK) + 4 * self.evolution_points + 5 * self.max_pp;
        let hand = self.zone(HAND).into_iter().zip(1..).map(|(card, position)| position * card.index);
        let field = self.zone(FIELD).into_iter().zip(1..).map(|(card, position)| {
            let flags = card.id / 100 % 3;
            card.id + position * (card.index + 2 * card.attack + 3 * card.life + flags)
        });
        [totals, hand.sum(), field.sum()]
    }
}

impl Effect {
    fn miss(self) -> Option<Miss> {
        match self {
            Self::Move { from: FIELD, to: CEMETERY, .. } => Some(Miss::Destroy),
            Self::Move { from: FIELD, to: HAND, .. } => Some(Miss::Bounce),
            Self::Move { from: DECK, .. } => Some(Miss::Draw),
            Self::Summon { .. } => Some(Miss::Summon),
            Self::DamageLeader { .. } => Some(Miss::LeaderDamage),
            Self::DamageFollower { .. } => Some(Miss::FollowerDamage),
            Self::Evolve { .. } => Some(Miss::Evolve),
            Self::Move { .. } | Self::GainMaxPp { .. } => None,
        }
    }

    /// Applies the effect. Returns `None` if its card is not where the effect needs it.
    fn apply(self, players: &mut [Player; 2]) -> Option<()> {
        match self {
            Self::Move { owner, index, from, to } => {
                let position = players[owner].find(index, from)?;
                let card = players[owner].cards.remove(position);
                players[owner].cards.push(new_card(index, card.id, to));
            }
            Self::Summon { owner, index, id } => players[owner].cards.push(new_card(index, id, FIELD)),
            Self::DamageLeader { owner, amount } => players[owner].life -= amount,
            Self::DamageFollower { owner, index, amount } => {
                let position = players[owner].find(index, FIELD)?;
                players[owner].cards[position].life -= amount;
            }
            Self::Evolve { owner, index } => {
                let position = players[owner].find(index, FIELD)?;
                let card = &mut players[owner].cards[position];
                *card = Card { attack: card.attack + 2, life: card.life + 2, is_evolved: true, ..*card };
            }
            Self::GainMaxPp { owner } => players[owner].max_pp += 1,
        }
        Some(())
    }

    /// Returns the orders with which the client `author` reports the effect.
    fn orders(self, author: usize) -> Vec<Value> {
        let is_self = |owner: usize| u8::from(owner == author);
        match self {
            Self::Move { owner, index, from, to } => {
                vec![json!({"move": {"idx": [index], "isSelf": is_self(owner), "from": from, "to": to}})]
            }
            Self::Summon { owner, index, id } => {
                let token = json!({"add": {"idx": [index], "isSelf": is_self(owner), "card": {"cardId": id}}});
                [vec![token], Self::Move { owner, index, from: NOWHERE, to: FIELD }.orders(author)].concat()
            }
            Self::DamageLeader { owner, amount } => {
                vec![json!({"playerParam": {"isSelf": is_self(owner), "damage": amount}})]
            }
            Self::DamageFollower { .. } => Vec::new(),
            Self::Evolve { owner, index } => vec![json!({"evolution": {"idx": [index], "isSelf": is_self(owner)}})],
            Self::GainMaxPp { owner } => vec![json!({"playerParam": {"isSelf": is_self(owner), "maxPP": 1}})],
        }
    }
}

/// Plays a battle in which `miss` happens once, in the third turn or later. Returns `None` if it got no chance to, or
/// left no trace in the sums.
pub(super) fn play(seed: u64, miss: Miss) -> Option<Battle> {
    let mut random = StdRng::seed_from_u64(seed);
    // A deck has each card about three times, and its ids are as alike as those of real cards of one class.
    let decks = [0, 1].map(|_| {
        let mut new_id = || 100_311_000 + 1_000_000 * random.random_range(0..6) + 10 * random.random_range(1..900);
        let ids: Vec<i64> = (0..14).map(|_| new_id()).collect();
        (0..40).map(|_| *ids.choose(&mut random).unwrap()).collect::<Vec<i64>>()
    });
    let players = [0, 1].map(|owner| {
        let zone = |index| if index <= 3 { HAND } else { DECK };
        let cards = decks[owner].iter().zip(1..).map(|(&id, index)| new_card(index, id, zone(index))).collect();
        Player { cards, life: 20, max_pp: 0, evolution_points: 2 + owner as i64 }
    });

    let last_turn = random.random_range(2..12);
    let mut simulation =
        Simulation { random, clients: [players.clone(), players], messages: Vec::new(), pending: None };
    for turn in 0..=last_turn {
        simulation.pending = (turn == last_turn).then_some(miss);
        simulation.play_turn(turn % 2);
    }
    let [first, second] = simulation.clients.each_ref().map(|players| players.each_ref().map(Player::sums));
    (first != second).then_some(Battle { decks, messages: simulation.messages })
}

impl Simulation {
    fn play_turn(&mut self, actor: usize) {
        let mut effects = vec![Effect::GainMaxPp { owner: actor }];
        effects.extend(self.draw(actor));
        self.relay(actor, "TurnStart", Action { code: 0, index: 0, target: None, effects });

        for _ in 0..self.random.random_range(2..8) {
            let action = match self.random.random_range(0..7) {
                0..=3 => self.play_card(actor),
                4..=5 => self.attack(actor),
                _ => self.evolve(actor),
            };
            if let Some(action) = action {
                self.relay(actor, "PlayActions", action);
            }
        }

        for (client, uri) in [(actor, "TurnEnd"), (1 - actor, "Judge")] {
            let sums = [client, 1 - client].map(|owner| self.clients[client][owner].sums());
            let keyed = sums.as_flattened().iter().zip(1..).map(|(sum, key)| (format!("key{key}"), sum.to_string()));
            let body = json!({"uri": uri, "battleCode": keyed.collect::<Value>()});
            self.messages.push(Sent { client, body, played: None, is_planted: false });
        }
    }

    /// Picks a card of `owner` in a zone, as the client `actor` has it.
    fn pick(&mut self, actor: usize, owner: usize, zone: i64) -> Option<Card> {
        self.clients[actor][owner].zone(zone).choose(&mut self.random).copied()
    }

    fn draw(&mut self, actor: usize) -> Option<Effect> {
        let index = self.pick(actor, actor, DECK)?.index;
        let has_room = self.clients[actor][actor].zone(HAND).len() < MAX_HAND;
        has_room.then_some(Effect::Move { owner: actor, index, from: DECK, to: HAND })
    }

    fn play_card(&mut self, actor: usize) -> Option<Action> {
        let enemy = 1 - actor;
        let index = self.pick(actor, actor, HAND)?.index;
        let own = &self.clients[actor][actor];
        let free_places = MAX_FIELD - own.zone(FIELD).len();
        let token_index = own.cards.len() as i64 + 1;
        let to = if free_places > 1 && self.random.random_bool(0.7) { FIELD } else { CEMETERY };
        let mut effects = vec![Effect::Move { owner: actor, index, from: HAND, to }];

        let mut target = None;
        match (self.random.random_range(0..7), self.pick(actor, enemy, FIELD)) {
            (kind @ 0..=2, Some(victim)) => {
                target = Some(victim.index);
                effects.push(match kind {
                    0 => Effect::Move { owner: enemy, index: victim.index, from: FIELD, to: CEMETERY },
                    1 => Effect::Move { owner: enemy, index: victim.index, from: FIELD, to: HAND },
                    _ => damage(enemy, victim, self.random.random_range(1..4)),
                });
            }
            (3, _) if free_places > 0 => {
                let id = 900_311_010 + 10 * self.random.random_range(0..3);
                effects.push(Effect::Summon { owner: actor, index: token_index, id });
            }
            (4, _) => effects.push(Effect::DamageLeader { owner: enemy, amount: self.random.random_range(1..5) }),
            _ => {}
        }
        if self.random.random_bool(0.6) {
            effects.extend(self.draw(actor));
        }
        Some(Action { code: if target.is_some() { 31 } else { 30 }, index, target, effects })
    }

    fn attack(&mut self, actor: usize) -> Option<Action> {
        let enemy = 1 - actor;
        let attacker = self.pick(actor, actor, FIELD)?;
        let (target, effects) = match self.pick(actor, enemy, FIELD) {
            Some(victim) if self.random.random_bool(0.6) => {
                (victim.index, vec![damage(enemy, victim, attacker.attack), damage(actor, attacker, victim.attack)])
            }
            _ => (0, vec![Effect::DamageLeader { owner: enemy, amount: attacker.attack }]),
        };
        Some(Action { code: 10, index: attacker.index, target: Some(target), effects })
    }

    fn evolve(&mut self, actor: usize) -> Option<Action> {
        let Card { index, is_evolved, .. } = self.pick(actor, actor, FIELD)?;
        let can_evolve = !is_evolved && self.clients[actor][actor].evolution_points > 0;
        can_evolve.then(|| Action {
            code: 20,
            index,
            target: None,
            effects: vec![Effect::Evolve { owner: actor, index }],
        })
    }

    /// Carries an action out on both clients, and notes the message and its echo.
    fn relay(&mut self, actor: usize, uri: &str, Action { code, index, target, effects }: Action) {
        let watcher = 1 - actor;
        let is_play = code >= 30;
        let source_zone = if is_play { HAND } else { FIELD };
        let own = &self.clients[actor][actor];
        let played = own.find(index, HAND).filter(|_| is_play).map(|position| (index, own.cards[position].id));

        let misses_all = is_play && self.pending == Some(Miss::Play);
        let missed = effects.iter().position(|effect| self.pending.is_some() && effect.miss() == self.pending);
        let is_planted = (misses_all || missed.is_some()) && self.random.random_bool(0.5);
        if is_planted {
            self.pending = None;
        }

        // A client refuses an action whose card or target it cannot find.
        let seen = &self.clients[watcher];
        let is_refused = (is_planted && misses_all)
            || (code > 0 && seen[actor].find(index, source_zone).is_none())
            || target.is_some_and(|target| target > 0 && seen[watcher].find(target, FIELD).is_none());
        if code == 20 {
            self.clients[actor][actor].evolution_points -= 1;
            self.clients[watcher][actor].evolution_points -= i64::from(!is_refused);
        }

        let mut orders = [Vec::new(), Vec::new()];
        for (position, effect) in effects.into_iter().enumerate() {
            effect.apply(&mut self.clients[actor]).unwrap();
            orders[actor].extend(effect.orders(actor));
            let is_skipped = is_refused || (is_planted && missed == Some(position));
            if !is_skipped && effect.apply(&mut self.clients[watcher]).is_some() {
                orders[watcher].extend(effect.orders(watcher));
            }
        }

        for (client, uri) in [(actor, uri), (watcher, "Echo")] {
            let mut body = json!({"uri": uri, "orderList": orders[client]});
            if code > 0 {
                body["type"] = code.into();
                body["playIdx"] = index.into();
            }
            if let Some(target) = target.filter(|_| client == actor) {
                body["targetList"] = json!([{"targetIdx": target, "isSelf": 0}]);
            }
            if client == actor || !is_refused {
                self.messages.push(Sent { client, body, played, is_planted: is_planted && client == actor });
            }
        }
    }
}

/// Returns the effect of damage to a follower, which destroys one that has too little life.
fn damage(owner: usize, victim: Card, amount: i64) -> Effect {
    if amount >= victim.life {
        Effect::Move { owner, index: victim.index, from: FIELD, to: CEMETERY }
    } else {
        Effect::DamageFollower { owner, index: victim.index, amount }
    }
}
