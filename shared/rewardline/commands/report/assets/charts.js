// The values under the pointer, the click that goes to a step, and the checkboxes that hide a run.

const { runs } = JSON.parse(byId("data").textContent);
const hiddenRuns = new Set();
const cursor = element("div", "cursor");
const SNAP_PIXELS = 6;
const stepLinks = [...document.querySelectorAll("a[data-step]")];
const findingSteps = new Set(stepLinks.map(({ dataset }) => `${dataset.run} ${dataset.step}`));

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
  let tapped = null;
  for (const name of ["pointermove", "pointerdown"])
    plot.addEventListener(name, (event) => showValues(event, plot, readout));
  // A finger cannot hover, so its first tap shows the values and its second goes to the rollouts.
  plot.addEventListener("click", (event) => {
    const isFirstTap = event.pointerType === "touch" && !(Math.abs(event.clientX - tapped?.clientX) < 4 * SNAP_PIXELS);
    const target = targetOf(aim(isFirstTap ? event : (tapped ?? event), plot, readout));
    tapped = isFirstTap ? event : null;
    if (isFirstTap || !target) return;
    hideValues();
    goToStep(target.run, target.step, target.wanted);
  });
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

// A point is one step's value, the mean of a stretch of steps, or a gap.
function pointNear(line, step) {
  const distanceTo = ([first, last]) => Math.max(first - step, step - last, 0);
  const point = least(line.points, distanceTo);
  const [first, last, value, low, high] = point;
  const [from, to] = [first, last].map((each) => each.toLocaleString("en"));
  const place = first === last ? `step ${from}` : `steps ${from}–${to}`;
  const isMean = first !== last && value !== null;
  const within = Math.min(Math.max(Math.round(step), first), last);
  return { line, step: within, distance: distanceTo(point), value, isMean, low, high, place };
}

const least = (items, measure) => items.reduce((a, b) => (measure(b) < measure(a) ? b : a));

// What the pointer is at: the nearest point, and each line's point at that step. Null if every line is hidden.
function aim(event, plot, { box, range, lines }) {
  const shown = lines.filter((line) => !hiddenRuns.has(line.run));
  if (!shown.length) return null;
  const area = plot.getBoundingClientRect();
  const stepsPerWidth = (range[1] - range[0]) / (box[1] - box[0]);
  const pointed = range[0] + ((event.clientX - area.left) / area.width - box[0]) * stepsPerWidth;
  const nearest = least(
    shown.map((line) => pointNear(line, pointed)),
    (point) => point.distance,
  );
  const points = shown
    .map((line) => pointNear(line, nearest.step))
    .filter((point) => point.distance <= stepsPerWidth / 100);
  return { nearest, points, stepsPerWidth, reach: (SNAP_PIXELS * stepsPerWidth) / area.width };
}

// The step that a click goes to. A pixel may span many steps, so one nearby where something began is preferred.
function targetOf(aimed) {
  if (!aimed) return null;
  const wanted = aimed.nearest.step;
  const held = aimed.points.flatMap(({ line: { run, kind } }) =>
    runs[run].steps.filter((step) => step.kind === kind).map((step) => ({ run, step })),
  );
  if (!held.length) return null;
  const distance = ({ step }) => Math.abs(step.step - wanted);
  const isMarked = ({ run, step }) => step.kind === "train" && findingSteps.has(`${run} ${step.step}`);
  const snapped = held.filter((each) => isMarked(each) && distance(each) <= aimed.reach);
  if (snapped.length) return least(snapped, distance);
  // Of runs that both hold the step, the one being browsed comes first.
  return { ...least(held, (each) => distance(each) + (String(each.run) === byId("run").value ? 0 : 0.5)), wanted };
}

function showValues(event, plot, readoutData) {
  const aimed = aim(event, plot, readoutData);
  if (!aimed) return;
  const { nearest, points, stepsPerWidth } = aimed;
  const { box, range, share } = readoutData;
  const text = (value) => (value === null ? "no value" : share ? `${rounded(100 * value)}%` : rounded(value));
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
  const target = targetOf(aimed);
  if (target) {
    const action = event.pointerType === "touch" ? "Tap again" : "Click";
    rows.push(element("div", "aside action", `${action} for the rollouts of step ${target.step.step}`));
  }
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
