// Browsing and searching the rollouts. What is said of a group was worked out over all of it, not over those shown.

const ROLLOUTS_AT_ONCE = 32;
const FILTERS = {
  all: () => true,
  spread: (group) => group.spread,
  flat: (group) => !group.spread && group.mean !== null,
  null: (group) => group.rollouts.some((each) => each.score === null),
  truncated: (group) => group.rollouts.some((each) => each.truncated),
};
const stepName = ({ kind, step }) => `${kind === "eval" ? "Held out, step" : "Step"} ${step}`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
// A row stands for all the rollouts of its group that are the same.
const countRollouts = (groups) => sum(groups.flatMap((group) => group.rollouts.map((each) => each.times)));

let waiting = [];
let query = null;

function setUpRollouts() {
  const browsable = runs.flatMap((run, index) => (run.steps.length ? [new Option(run.name, index)] : []));
  if (!browsable.length) {
    byId("rollouts").hidden = document.querySelector('a[href="#rollouts"]').hidden = true;
    return;
  }
  byId("run").append(...browsable);
  byId("run").hidden = runs.length === 1;
  byId("run").addEventListener("change", listSteps);
  for (const id of ["step", "source", "filter", "search"]) byId(id).addEventListener("input", showGroups);
  const goTo = (index) => {
    byId("step").selectedIndex = index;
    showGroups();
  };
  byId("earlier").addEventListener("click", () => goTo(byId("step").selectedIndex - 1));
  byId("later").addEventListener("click", () => goTo(byId("step").selectedIndex + 1));
  byId("everywhere").addEventListener("click", () => goTo(0));
  byId("more").addEventListener("click", showMore);
  listSteps();
}

function listSteps() {
  const { steps } = runs[byId("run").value];
  const select = byId("step");
  const before = select.selectedOptions[0]?.text;
  const options = steps.map((step, at) => new Option(stepName(step), at));
  select.replaceChildren(new Option("Every step on the page", "all"), ...options);
  const same = [...select.options].findIndex((option) => option.text === before);
  select.selectedIndex = same >= 0 ? same : steps.findLastIndex((step) => step.kind === "train") + 1;

  const sources = new Set(steps.flatMap((step) => step.groups.flatMap((group) => group.source ?? [])));
  byId("source").replaceChildren(
    new Option("All sources", ""),
    ...[...sources].sort().map((name) => new Option(name, name)),
  );
  byId("source").hidden = sources.size < 2;
  showGroups();
}

function showGroups() {
  const run = runs[byId("run").value];
  const select = byId("step");
  const steps = select.value === "all" ? run.steps : [run.steps[select.value]];
  const typed = byId("search").value;
  query = typed ? new RegExp(`(${typed.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null;
  const has = (texts) => !query || texts.some((text) => text && query.test(text));
  const source = byId("source").value;
  const isChosen = (group) => FILTERS[byId("filter").value](group) && (!source || group.source === source);
  const chosen = steps.flatMap((step) =>
    step.groups
      .filter(isChosen)
      .sort((a, b) => b.spread - a.spread)
      .map((group) => ({ step, group, rollouts: group.rollouts })),
  );
  const matching = ({ earlier, prompt, answer, rollouts }) =>
    has([prompt, answer, ...earlier.flatMap(messageTexts)]) ? rollouts : rollouts.filter((each) => has(textsOf(each)));
  waiting = chosen
    .map(({ step, group }) => ({ step, group, rollouts: matching(group) }))
    .filter(({ rollouts }) => rollouts.length);

  const [found, searched] = [countRollouts(waiting), countRollouts(chosen)];
  byId("count").textContent = query
    ? `${found.toLocaleString("en")} of ${plural(searched, "rollout")} match.`
    : `${plural(found, "rollout")}.`;
  byId("scope").textContent = describeScope(run, steps, chosen);
  byId("everywhere").hidden = !query || steps.length === run.steps.length;
  byId("earlier").disabled = select.selectedIndex <= 1;
  byId("later").disabled = select.selectedIndex === select.length - 1;
  byId("groups").replaceChildren();
  showMore();
}

function textsOf({ text, messages = [], parts }) {
  return [text, ...messages.flatMap(messageTexts), ...parts.flatMap((part) => [part.reason, part.details])];
}

function messageTexts({ reasoning, text, calls }) {
  return [reasoning, text, ...calls.flatMap((call) => [call.name, call.result, ...call.arguments.flatMap(Object.values)])];
}

// A search that finds nothing must not suggest that the run has nothing.
function describeScope(run, steps, chosen) {
  const held = countRollouts(steps.flatMap((step) => step.groups));
  const saved = sum(steps.map((step) => step.read));
  const whole = steps.every((step) => step.whole);
  const share = `${held.toLocaleString("en")} of ${whole ? "the" : "over"} ${plural(saved, "rollout")}`;
  const hasAll = whole && held === saved;
  if (!query)
    return hasAll ? "" : `The page holds ${share} saved for ${steps.length > 1 ? "these steps" : "this step"}.`;

  const where = steps.length === 1 ? stepName(steps[0]).toLowerCase() : plural(steps.length, "step");
  const shortened = chosen.some(({ group }) => group.shortened);
  const missed = [
    run.stepCount > steps.length && `the run's ${plural(run.stepCount - steps.length, "other step")}`,
    countRollouts(chosen) < held && "groups that the filters hide",
    shortened && "the middle of long texts",
  ].filter((part) => part);
  const beyondPage = run.stepCount > run.steps.length || !hasAll || shortened;
  return [
    `Searched ${where}${hasAll ? "" : `, where the page holds ${share}`}.`,
    missed.length > 0 && `Not searched: ${missed.join("; ")}.`,
    beyondPage && "To search it all, use grep on the run's rollouts folder.",
  ]
    .filter((part) => part)
    .join(" ");
}

// Splitting at a pattern with one group puts the matches at the odd places.
const marked = (text) =>
  query && text ? text.split(query).map((part, at) => (at % 2 ? element("mark", "", part) : part)) : text;

function showMore() {
  for (let count = 0; waiting.length && count < ROLLOUTS_AT_ONCE;) {
    count += waiting[0].rollouts.length;
    byId("groups").append(groupCard(waiting.shift()));
  }
  byId("more").hidden = !waiting.length;
}

function groupCard({ step, group, rollouts }) {
  const shown = countRollouts([{ rollouts }]);
  const facts = [
    group.source,
    stepName(step),
    group.size > 1 && group.mean !== null && `mean ${rounded(group.mean)}`,
    shown < group.size && `${shown} of ${group.size} completions`,
  ];
  const task = element(
    "div",
    "task",
    element("div", "prompt", marked(group.prompt)),
    group.answer !== null && element("div", "aside", "Answer: ", marked(group.answer)),
    element("div", "aside", facts.filter((fact) => fact).join(" · ")),
    group.earlier.length > 0 && earlierMessages(group.earlier),
  );
  return element("article", "card group", task, rollouts.map(rolloutRow));
}

function earlierMessages(messages) {
  const summary = element("summary", "aside", `${plural(messages.length, "earlier message")} in the prompt`);
  const details = element("details", "earlier", summary, conversationView(messages, null, [], marked));
  details.open = Boolean(details.querySelector("mark"));
  return details;
}

function rolloutRow({ score, status, rank, text, messages, turns, tokens, truncated, times, parts }) {
  const components = parts.filter((part) => !part.nested);
  const facts = [times > 1 && `${times} times`, tokens !== null && plural(tokens, "token"), truncated && "cut off"];
  return element(
    "div",
    "rollout",
    element("div", `score ${rank}`, score === null ? status : rounded(score)),
    messages ? conversationView(messages, turns, components, marked) : element("div", "completion", marked(text)),
    element("div", "explanation", parts.map(partLine)),
    element("div", "aside", facts.filter((fact) => fact).join(", ")),
  );
}

function partLine({ name, score, weight, status, reason, details }) {
  const verdict = (score === null ? status : rounded(score)) + (weight === 1 ? "" : ` × ${rounded(weight)}`);
  const line = [element("b", "", name), element("b", "", verdict), element("span", "", marked(reason))];
  return element("div", `part ${status}`, line, details && element("code", "", marked(details)));
}

setUpRollouts();
