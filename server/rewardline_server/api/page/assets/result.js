// Scoring the draft, and showing what came back.

const MEANINGS = {
  skipped: "No reward applies to this sample.",
  invalid: "The task is broken, so there is no score.",
  error: "A reward or the service failed, so there is no score.",
};

let pending = null;
let scoredBody = null;
// The snippets, and the request that they were made for. Without one, they only say why they are missing.
let snippets = { body: null };

async function score() {
  pending?.abort();
  const request = (pending = new AbortController());
  const places = new Map();
  clearProblems();
  scoredBody = null;
  byId("export").hidden = byId("stale").hidden = true;
  try {
    const body = writeRequest(draft, places);
    showOutcome(waitingView(request));
    const started = performance.now();
    const answer = await post("score", body, request.signal);
    const milliseconds = performance.now() - started;
    const preview = await previewOf(body, request.signal);
    showSnippet(); // first, since it moves the result, which then scrolls itself into view
    showResults(answer, preview.episodes, milliseconds);
    scoredBody = body;
    markStale();
  } catch (error) {
    if (request === pending) showFailure(error, places);
  }
}

// A score that has arrived is shown even if this fails.
async function previewOf(body, signal) {
  try {
    const preview = JSON.parse(await post(`preview?${new URLSearchParams({ url: BASE })}`, body, signal));
    snippets = { ...preview.snippets, body };
    return preview;
  } catch (error) {
    signal?.throwIfAborted();
    const text = `Not available: ${error.message}`;
    snippets = { config: text, curl: text, python: text, body: null };
    return { episodes: [] };
  }
}

function markStale() {
  let body = null;
  try {
    body = writeRequest(draft, new Map());
  } catch {} // a draft with a mistake is not the one that was scored
  byId("stale").hidden = scoredBody === null || body === scoredBody;
  byId("snippet").classList.toggle("old", body !== snippets.body);
  byId("copy").textContent = "Copy";
}

function showOutcome(...nodes) {
  byId("result").replaceChildren(...nodes);
  const { top, height } = byId("outcome").getBoundingClientRect();
  if (top < 0 || top + Math.min(height, innerHeight / 2) > innerHeight) byId("outcome").scrollIntoView();
}

function waitingView(request) {
  const started = performance.now();
  const text = element("span", "", "Scoring…");
  const timer = setInterval(() => {
    if (!text.isConnected) clearInterval(timer);
    text.textContent = `Scoring… ${Math.round((performance.now() - started) / 1000)} s`;
  }, 1000);
  return element(
    "div",
    "row waiting",
    text,
    button("Cancel", "", () => request.abort()),
  );
}

function showFailure(error, places) {
  if (error instanceof FieldError && showBesideField(error, places)) {
    byId("result").replaceChildren(element("p", "hint", "Not scored: correct the marked field."));
  } else if (error.name === "AbortError") {
    showOutcome(element("p", "hint", "Cancelled."));
  } else {
    const cause = error instanceof TypeError ? `The service cannot be reached (${error.message}).` : error.message;
    showOutcome(element("p", "reason error", error.path ? `${error.path}: ${cause}` : cause));
  }
}

function showResults(answer, episodes, milliseconds) {
  const { results, fingerprint } = JSON.parse(answer);
  const exact = parseExactly(answer).results;
  const resultView = (result, at) =>
    element(
      "div",
      "result",
      element(
        "div",
        "headline",
        element("span", "total", scoreText(result.score)),
        badge(result.status),
        results.length > 1 && element("span", "value hint", `Completion ${at + 1}`),
      ),
      element("p", "hint", MEANINGS[result.status]),
      componentViews(result.components, exact[at].components),
      episodes[at] && [
        element("h3", "", "The episode"),
        conversationView(episodes[at], turnCredits(episodes[at], result), partsOf(result)),
      ],
    );
  showOutcome(
    ...results.map(resultView),
    element("p", "hint", `${Math.round(milliseconds)} ms · fingerprint ${fingerprint}`),
  );
}

const partsOf = (result) => Object.entries(result.components).map(([name, part]) => ({ name, ...part }));
const scoreText = (score) => (score === null ? "null" : rounded(score, 6));
const badge = (status) => element("span", `badge ${status}`, status);

// `exact` holds the same components, with their details' numbers as the service wrote them.
function componentViews(components, exact) {
  return Object.entries(components ?? {}).map(([name, component]) => {
    const { status, weight, reason, components: parts } = component;
    const score = countedScore(component) ?? null;
    const { tests } = exact[name].details;
    const areTests = Array.isArray(tests) && tests.every((test) => typeof test?.verdict === "string");
    const differences = rowDifferencesView(component.details);
    const drawn = [...(areTests ? ["tests"] : []), ...(differences ? ROW_DIFFERENCE_KEYS : [])];
    const others = Object.fromEntries(Object.entries(exact[name].details).filter(([key]) => !drawn.includes(key)));
    const isWeighted = score !== null && weight !== 1;
    const value = scoreText(score) + (isWeighted ? ` × ${weight} = ${scoreText(score * weight)}` : "");
    return element(
      "div",
      "component",
      element(
        "div",
        "headline",
        element("strong", "", name),
        status !== "ok" && badge(status),
        element("span", "value", value),
      ),
      element("p", "reason", reason),
      detailList(others),
      differences,
      areTests && testTable(tests),
      componentViews(parts, exact[name].components),
    );
  });
}

function detailList(details) {
  const text = (value) => (typeof value === "string" ? value : readableJson(value));
  const rows = Object.entries(details).flatMap(([key, value]) => [
    element("dt", "", key),
    element("dd", "", text(value)),
  ]);
  return rows.length > 0 && element("dl", "details", rows);
}

// Failures come first, and each test keeps its number.
function testTable(tests) {
  const rows = tests.map(({ verdict, test, ...others }, at) => {
    const failed = !["passed", "not run", "skipped"].includes(verdict);
    return element(
      "tr",
      failed ? "failed" : "",
      element("td", "", String(at + 1)),
      element("td", "", element("span", `badge ${failed ? "error" : verdict === "passed" ? "ok" : ""}`, verdict)),
      element("td", "", test && element("pre", "", test), detailList(others)),
    );
  });
  rows.sort((a, b) => b.matches(".failed") - a.matches(".failed"));
  return element("div", "tests", element("table", "", element("tbody", "", rows)));
}

// Taking it away

let format = "config";

function showSnippet() {
  byId("export").hidden = false;
  byId("snippet").textContent = snippets[format];
  byId("copy").textContent = "Copy";
  for (const each of byId("formats").children) each.ariaPressed = String(each.dataset.format === format);
}

// It copies the draft as it is now, which may have been edited since it was scored.
async function copySnippet() {
  const places = new Map();
  clearProblems();
  try {
    const body = writeRequest(draft, places);
    if (body !== snippets.body) await previewOf(body);
  } catch (error) {
    showFailure(error, places);
    snippets.body = null;
  }
  showSnippet();
  markStale();
  byId("copy").textContent = snippets.body === null ? "Not copied" : copyText(snippets[format]);
}

// Only HTTPS and localhost have `navigator.clipboard`, and a cluster's address is often neither. The text is set in
// the event, since copying a selection turns no-break spaces into plain ones.
function copyText(text) {
  getSelection().selectAllChildren(byId("snippet"));
  const setText = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", setText, { once: true });
  return document.execCommand("copy") ? "Copied" : "Press Ctrl + C";
}
