
// The timeline. A frame's drawing is bounded by the pixels, whatever the number of calls.

// For the calls that take the most time, and then for all others.
const COLOURS = ["#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f", "#a9b0ba"];
// More would hide the calls.
const MOST_ARROWS = 1500;
// In nanoseconds.
const NARROWEST_VIEW = 100;

function unpackRow({ label, host, bars }) {
  const starts = new Float64Array(bars.length / 4);
  const ends = new Float64Array(starts.length);
  for (let bar = 0, time = 0; bar < starts.length; bar++) {
    starts[bar] = time += bars[4 * bar];
    ends[bar] = time += bars[4 * bar + 1];
  }
  return { label, host, starts, ends, kind: (bar) => bars[4 * bar + 2], calls: (bar) => bars[4 * bar + 3] };
}

// The first of the ascending `times` that is after `time`.
function firstAfter(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Timeline {
  constructor({ length, span, rows, arrows }, kinds, costliestCalls) {
    Object.assign(this, { length, span, arrows, kinds, from: 0, to: length });
    this.rows = rows.map(unpackRow);
    this.rowHeight = Math.max(4, Math.min(34, Math.floor(480 / rows.length)));
    this.canvas = byId("timeline");
    this.scroller = byId("scroller");
    const longestLabel = rows.reduce((most, row) => Math.max(most, row.label.length), 0);
    this.left = 12 + 7 * longestLabel;

    const names = costliestCalls.slice(0, COLOURS.length - 1);
    this.colourOfKind = kinds.map(([call]) => (names.includes(call) ? names.indexOf(call) : COLOURS.length - 1));
    if (costliestCalls.length > names.length) names.push("other calls");
    for (const [name, colour] of [...names.map((name, nth) => [name, COLOURS[nth]]), ["outside MPI", BLANK]]) {
      const swatch = element("span");
      swatch.style.background = colour;
      byId("legend").append(element("li", swatch, name));
    }
    byId("rows").style.height = `${rows.length * this.rowHeight}px`;
    this.listen();
    this.draw();
  }

  timeAt = (x) => this.from + ((x - this.left) / this.width) * (this.to - this.from);
  xOf = (time) => this.left + ((time - this.from) / (this.to - this.from)) * this.width;
  topOf = (row) => row * this.rowHeight - this.scroller.scrollTop;

  show(from, to) {
    const span = Math.min(Math.max(to - from, NARROWEST_VIEW), this.length);
    this.from = Math.min(Math.max((from + to - span) / 2, 0), this.length - span);
    this.to = this.from + span;
    this.redraw();
  }

  zoom(factor, centre = (this.from + this.to) / 2) {
    this.show(centre - (centre - this.from) * factor, centre + (this.to - centre) * factor);
  }

  pan(pixels) {
    const step = (pixels / this.width) * (this.to - this.from);
    this.show(this.from + step, this.to + step);
  }

  listen() {
    const on = (type, act) => this.canvas.addEventListener(type, act, { passive: false });
    const showAll = () => this.show(0, this.length);
    byId("zoom-in").onclick = () => this.zoom(1 / 4);
    byId("zoom-out").onclick = () => this.zoom(4);
    byId("zoom-all").onclick = showAll;
    byId("show-messages").onchange = this.scroller.onscroll = () => this.redraw();
    addEventListener("resize", () => this.redraw());
    on("dblclick", showAll);
    on("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(1.004 ** event.deltaY, this.timeAt(event.offsetX));
      else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX || event.deltaY);
      else return;
      event.preventDefault();
    });
    const keys = {
      ArrowLeft: () => this.pan(-this.width / 5),
      ArrowRight: () => this.pan(this.width / 5),
      "+": () => this.zoom(1 / 2),
      "-": () => this.zoom(2),
    };
    on("keydown", (event) => keys[event.key]?.());
    on("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.selection = [event.offsetX, event.offsetX];
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => {
      if (!this.selection) return;
      this.selection[1] = event.offsetX;
      this.redraw();
    });
    on("pointerup", () => {
      const [from, to] = (this.selection ?? [0, 0]).sort((a, b) => a - b);
      if (to - from > 3) this.show(this.timeAt(from), this.timeAt(to));
    });
    on("lostpointercapture", () => {
      this.selection = undefined;
      this.redraw();
    });
    addTooltip(this.canvas, (x, y) => this.describe(x, y));
  }

  describe(x, y) {
    const row = this.rows[Math.floor((y + this.scroller.scrollTop) / this.rowHeight)];
    if (!row) return undefined;
    const place = `${row.label} on ${row.host}`;
    if (x < this.left) return [place];
    const bar = firstAfter(row.ends, this.timeAt(x));
    if (!(row.starts[bar] <= this.timeAt(x + 1))) return ["Outside MPI", place];
    const [call, caller] = this.kinds[row.kind(bar)];
    const others = row.calls(bar) > 1 ? ` and ${countText(row.calls(bar) - 1, "shorter call")}` : "";
    const time = `${timeText(row.ends[bar] - row.starts[bar])}, from ${this.instantText(row.starts[bar])}`;
    return [call + others, caller, time, place];
  }

  // With enough digits to tell apart the times in view.
  instantText(time) {
    return timeText(time, Math.min(16, 3 + Math.ceil(Math.log10(this.to / (this.to - this.from)))));
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.frame = undefined;
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    this.width = Math.max(1, clientWidth - this.left);
    const context = prepare(this.canvas, clientWidth, clientHeight);
    const first = Math.floor(scrollTop / this.rowHeight);
    const end = Math.min(this.rows.length, Math.ceil((scrollTop + clientHeight) / this.rowHeight));
    const labelEvery = Math.ceil(14 / this.rowHeight);
    for (let row = first; row < end; row++) {
      this.drawRow(context, this.rows[row], this.topOf(row));
      context.fillStyle = FAINT_INK;
      if (row % labelEvery === 0) {
        context.fillText(this.rows[row].label, 0, this.topOf(row) + Math.max(7, this.rowHeight / 2), this.left - 6);
      }
    }
    byId("detail").textContent = this.drawArrows(context);
    if (this.selection) {
      context.fillStyle = "#1c243033";
      context.fillRect(this.selection[0], 0, this.selection[1] - this.selection[0], clientHeight);
    }
    this.drawAxis();
    byId("range").textContent = `${this.instantText(this.from)} to ${this.instantText(this.to)}`;
  }

  drawRow(context, row, top) {
    const { from, to, width, left } = this;
    const height = this.rowHeight - (this.rowHeight > 8 ? 3 : 1);
    // For each colour and each column of pixels, how much of the column the calls cover.
    const cover = COLOURS.map(() => new Float32Array(width + 1));
    const [labels, scale] = [[], width / (to - from)];
    for (let bar = firstAfter(row.ends, from); bar < row.starts.length && row.starts[bar] < to; bar++) {
      const start = Math.max(0, (row.starts[bar] - from) * scale);
      const end = Math.min(width, (row.ends[bar] - from) * scale);
      const columns = cover[this.colourOfKind[row.kind(bar)]];
      for (let x = Math.floor(start); x < end; x++) columns[x] += Math.min(end, x + 1) - Math.max(start, x);
      if (end - start > 40 && height >= 14) labels.push([this.kinds[row.kind(bar)][0], start, end]);
    }

    context.fillStyle = BLANK;
    context.fillRect(left, top, width, height);
    const stacked = new Float32Array(width);
    cover.forEach((columns, colour) => {
      context.fillStyle = COLOURS[colour];
      for (let x = 0, run; x < width; x += run) {
        const [share, below] = [columns[x], stacked[x]];
        for (run = 0; x + run < width && columns[x + run] === share && stacked[x + run] === below; run++) {
          stacked[x + run] += share;
        }
        if (share > 0) context.fillRect(left + x, top + height * (1 - below - share), run, height * share);
      }
    });
    context.fillStyle = "#000";
    for (const [name, start, end] of labels) {
      if (context.measureText(name).width + 8 < end - start) context.fillText(name, left + start + 4, top + height / 2);
    }
  }

  // Returns what the reader should know about what is not drawn.
  drawArrows(context) {
    if (this.span > 0) return `This trace is long, so calls within ${timeText(this.span)} share a bar and messages are left out.`;
    if (!byId("show-messages").checked) return "";
    const { arrows } = this;
    const path = new Path2D();
    const heads = [];
    for (let at = 0, sent = 0; at < arrows.length && (sent += arrows[at]) <= this.to; at += 4) {
      const received = sent + arrows[at + 1];
      if (received < this.from) continue;
      if (heads.length === MOST_ARROWS) return "Zoom in to see the messages.";
      const middle = (row) => this.topOf(row) + this.rowHeight / 2;
      heads.push([this.xOf(received), middle(arrows[at + 3])]);
      path.moveTo(this.xOf(sent), middle(arrows[at + 2]));
      path.lineTo(...heads.at(-1));
    }
    context.save();
    context.rect(this.left, 0, this.width, this.scroller.clientHeight);
    context.clip();
    context.strokeStyle = "#1c243099";
    context.stroke(path);
    context.fillStyle = INK;
    for (const [x, y] of heads) context.fillRect(x - 1.5, y - 1.5, 3, 3);
    context.restore();
    return `${countText(heads.length, "message")} in view, each with a dot where it is received.`;
  }

  drawAxis() {
    const context = prepare(byId("axis"), this.left + this.width, 22);
    const least = ((this.to - this.from) * 110) / this.width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
    context.fillStyle = FAINT_INK;
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const [x, text] = [Math.round(this.xOf(tick * step)), this.instantText(tick * step)];
      context.fillRect(x, 4, 1, 18);
      if (x + 4 + context.measureText(text).width < this.left + this.width) context.fillText(text, x + 4, 11);
    }
  }
}
