// Draws the page's heading and contents, and then each of its sections.

function drawMasthead() {
  const title = summary.sources.join(", ");
  document.title = `${title}: shadowtap report`;
  fill(byId("title"), title);

  const findings = pluralize(summary.findings.length, "finding");
  const scrubbing = summary.isScrubbed ? "scrubbed" : "not scrubbed: do not share";
  fill(
    byId("overview"),
    element("span", summary.findings.length > 0 ? "badge bad" : "badge good", findings),
    summary.battles.length > 0 && element("span", "badge", pluralize(summary.battles.length, "battle")),
    element("span", "badge", pluralize(calls.size, "record")),
    element("span", summary.isScrubbed ? "badge" : "badge bad", scrubbing),
  );

  const credit = `Written by shadowtap ${summary.version}: what it replaced and left out`;
  fillFoldedList(byId("scrubbing"), credit, summary.scrubbing);
}

function drawContents() {
  for (const section of document.querySelectorAll("main > section:not([hidden])")) {
    const link = element("a", "", section.querySelector("h2")?.textContent ?? "");
    link.href = `#${section.id}`;
    byId("contents").append(link);
  }
}

drawMasthead();
drawFindings();
if (summary.battles.length > 0) {
  setUpBattle();
}
setUpCalls();
if (summary.coverage) {
  drawCoverage(summary.coverage);
}
drawContents();
