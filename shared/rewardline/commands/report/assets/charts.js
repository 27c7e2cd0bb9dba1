// The values under the pointer, and the checkboxes that hide a run.

const { runs } = JSON.parse(byId("data").textContent);
const hiddenRuns = new Set();
const cursor = element("div", "cursor");

for (const box of document.querySelectorAll("input[data-run]")) {
  box.addEventListener("change", () => {
    hiddenRuns[box.checked ? "delete" : "add"](Number(box.dataset.run));
    for (const shape of document.querySelectorAll(`svg .run${box.dataset.run}`)) {
      shape.style.display = box.checked ? "" : "none";
    }
  });
}

for (const figure of document.querySelectorAll("[data-readout]")) {
  const plot = figure.querySelector(".plot");
  const readout = JSON.parse(figure.dataset.readout);
  for (const name of ["pointermove", "pointerdown"])
    plot.addEventListener(name, (event) => showValues(event, plot, readout));
  // A finger leaves as soon as it lifts, so after a tap the values stay until the next tap or scroll.
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideValues());
}
addEventListener("pointerdown", hideValues, { capture: true });
addEventListener("touchmove", (event) => event.target.closest(".plot") || hideValues());
addEventListener("pointercancel", hideValues);

function hideValues() {
  byId("readout").hidden = true;
  cursor.remove();
}

// A point is one step's value, or in a long run the mean of a stretch of steps.
function pointNear(line, step) {
  const distances = line.steps.map((each) => Math.abs(each - step));
  const at = distances.indexOf(Math.min(...distances));
  const [first, last, low, high] = line.stretches?.[at] ?? [line.steps[at], line.steps[at]];
  const [from, to] = [first, last].map((each) => each.toLocaleString("en"));
  const place = first === last ? `step ${from}` : `steps ${from}–${to}`;
  return { line, step: line.steps[at], value: line.values[at], isMean: first !== last, low, high, place };
}

function showValues(event, plot, { box, range, share, lines }) {
  const shown = lines.filter((line) => !hiddenRuns.has(line.run));
  if (!shown.length) return;
  const area = plot.getBoundingClientRect();
  const stepsPerWidth = (range[1] - range[0]) / (box[1] - box[0]);
  const pointed = range[0] + ((event.clientX - area.left) / area.width - box[0]) * stepsPerWidth;
  const distance = (point) => Math.abs(point.step - pointed);
  const nearest = shown.map((line) => pointNear(line, pointed)).reduce((a, b) => (distance(b) < distance(a) ? b : a));
  const points = shown
    .map((line) => pointNear(line, nearest.step))
    .filter((point) => Math.abs(point.step - nearest.step) <= stepsPerWidth / 100);

  const text = (value) => (share ? `${rounded(100 * value)}%` : rounded(value));
  const rows = points.map(({ line, value, isMean, low, high, place }) => {
    const dot = element("i", "");
    dot.style.background = line.colour;
    const label = [
      runs.length > 1 && runs[line.run].name,
      line.label,
      place !== nearest.place && place,
      isMean && "mean",
    ];
    const extremes = isMean && element("span", "aside", ` (${text(low)} to ${text(high)})`);
    return element(
      "div",
      "",
      dot,
      `${label.filter((part) => part).join(", ")} `,
      element("b", "", text(value)),
      extremes,
    );
  });
  const readout = byId("readout");
  readout.replaceChildren(element("div", "aside", nearest.place.replace("s", "S")), ...rows);
  readout.hidden = false;
  readout.style.left = "0"; // to measure it unsqueezed
  const fits = event.clientX + readout.offsetWidth + 28 < innerWidth;
  readout.style.left = `${Math.max(0, fits ? event.clientX + 14 : event.clientX - readout.offsetWidth - 14)}px`;
  readout.style.top = `${Math.min(event.clientY + 14, innerHeight - readout.offsetHeight)}px`;
  cursor.style.left = `${100 * (box[0] + (nearest.step - range[0]) / stepsPerWidth)}%`;
  plot.append(cursor);
}
