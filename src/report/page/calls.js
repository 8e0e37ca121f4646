// The calls: a filter, a timeline of those that pass it, and their list, of which only the visible rows are drawn.

/** The height of a row in pixels, which the style sheet takes from here. */
const ROW_HEIGHT = 28;

/** How many rows are drawn beyond those in view, so that scrolling shows no gap. */
const SPARE_ROWS = 10;

const TIMELINE_BARS = 96;

/** The keys of the records that a finding cites. */
const citedKeys = new Set(
  summary.findings
    .flatMap((finding) => [finding, ...finding.effects])
    .flatMap((finding) => [...finding.records, ...finding.suspects.slice(0, 1)]),
);

/** @type {{rows: Row[], selected: number | null}} The rows that pass the filter, and the key of the selected one. */
const listed = { rows: [], selected: null };

function setUpCalls() {
  const list = byId("call-list");
  list.style.setProperty("--row-height", `${ROW_HEIGHT}px`);
  list.addEventListener("scroll", drawVisibleRows);
  list.addEventListener("keydown", handleListKey);
  window.addEventListener("resize", drawVisibleRows);
  for (const id of ["call-filter", "only-problems", "with-routine"]) {
    byId(id).addEventListener("input", applyFilter);
  }

  applyFilter();
  const [finding] = summary.findings;
  const key = finding?.suspects[0] ?? finding?.records[0] ?? listed.rows[0]?.key;
  if (calls.has(key)) {
    selectCall(key);
  }
}

/** @param {Row} row */
function isProblem(row) {
  return row.severity === "failure" || citedKeys.has(row.key);
}

function applyFilter() {
  const words = inputById("call-filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const onlyProblems = inputById("only-problems").checked;
  const withRoutine = inputById("with-routine").checked;

  listed.rows = [];
  for (const { row, detail } of calls.values()) {
    const isWanted = isProblem(row) || (!onlyProblems && (withRoutine || !row.routine));
    if (isWanted && (words.length === 0 || hasWords(row, detail(), words))) {
      listed.rows.push(row);
    }
  }

  fill(byId("call-count"), `${formatCount(listed.rows.length)} of ${formatCount(calls.size)}`);
  byId("call-rows").style.height = `${listed.rows.length * ROW_HEIGHT}px`;
  byId("call-list").scrollTop = 0;
  drawTimeline();
  drawVisibleRows();
}

/**
 * @param {Row} row
 * @param {Detail} detail
 * @param {string[]} words In lower case.
 */
function hasWords(row, detail, words) {
  const parts = [`#${row.id}`, row.name, row.outcome, row.summary, ...detail.head, ...detail.notes, detail.body];
  const text = parts.join("\n").toLowerCase();
  return words.every((word) => text.includes(word));
}

/** Draws a bar for each stretch of time, as high as its number of calls. A click on one goes to its first call. */
function drawTimeline() {
  const { rows } = listed;
  const start = rows.reduce((least, row) => Math.min(least, row.millis), Infinity);
  const span = rows.reduce((most, row) => Math.max(most, row.millis), -Infinity) - start;
  // Without times, the order of the calls must do.
  const hasTimes = span > 0 && rows.every(hasTime);

  /** @type {Row[][]} */
  const stretches = Array.from({ length: Math.min(TIMELINE_BARS, rows.length) }, () => []);
  rows.forEach((row, position) => {
    const fraction = hasTimes ? (row.millis - start) / (span + 1) : (position + 0.5) / rows.length;
    stretches[Math.floor(fraction * stretches.length)].push(row);
  });

  const tallest = Math.max(...stretches.map((stretch) => stretch.length));
  const bars = stretches.map((stretch) => {
    const target = stretch.find(isProblem) ?? stretch[0];
    if (!target) {
      return element("span", "");
    }
    const bar = element("i", "");
    bar.style.height = percent(Math.max(stretch.length / tallest, 0.1));
    const column = button(isProblem(target) ? "problem" : "", () => selectCall(target.key), bar);
    column.title = `${pluralize(stretch.length, "call")} from ${hasTimes ? stretch[0].time : recordLabel(stretch[0])}`;
    column.tabIndex = -1;
    return column;
  });
  fill(byId("timeline"), ...bars);

  const ends = rows.length > 0 ? [rows[0], rows[rows.length - 1]] : [];
  fill(byId("timeline-ends"), ...ends.map((row) => element("span", "", hasTimes ? row.time : recordLabel(row))));
  byId("call-list").classList.toggle("timeless", !rows.some(hasTime));
}

function drawVisibleRows() {
  const list = byId("call-list");
  const first = Math.max(Math.floor(list.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
  const count = Math.ceil(list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
  const rows = listed.rows.slice(first, first + count).map((row, offset) => drawRow(row, first + offset));
  fill(byId("call-rows"), ...rows, listed.rows.length === 0 && element("p", "empty", "No call passes the filter."));
}

/**
 * @param {Row} row
 * @param {number} position
 */
function drawRow(row, position) {
  const drawn = element(
    "div",
    row.key === listed.selected ? "call selected" : "call",
    element("span", "failure", citedKeys.has(row.key) ? "!" : ""),
    element("span", "id muted", String(row.id)),
    element("span", "time muted", row.time),
    element("span", "name", `${row.arrow} ${row.name}`),
    element("span", "summary", element("span", row.severity, row.outcome), ` ${row.summary}`),
    element("span", "took muted", row.took ?? ""),
  );
  drawn.style.top = `${position * ROW_HEIGHT}px`;
  drawn.addEventListener("click", () => selectCall(row.key));
  return drawn;
}

/** @param {KeyboardEvent} event */
function handleListKey(event) {
  const offset = event.key === "ArrowDown" ? 1 : event.key === "ArrowUp" ? -1 : 0;
  const next = listed.rows[listed.rows.findIndex((row) => row.key === listed.selected) + offset];
  if (offset !== 0 && next) {
    event.preventDefault();
    selectCall(next.key);
  }
}

/**
 * Selects a listed call, and scrolls the list to it if it is out of view.
 * @param {number} key
 */
function selectCall(key) {
  listed.selected = key;
  const list = byId("call-list");
  const top = listed.rows.findIndex((row) => row.key === key) * ROW_HEIGHT;
  if (top < list.scrollTop || top + ROW_HEIGHT > list.scrollTop + list.clientHeight) {
    list.scrollTop = top - ROW_HEIGHT * Math.floor(list.clientHeight / ROW_HEIGHT / 2);
  }
  drawVisibleRows();
  drawCallDetail(key);
}

/**
 * Selects any call, clearing the filter if that hides it, and scrolls to the calls.
 * @param {number} key
 */
function goToCall(key) {
  if (listed.rows.every((row) => row.key !== key)) {
    inputById("call-filter").value = "";
    inputById("only-problems").checked = false;
    inputById("with-routine").checked ||= calls.get(key)?.row.routine ?? false;
    applyFilter();
  }
  selectCall(key);
  byId("calls").scrollIntoView();
}
