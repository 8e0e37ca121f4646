// Draws the findings, each with its evidence and a way to its moment in the battle.

/** How many lines of evidence show until the rest is asked for. */
const FIRST_DETAILS = 6;

/** How many of the records of a finding or of a line are linked. */
const MAX_LINKS = 6;

function drawFindings() {
  const list = byId("finding-list");
  appendInPages(list, summary.findings, 20, drawFinding);
  if (summary.findings.length === 0) {
    const scope = [`No findings in ${pluralize(calls.size, "record")}`, ...summary.checked].join(", ");
    list.append(element("p", "panel empty", `${scope}.`));
  }

  const skipped = /** @type {HTMLDetailsElement} */ (byId("skipped"));
  fillFoldedList(skipped, `Not checked (${summary.skipped.length})`, summary.skipped);
  // "No findings" means little without what was not looked at.
  skipped.open = summary.findings.length === 0;
}

/** @param {Finding} finding */
function drawFinding(finding) {
  const place = finding.place;
  const goToPlace = place && button("primary", () => goToMoment(place.battle, place.moment), "Show in the battle ↓");
  const head = drawFindingHead(finding, goToPlace ?? null);
  const card = element("article", "panel finding", head, ...drawEvidence(finding));
  for (const effect of finding.effects) {
    const heading = element("summary", "", "It led to ", element("code", "rule", effect.rule), " ", effect.message);
    card.append(element("details", "effect", heading, ...drawEvidence(effect)));
  }
  return card;
}

/**
 * @param {Finding} finding
 * @param {Node | null} action
 */
function drawFindingHead(finding, action) {
  const count = finding.count > 1 && element("span", "muted", `${formatCount(finding.count)} times`);
  const tags = element("p", "tags", element("code", "rule", finding.rule), count, ...drawRecordLinks(finding.records));
  return element("header", "", element("div", "", tags, element("h3", "", finding.message)), action);
}

/**
 * @param {Finding} finding
 * @returns {Child[]}
 */
function drawEvidence(finding) {
  const lines = element("div", "evidence");
  appendInPages(lines, finding.details, FIRST_DETAILS, (detail) => {
    const text = element("span", "", ...drawProse(detail.text), " ", ...drawRecordLinks(detail.records));
    return element("p", "", element("span", "label", detail.label), text);
  });
  const help = finding.help && element("p", "help", element("strong", "", "What to do: "), ...drawProse(finding.help));
  return [finding.details.length > 0 && lines, help || null];
}

/**
 * Returns the parts of a sentence, with what is between backticks as code.
 * @param {string} text
 */
function drawProse(text) {
  return text.split(/`([^`]+)`/).map((part, position) => (position % 2 === 1 ? element("code", "", part) : part));
}

/** @param {number[]} keys */
function drawRecordLinks(keys) {
  const rows = keys.slice(0, MAX_LINKS).flatMap((key) => calls.get(key)?.row ?? []);
  return rows.map((row) => button("record", () => goToCall(row.key), recordLabel(row)));
}
