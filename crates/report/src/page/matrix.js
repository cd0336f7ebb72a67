
// The communication matrix: a row for each sender and a column for each receiver.

const MARGIN = 56;

function showMatrix({ ranks, ranksPerCell, cells }) {
  const canvas = byId("matrix");
  let cell;
  const shade = (level) => `hsl(213 60% ${88 - 62 * level}%)`;

  function draw() {
    const measure = byId("measure").value;
    const text = measure === "bytes" ? sizeText : (count) => count.toLocaleString("en");
    const room = Math.min(400, canvas.parentElement.clientWidth - MARGIN);
    cell = Math.max(1, Math.min(80, Math.floor(room / cells.length)));
    const side = cell * cells.length;
    const context = prepare(canvas, MARGIN + Math.max(side, 240), MARGIN + side + 26);
    const amounts = cells.flat().map((flow) => flow[measure]).filter((amount) => amount > 0);
    const [least, most] = [Math.min(...amounts), Math.max(...amounts)];
    // Logarithmic, since traffic spans orders of magnitude.
    const level = (amount) => (most > least ? Math.log(amount / least) / Math.log(most / least) : 1);

    context.textAlign = "center";
    const inner = cell > 6 ? cell - 1 : cell;
    cells.forEach((row, from) => row.forEach(({ [measure]: amount }, to) => {
      const [x, y] = [MARGIN + to * cell, MARGIN - 16 + from * cell];
      context.fillStyle = amount > 0 ? shade(level(amount)) : BLANK;
      context.fillRect(x, y, inner, inner);
      context.fillStyle = level(amount) > 0.55 ? "#fff" : INK;
      if (amount > 0 && cell >= 56) context.fillText(text(amount), x + cell / 2, y + cell / 2, cell - 4);
    }));

    context.fillStyle = FAINT_INK;
    const labelEvery = Math.ceil((8 + 8 * String(ranks).length) / cell);
    for (let nth = 0; nth < cells.length; nth += labelEvery) {
      context.fillText(nth * ranksPerCell, MARGIN + (nth + 0.5) * cell, MARGIN - 25);
      context.fillText(nth * ranksPerCell, MARGIN - 20, MARGIN - 16 + (nth + 0.5) * cell);
    }
    context.fillText("to rank", MARGIN + side / 2, 10);
    const bottom = MARGIN + side + 6;
    if (amounts.length === 0) context.fillText("no traffic", MARGIN + side / 2, bottom);
    else if (most === least) context.fillText(`${text(most)} each`, MARGIN + side / 2, bottom);
    else {
      context.fillText(text(least), MARGIN + 30, bottom);
      context.fillText(text(most), MARGIN + 210, bottom);
      for (let x = 0; x < 100; x++) {
        context.fillStyle = shade(x / 99);
        context.fillRect(MARGIN + 70 + x, bottom - 5, 1, 10);
      }
    }
    context.fillStyle = FAINT_INK;
    context.rotate(-Math.PI / 2);
    context.fillText("from rank", 16 - MARGIN - side / 2, 7);
  }

  function ranksText(nth) {
    const [first, last] = [nth * ranksPerCell, Math.min(ranks, (nth + 1) * ranksPerCell) - 1];
    return first === last ? `rank ${first}` : `ranks ${first} to ${last}`;
  }

  addTooltip(canvas, (x, y) => {
    const [from, to] = [y - MARGIN + 16, x - MARGIN].map((offset) => Math.floor(offset / cell));
    const flow = cells[from]?.[to];
    return flow && [`${ranksText(from)} → ${ranksText(to)}`, `${sizeText(flow.bytes)} in ${countText(flow.messages, "message")}`];
  });
  byId("measure").onchange = draw;
  addEventListener("resize", draw);
  draw();
}
