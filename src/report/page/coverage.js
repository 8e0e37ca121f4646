// Draws the coverage table: how the source's messages of each name compare with the reference's.

/** @param {Coverage} coverage */
function drawCoverage(coverage) {
  byId("coverage").hidden = false;
  const shares = coverage.states.map(([state, count]) => {
    const share = element("i", `state-${state}`);
    share.style.flexGrow = String(count);
    share.title = `${state}: ${count}`;
    return share;
  });

  const body = element("tbody", "");
  for (const row of coverage.rows) {
    const state = element("td", "", element("span", `state state-${row.state}`, row.state));
    const name = element("td", "", element("code", "", row.name), element("span", "remark", row.remark));
    const counts = [row.reference, row.source].map((count) => element("td", "count", formatCount(count)));
    body.append(element("tr", "", state, name, ...counts));
  }
  const headings = ["State", "Name"].map((heading) => element("th", "", heading));
  const countHeadings = ["Reference", "Source"].map((heading) => element("th", "count", heading));
  const table = element("table", "", element("thead", "", element("tr", "", ...headings, ...countHeadings)), body);

  const skipped = element("details", "aside");
  fillFoldedList(skipped, `Not compared (${coverage.skipped.length})`, coverage.skipped);
  fill(byId("coverage-table"), element("p", "", coverage.totals), element("div", "shares", ...shares), table, skipped);
}
