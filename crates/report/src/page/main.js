
function fillTable(id, { headings, rows }) {
  const line = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  byId(id).append(element("thead", line("th", headings)), element("tbody", ...rows.map((row) => line("td", row))));
}

const [report, drawing] = JSON.parse(byId("data").textContent);
document.title = byId("title").textContent = `Weft report: ${report.title}`;
byId("summary").textContent = `${report.summary.join(" ")} The trace has ${countText(report.events, "event")}.`;
for (const table of ["calls", "callers", "communicators"]) fillTable(table, report[table]);
showMatrix(report.matrix);
new Timeline(drawing, report.kinds, report.calls.rows.map(([call]) => call));
