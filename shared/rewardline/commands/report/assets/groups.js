// A group of rollouts as a card, with the matches of the search marked.

let query = null;

const stepName = ({ kind, step }) => `${kind === "eval" ? "Held out, step" : "Step"} ${step}`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
// A row stands for all the rollouts of its group that are the same.
const countRollouts = (groups) => sum(groups.flatMap((group) => group.rollouts.map((each) => each.times)));

// Splitting at a pattern with one group puts the matches at the odd places.
const marked = (text) =>
  query && text ? text.split(query).map((part, at) => (at % 2 ? element("mark", "", part) : part)) : text;

function groupCard({ run, step, group, rollouts }) {
  const shown = countRollouts([{ rollouts }]);
  const facts = [
    runs.length > 1 && run.name,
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
  const title = `${plural(messages.length, "earlier message")} in the prompt`;
  return folded("earlier", title, conversationView(messages, null, [], marked));
}

function otherSequences(sequences, count) {
  const shown = sequences.length < count ? `; the first ${sequences.length} are shown` : "";
  const views = sequences.map((messages) => conversationView(messages, null, [], marked));
  return folded("sequences", `${plural(count, "other sequence")}, trained but not scored${shown}`, views);
}

// It starts open if the search found something in it.
function folded(className, title, content) {
  const details = element("details", className, element("summary", "aside", title), content);
  details.open = Boolean(details.querySelector("mark"));
  return details;
}

function rolloutRow(rollout) {
  const { score, status, rank, text, messages, tokens, truncated, times, parts, crash, sequences } = rollout;
  const components = parts.filter((part) => !part.nested);
  // With a teacher and no reward, a rollout is saved with a score of 0 that nothing gave.
  const isUnscored = score !== null && !parts.length;
  const facts = [times > 1 && `${times} times`, tokens !== null && plural(tokens, "token"), truncated && "cut off"];
  const credits = messages && !isUnscored ? turnCredits(messages, rollout) : null;
  return element(
    "div",
    "rollout",
    isUnscored
      ? element("div", "score", "–")
      : element("div", `score ${rank}`, score === null ? status : rounded(score)),
    messages ? conversationView(messages, credits, components, marked) : element("div", "completion", marked(text)),
    element(
      "div",
      "explanation",
      parts.map(partLine),
      crash && element("div", "crash", "The agent crashed: ", marked(crash)),
    ),
    element("div", "aside", facts.filter((fact) => fact).join(", ")),
    sequences.length > 0 && otherSequences(sequences, rollout.sequenceCount),
  );
}

function partLine(part) {
  const { name, score, weight, status, reason, details, otherDetails } = part;
  const counted =
    status === "error" && countedScore(part) !== null ? `, counted as ${rounded(countedScore(part))}` : "";
  const verdict = (score === null ? status + counted : rounded(score)) + (weight === 1 ? "" : ` × ${rounded(weight)}`);
  return element(
    "div",
    `part ${status}`,
    [element("b", "", name), element("b", "", verdict), element("span", "", marked(reason))],
    otherDetails && element("code", "", marked(otherDetails)),
    rowDifferencesView(details, marked),
  );
}
