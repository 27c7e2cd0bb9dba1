// Connects the controls, and keeps watch on the service.

const POLL_MS = 2000;

let listing = null;
let lastReading = null;

// Asked for again after an outage, since a restarted service may offer other rewards.
async function loadCatalog() {
  const text = await get("preview/rewards");
  if (text === listing) return;
  catalog = new Map(JSON.parse((listing = text)).rewards.map((each) => [each.name, each]));
  const defaults = parseExactly(text).default;
  if (!draft.rewards.length) draft.rewards = (defaults.length ? defaults : ["math"]).map(rewardFrom);
  drawForm();
}

async function poll(answeredLastTime = false) {
  let state = ["not answering", "error"];
  try {
    if (!answeredLastTime) await loadCatalog();
    const reading = await readMetrics();
    const ready = await fetch(BASE + "ready", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    showFigures(reading, answeredLastTime ? lastReading : reading);
    lastReading = reading;
    state = ready.ok ? ["ready", "ok"] : ["loading", "invalid"];
  } catch {
    if (lastReading) showFigures(lastReading);
  }
  const answered = state[1] !== "error";
  Object.assign(byId("state"), { textContent: state[0], className: `badge ${state[1]}` });
  byId("live").classList.toggle("silent", !answered);
  setTimeout(poll, POLL_MS, answered);
}

byId("form").oninput = draftChanged;
byId("form").onsubmit = async (event) => {
  event.preventDefault();
  try {
    if (!catalog.size) await loadCatalog();
  } catch (error) {
    return showFailure(error, new Map());
  }
  score();
};
document.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("score").click();
};
byId("episode").onclick = loadEpisode;
byId("undo").onclick = () => moveInHistory(earlierDrafts, laterDrafts);
byId("redo").onclick = () => moveInHistory(laterDrafts, earlierDrafts);
byId("copy").onclick = copySnippet;
for (const each of byId("formats").children) {
  each.onclick = () => {
    format = each.dataset.format;
    showSnippet();
  };
}

restoreDraft();
drawForm();
poll();
