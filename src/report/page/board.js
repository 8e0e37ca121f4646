// Draws one player's half of the board at a moment of a battle.

/** The piles that the user has opened, each as its side and its zone's name. They stay open from step to step. */
const openPiles = new Set();

/**
 * @param {Battle} battle
 * @param {Moment} moment
 * @param {number} side
 */
function drawBoard(battle, moment, side) {
  const { label, name } = battle.players[side];
  const board = moment.boards[side];
  const player = element("div", "player", element("span", "seat", label), element("span", "name", name));
  const counters = element("div", "counters", ...board.counters.map(drawCounter));
  const drawn = element("section", `board side-${side}`, element("header", "", player, counters));

  const isInvolved = (/** @type {Card} */ card) =>
    moment.involved.some(([owner, index]) => owner === side && index === card.index);
  const drawCards = (/** @type {Card[]} */ cards) =>
    element("div", "cards", ...cards.map((card) => drawCard(card, isInvolved(card))));

  const piles = element("div", "piles");
  for (const zone of board.zones.map((position) => battle.zones[position])) {
    const cards = zone.cards.map((position) => battle.cards[position]);
    const [zoneName] = zone.size;
    if (zone.inPlay) {
      drawn.append(element("div", `zone ${zoneName}`, drawCounter(zone.size), drawCards(cards)));
      continue;
    }

    const involved = cards.filter(isInvolved).map((card) => element("span", "arrived", `#${card.index}`));
    const contents = cards.length > 0 ? drawCards(cards) : element("p", "muted", "No card here is known.");
    const pile = element("details", "pile", element("summary", "", drawCounter(zone.size), ...involved), contents);
    const pileKey = `${side} ${zoneName}`;
    pile.open = openPiles.has(pileKey);
    pile.addEventListener("toggle", () => (pile.open ? openPiles.add(pileKey) : openPiles.delete(pileKey)));
    piles.append(pile);
  }
  drawn.append(piles);
  return drawn;
}

/** @param {Counter} counter */
function drawCounter([name, value, isInferred]) {
  const number = element("b", isInferred ? "inferred" : "", isInferred ? `~${value}` : value);
  number.title = isInferred ? "Inferred from the game's rules or from a checksum" : "";
  return element("span", "counter", element("span", "label", name), " ", number);
}

/**
 * @param {Card} card
 * @param {boolean} isInvolved
 */
function drawCard(card, isInvolved) {
  const classes = ["card", card.name === null ? "unknown" : "", isInvolved ? "involved" : ""];
  const name = element("span", "name", card.name ?? "");
  const notes = element("span", "notes", card.notes.join(", "));
  const drawn = element("div", classes.join(" "), element("b", "", `#${card.index}`), name, notes);
  drawn.title = [card.name ?? "Not revealed", ...card.notes].join(", ");
  return drawn;
}
