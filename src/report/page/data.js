// The report's data: its shapes, and the blocks of JSON that it is read from. Bodies and battles are parsed on demand.

/**
 * @typedef {object} Summary
 * @property {string} version
 * @property {string[]} sources
 * @property {boolean} isScrubbed
 * @property {string[]} scrubbing What was replaced and left out.
 * @property {Finding[]} findings
 * @property {string[]} checked What the checks looked at.
 * @property {string[]} skipped What they could not.
 * @property {string[]} battles The title of each battle.
 * @property {Coverage | null} coverage
 */

/**
 * Records are named by their keys, which are unique among all the sources.
 * @typedef {object} Finding
 * @property {string} rule
 * @property {string} message
 * @property {number} count
 * @property {number[]} records
 * @property {number[]} suspects
 * @property {{label: string, text: string, records: number[]}[]} details
 * @property {Finding[]} effects
 * @property {string | null} help
 * @property {{battle: number, moment: number} | null} [place]
 */

/**
 * @typedef {object} Coverage
 * @property {string} totals
 * @property {[state: string, count: number][]} states
 * @property {{name: string, state: string, reference: number, source: number, remark: string}[]} rows
 * @property {string[]} skipped
 */

/**
 * @typedef {object} Row
 * @property {number} key
 * @property {number} id The record's number in its source.
 * @property {number} source
 * @property {number} millis
 * @property {string} time
 * @property {string} arrow
 * @property {string} name
 * @property {string} outcome
 * @property {"normal" | "notice" | "failure"} severity
 * @property {string} summary
 * @property {string | null} took
 * @property {boolean} routine
 * @property {number | null} pair
 */

/**
 * @typedef {object} Detail
 * @property {[label: string, value: string][]} facts
 * @property {string[]} head
 * @property {string[]} notes
 * @property {string | null} body JSON text.
 * @property {string | null} delivered JSON text.
 */

/** @typedef {[name: string, value: string, isInferred: boolean]} Counter */
/** @typedef {{index: number, name: string | null, notes: string[]}} Card */
/** @typedef {{size: Counter, inPlay: boolean, cards: number[]}} Zone Its cards are positions in `Battle.cards`. */
/** @typedef {{counters: Counter[], zones: number[]}} Board Its zones are positions in `Battle.zones`. */
/** @typedef {{finding: number, rule: string, text: string, field: string | null, contradicts: number | null}} Mark */
/** @typedef {{key: number, side: number, heading: string, lines: string[], marks: Mark[]}} Message */
/** @typedef {{turn: number, messages: Message[], involved: [side: number, index: number][], boards: Board[]}} Moment */

/**
 * @typedef {object} Battle
 * @property {{label: string, name: string}[]} players
 * @property {string[]} envelopeFields The fields that nearly every message has.
 * @property {string[]} turns
 * @property {Moment[]} moments
 * @property {Zone[]} zones
 * @property {Card[]} cards
 */

/**
 * Returns a function for each block of a kind, which parses that block when it is first called.
 * @template T
 * @param {string} kind
 * @returns {(() => T)[]}
 */
function readBlocks(kind) {
  return Array.from(document.querySelectorAll(`script[data-block="${kind}"]`), (block) => {
    /** @type {T | undefined} */
    let data;
    return () => (data ??= /** @type {T} */ (JSON.parse(block.textContent ?? "")));
  });
}

const summary = /** @type {Summary} */ (readBlocks("summary")[0]());

/** @type {(() => Battle)[]} */
const battleBlocks = readBlocks("battle");

/** @type {(() => Detail[])[]} */
const detailBlocks = readBlocks("details");

/** Each record's row, and a function that returns its detail, by key and in the order of time. */
const calls = readCalls();

function readCalls() {
  /** @type {Map<number, {row: Row, detail: () => Detail}>} */
  const byKey = new Map();
  /** @type {(() => Row[])[]} */
  const rowBlocks = readBlocks("rows");
  rowBlocks.forEach((rows, block) => {
    rows().forEach((row, position) => byKey.set(row.key, { row, detail: () => detailBlocks[block]()[position] }));
  });
  return byKey;
}

/**
 * Returns whether a record's source had times. The records of one that has none are dated 1970.
 * @param {Row} row
 */
function hasTime(row) {
  return row.millis >= Date.UTC(1971, 0);
}

/**
 * Returns what the page calls a record, such as "#59". With several sources, that includes the source's name.
 * @param {Row} row
 */
function recordLabel(row) {
  return summary.sources.length > 1 ? `${summary.sources[row.source]} #${row.id}` : `#${row.id}`;
}
