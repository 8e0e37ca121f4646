// Draws the selected call: its head, its notes and its body, and the same for its request or answer.

/** @param {number} key */
function drawCallDetail(key) {
  const pair = calls.get(key)?.row.pair ?? null;
  const keys = pair === null ? [key] : [key, pair].sort((left, right) => left - right);
  const pane = byId("call-detail");
  fill(pane, ...keys.map((each) => drawRecord(each, each === key)));
  pane.scrollTop = 0;
}

/**
 * @param {number} key
 * @param {boolean} isSelected
 */
function drawRecord(key, isSelected) {
  const call = calls.get(key);
  if (!call) {
    return null;
  }
  const { row } = call;
  const { facts, head, notes, body, delivered } = call.detail();
  const outcome = element("span", row.severity, row.outcome);
  const label = element("span", "muted", hasTime(row) ? `${recordLabel(row)} at ${row.time}` : recordLabel(row));
  const heading = element("summary", "", element("strong", "", `${row.arrow} ${row.name}`), " ", outcome, " ", label);

  const factList = facts.map(([name, value]) => element("span", "", element("span", "label", name), " ", value));
  const headers = element("details", "aside");
  fillFoldedList(headers, "Headers", head);
  const drawn = element(
    "details",
    isSelected ? "record-detail selected" : "record-detail",
    heading,
    element("p", "facts", ...factList),
    ...notes.map((note) => element("p", "note", note)),
    headers,
    body !== null && drawJsonTree(body, { depth: 2 }),
    delivered !== null && element("p", "note", "The proxy passed it on as:"),
    delivered !== null && drawJsonTree(delivered, { depth: 2 }),
  );
  drawn.open = true;
  return drawn;
}
