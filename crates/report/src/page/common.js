// What the parts of the page share. Names come from the traced program, so they only ever become
// text nodes or are drawn on a canvas.

const INK = "#1c2430";
const FAINT_INK = "#5b6675";
const BLANK = "#f1f3f7";

const byId = (id) => document.getElementById(id);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Sizes a canvas in CSS pixels, clears it, and returns its context.
function prepare(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

function scaled(amount, units, digits) {
  const unit = Math.min(Math.floor(Math.log10(Math.max(amount, 1)) / 3), units.length - 1);
  return `${Number((amount / 1000 ** unit).toPrecision(digits))} ${units[unit]}`;
}

const timeText = (nanoseconds, digits = 3) => scaled(nanoseconds, ["ns", "µs", "ms", "s"], digits);
const sizeText = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB"], 3);
const countText = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Shows the lines that `describe` gives for the point under the mouse, if it gives any.
function addTooltip(canvas, describe) {
  const tooltip = byId("tooltip");
  canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
  canvas.addEventListener("pointermove", (event) => {
    const lines = describe(event.offsetX, event.offsetY);
    tooltip.hidden = !lines;
    if (!lines) return;
    tooltip.textContent = lines.join("\n");
    const { clientWidth, clientHeight } = document.documentElement;
    const fitsBelow = event.clientY + 16 + tooltip.offsetHeight < clientHeight;
    tooltip.style.left = "0";
    tooltip.style.left = `${Math.min(event.clientX + 12, clientWidth - tooltip.offsetWidth - 4)}px`;
    tooltip.style.top = `${event.clientY + (fitsBelow ? 16 : -8 - tooltip.offsetHeight)}px`;
  });
}
