// Browsing and searching the rollouts. What is said of a group was worked out over all of it, not over those shown.

const ROLLOUTS_AT_ONCE = 32;
const FILTERS = {
  all: () => true,
  spread: (group) => group.spread,
  flat: (group) => !group.spread && group.mean !== null,
  null: (group) => group.rollouts.some((each) => each.score === null),
  truncated: (group) => group.rollouts.some((each) => each.truncated),
};
const CONTROLS = ["run", "step", "source", "filter", "search"];
const browsable = runs.filter((run) => run.steps.length);
const stepKey = ({ kind, step }) => `${kind}-${step}`;
const chosenRuns = () => (byId("run").value === "all" ? browsable : [runs[byId("run").value]]);

let waiting = [];

function setUpRollouts() {
  if (!browsable.length) {
    byId("rollouts").hidden = document.querySelector('nav a[href="#rollouts"]').hidden = true;
    return;
  }
  byId("run").append(...browsable.map((run) => new Option(run.name, runs.indexOf(run))));
  if (browsable.length > 1) byId("run").append(new Option("All runs", "all"));
  byId("run").hidden = runs.length === 1;
  for (const id of CONTROLS) byId(id).addEventListener("input", () => choose({}));
  const move = (by) => choose({ step: byId("step").options[byId("step").selectedIndex + by].value });
  byId("earlier").addEventListener("click", () => move(-1));
  byId("later").addEventListener("click", () => move(1));
  byId("everywhere").addEventListener("click", () => choose({ run: "all", step: "all" }));
  byId("more").addEventListener("click", showMore);
  for (const link of stepLinks) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      goToStep(link.dataset.run, { kind: "train", step: link.dataset.step });
    });
  }
  addEventListener("popstate", () => choose(history.state ?? {}));
  choose(history.state ?? {});
}

// The one way to change what is shown. The choice is kept in the history, so Back restores controls and rollouts together.
function choose(changes) {
  const wanted = { ...readControls(), ...changes };
  select("run", wanted.run);
  const steps = chosenRuns().flatMap((run) => run.steps);
  listSteps(steps, wanted.step);
  listSources(steps, wanted.source);
  select("filter", wanted.filter);
  if (byId("search").value !== wanted.search) byId("search").value = wanted.search;
  byId("nearest").hidden = true;
  showGroups();
  history.replaceState(readControls(), "");
}

const readControls = () => Object.fromEntries(CONTROLS.map((id) => [id, byId(id).value]));

function select(id, value, otherwise = 0) {
  const index = [...byId(id).options].findIndex((option) => option.value === value);
  byId(id).selectedIndex = index >= 0 ? index : otherwise;
}

// `wanted` is the step that was pointed at, which the page may not hold.
function goToStep(run, step, wanted = step.step) {
  history.pushState(null, "");
  choose({ run: String(run), step: stepKey(step), source: "", filter: "all", search: "" });
  byId("nearest").textContent =
    `This is the nearest step on the page. For step ${wanted}, add --step ${wanted} to the command.`;
  byId("nearest").hidden = wanted === step.step;
  byId("rollouts").scrollIntoView();
}

function listSteps(steps, wanted) {
  const inOrder = steps.toSorted((a, b) => (a.kind === "eval") - (b.kind === "eval") || a.step - b.step);
  const label = (step) => (step.label && byId("run").value !== "all" ? `: ${step.label}` : "");
  const names = new Map(inOrder.map((step) => [stepKey(step), stepName(step) + label(step)]));
  setOptions("step", [["all", "Every step on the page"], ...names]);
  select("step", wanted, [...names.keys()].findLastIndex((key) => key.startsWith("train")) + 1);
  byId("earlier").disabled = byId("step").selectedIndex <= 1;
  byId("later").disabled = byId("step").selectedIndex === names.size;
}

function listSources(steps, wanted) {
  const sources = new Set(steps.flatMap((step) => step.groups.flatMap((group) => group.source ?? [])));
  setOptions("source", [["", "All sources"], ...[...sources].sort().map((name) => [name, name])]);
  select("source", wanted);
  byId("source").hidden = sources.size < 2;
}

const setOptions = (id, options) =>
  byId(id).replaceChildren(...options.map(([value, text]) => new Option(text, value)));

function showGroups() {
  const { step: key, source, filter, search } = readControls();
  query = search ? new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null;
  const places = chosenRuns().flatMap((run) =>
    run.steps.filter((step) => key === "all" || stepKey(step) === key).map((step) => ({ run, step })),
  );
  const chosen = places.flatMap(({ run, step }) =>
    step.groups
      .filter((group) => FILTERS[filter](group) && (!source || group.source === source))
      .sort((a, b) => b.spread - a.spread)
      .map((group) => ({ run, step, group, rollouts: group.rollouts })),
  );
  waiting = chosen
    .map((each) => ({ ...each, rollouts: matching(each.group) }))
    .filter(({ rollouts }) => rollouts.length);

  const [found, searched] = [countRollouts(waiting), countRollouts(chosen)];
  byId("count").textContent = query
    ? `${found.toLocaleString("en")} of ${plural(searched, "rollout")} match.`
    : `${plural(found, "rollout")}.`;
  byId("scope").textContent = describeScope(
    places.map(({ step }) => step),
    chosen,
  );
  byId("everywhere").hidden = !query || places.length === sum(browsable.map((run) => run.steps.length));
  byId("groups").replaceChildren();
  showMore();
}

function matching({ earlier, prompt, answer, rollouts }) {
  const has = (texts) => texts.some((text) => text && query.test(text));
  if (!query || has([prompt, answer, ...earlier.flatMap(messageTexts)])) return rollouts;
  return rollouts.filter((each) => has(textsOf(each)));
}

function textsOf({ text, messages = [], sequences, crash, parts }) {
  const cells = (details) =>
    ROW_DIFFERENCE_KEYS.flatMap((key) => details[key] ?? [])
      .flat()
      .map(String);
  return [
    text,
    crash,
    ...[messages, ...sequences].flat().flatMap(messageTexts),
    ...parts.flatMap((part) => [part.reason, part.otherDetails, ...cells(part.details)]),
  ];
}

function messageTexts({ reasoning, text, calls }) {
  return [
    reasoning,
    text,
    ...calls.flatMap((call) => [call.name, call.result, ...call.arguments.flatMap(Object.values)]),
  ];
}

// A search that finds nothing must not suggest that the run has nothing.
function describeScope(steps, chosen) {
  const held = countRollouts(steps.flatMap((step) => step.groups));
  const saved = sum(steps.map((step) => step.read));
  const share = `${held.toLocaleString("en")} of the ${plural(saved, "rollout")}`;
  const hasAll = held === saved;
  if (!query)
    return hasAll ? "" : `The page holds ${share} saved for ${steps.length > 1 ? "these steps" : "this step"}.`;

  const searched = chosenRuns();
  const stepCount = sum(searched.map((run) => run.stepCount));
  const where = steps.length === 1 ? stepName(steps[0]).toLowerCase() : plural(steps.length, "step");
  const whose = runs.length === 1 ? "" : ` of ${searched.map((run) => run.name).join(", ")}`;
  const shortened = chosen.some(({ group }) => group.shortened);
  const missed = [
    stepCount > steps.length && plural(stepCount - steps.length, "other step"),
    browsable.length > searched.length && plural(browsable.length - searched.length, "other run"),
    countRollouts(chosen) < held && "groups that the filters hide",
    shortened && "the middle of long texts",
  ].filter((part) => part);
  const beyondPage = searched.some((run) => run.stepCount > run.steps.length) || !hasAll || shortened;
  return [
    `Searched ${where}${whose}${hasAll ? "" : `, where the page holds ${share}`}.`,
    missed.length > 0 && `Not searched: ${missed.join("; ")}.`,
    beyondPage && "To search it all, use grep on the run's rollouts folder.",
  ]
    .filter((part) => part)
    .join(" ");
}

function showMore() {
  const cards = [];
  for (let count = 0; waiting.length && count < ROLLOUTS_AT_ONCE;) {
    count += waiting[0].rollouts.length;
    cards.push(groupCard(waiting.shift()));
  }
  byId("groups").append(...cards);
  byId("more").hidden = !waiting.length;
  if (query) cards.forEach(revealMatches);
}

// A long text scrolls inside its box, so each box is scrolled to its first match.
function revealMatches(card) {
  for (const box of card.querySelectorAll(":is(.prompt, .completion, .text):has(mark)")) {
    const offset = box.querySelector("mark").getBoundingClientRect().top - box.getBoundingClientRect().top;
    box.scrollTop = offset - box.clientHeight / 2;
  }
}

setUpRollouts();
