// The battle: steps through its moments, and draws the boards, the marks, and what was sent beside what was pushed.

/** How many cards the style sheet puts in a row of a wide board. */
const CARDS_PER_ROW = 5;

/** The battle and the moment that are shown. */
const shown = { battle: -1, moment: 0 };

function setUpBattle() {
  byId("battle").hidden = false;
  const choice = /** @type {HTMLSelectElement} */ (byId("battle-choice"));
  for (const title of summary.battles) {
    choice.append(element("option", "", title));
  }
  choice.hidden = summary.battles.length === 1;
  choice.addEventListener("change", () => showMoment(choice.selectedIndex, null));

  const slider = inputById("moment-slider");
  slider.addEventListener("input", () => showMoment(shown.battle, slider.valueAsNumber));
  byId("previous-moment").addEventListener("click", () => stepBy(-1));
  byId("next-moment").addEventListener("click", () => stepBy(1));
  byId("next-mark").addEventListener("click", stepToNextMark);
  document.addEventListener("keydown", handleBattleKey);

  const place = summary.findings.find((finding) => finding.place)?.place;
  showMoment(place?.battle ?? 0, place?.moment ?? null);
}

/** @param {KeyboardEvent} event */
function handleBattleKey(event) {
  /** @type {Map<string, () => void>} */
  const actions = new Map([
    ["ArrowLeft", () => stepBy(-1)],
    ["ArrowRight", () => stepBy(1)],
    ["[", () => stepToTurn(-1)],
    ["]", () => stepToTurn(1)],
    ["n", stepToNextMark],
  ]);
  const action = actions.get(event.key);
  const isTyping = event.target instanceof Element && event.target.matches("input[type=search], select");
  // AltGr, with which many keyboards type brackets, counts as Ctrl and Alt together.
  const isShortcut = event.metaKey || event.ctrlKey !== event.altKey;
  if (action && !isTyping && !isShortcut) {
    event.preventDefault();
    action();
  }
}

function shownMoments() {
  return battleBlocks[shown.battle]().moments;
}

/** @param {Moment} moment */
function isMarked(moment) {
  return moment.messages.some((message) => message.marks.length > 0);
}

/** @param {number} offset */
function stepBy(offset) {
  showMoment(shown.battle, Math.min(Math.max(shown.moment + offset, 0), shownMoments().length - 1));
}

/** @param {number} offset */
function stepToTurn(offset) {
  const turn = shownMoments()[shown.moment].turn + offset;
  const first = shownMoments().findIndex((moment) => moment.turn >= turn);
  showMoment(shown.battle, first < 0 ? shown.moment : first);
}

function stepToNextMark() {
  const marked = shownMoments().flatMap((moment, position) => (isMarked(moment) ? [position] : []));
  showMoment(shown.battle, marked.find((position) => position > shown.moment) ?? marked[0] ?? shown.moment);
}

/**
 * Shows a moment, and scrolls to the battle.
 * @param {number} battle
 * @param {number} moment
 */
function goToMoment(battle, moment) {
  showMoment(battle, moment);
  byId("battle").scrollIntoView();
  byId("moment-slider").focus({ preventScroll: true });
}

/**
 * @param {number} battleNumber
 * @param {number | null} position The moment, or `null` for the start of the battle's first turn.
 */
function showMoment(battleNumber, position) {
  const battle = battleBlocks[battleNumber]();
  if (battleNumber !== shown.battle) {
    /** @type {HTMLSelectElement} */ (byId("battle-choice")).selectedIndex = battleNumber;
    drawTrack(battle);
    const needsTwoRows = battle.zones.some((zone) => zone.inPlay && zone.cards.length > CARDS_PER_ROW);
    byId("boards").classList.toggle("large-hands", needsTwoRows);
  }
  shown.battle = battleNumber;
  shown.moment = position ?? Math.max(0, battle.moments.findIndex((moment) => moment.turn > 0));

  const moment = battle.moments[shown.moment];
  inputById("moment-slider").valueAsNumber = shown.moment;
  fill(byId("turn-title"), battle.turns[moment.turn]);
  fill(byId("moment-count"), `step ${shown.moment + 1} of ${battle.moments.length}`);
  fill(byId("boards"), ...battle.players.map((_, side) => drawBoard(battle, moment, side)));

  const marks = moment.messages.flatMap((message) => message.marks);
  fill(byId("marks"), ...marks.map(drawMark));
  const contradicted = new Set(marks.flatMap((mark) => mark.contradicts ?? []));
  fill(byId("messages"), ...moment.messages.map((message) => drawMessage(battle, message, contradicted)));
}

/**
 * Draws a tick for each turn, and a sign for each marked moment, along the slider.
 * @param {Battle} battle
 */
function drawTrack(battle) {
  const { moments } = battle;
  inputById("moment-slider").max = String(moments.length - 1);
  byId("next-mark").hidden = !moments.some(isMarked);

  const ticks = byId("track-ticks");
  fill(ticks);
  moments.forEach((moment, position) => {
    const startsTurn = position > 0 && moments[position - 1].turn !== moment.turn;
    if (startsTurn || isMarked(moment)) {
      const tick = element("i", isMarked(moment) ? "marked" : "");
      tick.style.left = percent(position / Math.max(moments.length - 1, 1));
      ticks.append(tick);
    }
  });
}

/** @param {Mark} mark */
function drawMark(mark) {
  const links = drawRecordLinks(mark.contradicts === null ? [] : [mark.contradicts]);
  const text = element("span", "", ...drawProse(mark.text), " ", ...links);
  return element("p", "mark", element("code", "rule", `✗ ${mark.rule}`), text);
}

/**
 * @param {Battle} battle
 * @param {Message} message
 * @param {Set<number>} contradicted The keys of the messages that a mark holds another one against.
 */
function drawMessage(battle, message, contradicted) {
  const call = calls.get(message.key);
  const name = element("span", "name", call?.row.name ?? "");
  const header = element("header", "", element("strong", "", message.heading), name, ...drawRecordLinks([message.key]));
  const lines = element("div", "lines", ...message.lines.map((line) => element("p", "", line)));

  const body = call?.detail().body ?? null;
  const faults = message.marks.flatMap((mark) => mark.field ?? []);
  const tree = body !== null && drawJsonTree(body, { depth: 1, faults, lastKeys: battle.envelopeFields });

  const panel = element("section", `message side-${message.side}`, header, lines, tree);
  panel.classList.toggle("at-fault", message.marks.length > 0);
  panel.classList.toggle("contradicted", contradicted.has(message.key));
  return panel;
}
