// The form, drawn from the draft. Typing changes the draft in place; adding or removing draws the form again.

const EXAMPLES = JSON.parse(byId("examples").textContent);

let draft = { rewards: [], sample: sampleFrom(EXAMPLES.math.sample) };
const earlierDrafts = [];
const laterDrafts = [];
// The element that shows each field, reward or list of the draft.
const views = new WeakMap();
let lastId = 0;

function drawForm() {
  if (catalog.size) byId("rewards").replaceChildren(rewardList(draft.rewards));
  byId("sample").replaceChildren(...sampleFields(draft.sample));
  byId("undo").hidden = !earlierDrafts.length;
  byId("redo").hidden = !laterDrafts.length;
}

function change(action) {
  const focused = [...byId("form").elements].indexOf(document.activeElement);
  action();
  drawForm();
  byId("form").elements[focused]?.focus({ preventScroll: true });
  draftChanged();
}

// For a change that drops something typed.
function changeWithUndo(action) {
  earlierDrafts.push(structuredClone(draft));
  change(action);
}

// Undo and Redo. Each keeps the present draft for the other, so neither loses what was typed.
function moveInHistory(from, to) {
  to.push(draft);
  change(() => (draft = from.pop()));
}

// The tab keeps the draft over a reload. Without storage, or with too large a draft, the page works all the same.
function draftChanged() {
  markStale();
  try {
    sessionStorage.setItem(BASE, JSON.stringify(draft));
  } catch {}
}

function restoreDraft() {
  try {
    draft = JSON.parse(sessionStorage.getItem(BASE)) ?? draft;
  } catch {}
}

// Controls

function button(text, className, onclick, ariaLabel = null) {
  return Object.assign(element("button", className, text), { type: "button", onclick, ariaLabel });
}

// Descriptions are docstrings, which mark code with backticks.
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part));

function labelled(name, control, { className = "", description = "", extras = [] } = {}) {
  control.id = `field-${++lastId}`;
  const label = Object.assign(element("label", "name", name), { htmlFor: control.id });
  const hint = description && element("p", "hint", withCode(description));
  return element("div", `field ${className}`, element("div", "row", label, extras), control, hint);
}

function textBox(field, multiline, placeholder = "") {
  const box = element(multiline ? "textarea" : "input", "");
  Object.assign(box, multiline ? { rows: 2 } : { type: "text" });
  Object.assign(box, { value: field.text, placeholder, spellcheck: false, autocapitalize: "off" });
  box.oninput = () => (field.text = box.value);
  return box;
}

function checkBox(checked, set) {
  const box = Object.assign(element("input", ""), { type: "checkbox", checked });
  box.oninput = () => set(box.checked);
  return box;
}

function control(field, schema) {
  const hasDefault = schema.default !== undefined && schema.default !== null;
  const shown = (value) => (typeof value === "string" && (isText(schema) || schema.enum || schema.words) ? value : jsonLine(value));
  if (schema.type === "boolean") {
    const checked = field.text ? field.text === "true" : schema.default === true;
    return checkBox(checked, (value) => (field.text = value === schema.default ? "" : String(value)));
  }
  if (!schema.enum) return textBox(field, !isNumber(schema), hasDefault ? shown(schema.default) : "");
  const others = schema.enum.filter((value) => value !== schema.default);
  const select = element("select", "", new Option(hasDefault ? shown(schema.default) : "–", ""));
  select.append(...others.map((value) => new Option(shown(value), JSON.stringify(value))));
  select.value = field.text;
  select.oninput = () => (field.text = select.value);
  return select;
}

function schemaField(name, field, schema, required = false) {
  const long = ["array", "object"].includes(schema.type);
  const className = schema.type === "boolean" ? "flag" : long ? "long" : "";
  const notes = [required && "required", long && "JSON"].filter((note) => note).join(", ");
  const extras = notes && element("span", "hint", notes);
  views.set(field, labelled(name, control(field, schema), { className, description: schema.description, extras }));
  return views.get(field);
}

const schemaFields = (fields, schemas, required = []) =>
  Object.entries(schemas).map(([name, schema]) =>
    schemaField(name, fieldIn(fields, name), schema, required.includes(name)),
  );

function folded(owner, title, fields) {
  const details = element("details", "", element("summary", "", title), element("div", "fields", fields));
  return Object.assign(details, { open: owner.open, ontoggle: () => (owner.open = details.open) });
}

// Rewards

function rewardList(list) {
  const unused = ["math", "format", ...catalog.keys()].find((type) => !list.some((each) => each.type === type));
  const label = list === draft.rewards ? "+ Add a reward" : "+ Add a part";
  const add = button(label, "link", () => change(() => list.push(newReward(unused))));
  views.set(
    list,
    element(
      "div",
      "",
      list.map((reward) => rewardCard(reward, list)),
      add,
    ),
  );
  return views.get(list);
}

function rewardCard(reward, list) {
  const info = infoOf(reward);
  const names = new Set([...catalog.keys(), reward.type]);
  const select = element(
    "select",
    "",
    [...names].map((name) => new Option(name, name, false, name === reward.type)),
  );
  select.oninput = () => change(() => (reward.type = select.value));
  views.set(reward.weight, labelled("Weight", textBox(reward.weight, false, String(info.settings.weight ?? 1))));
  const remove = button(
    "×",
    "",
    () => changeWithUndo(() => list.splice(list.indexOf(reward), 1)),
    `Remove ${reward.type}`,
  );
  const example =
    Object.hasOwn(EXAMPLES, info.type) && button("Load an example", "link", () => loadExample(reward, list));
  const settings = [
    ...schemaFields(reward.options, withDefaults(OPTION_FIELDS, info.settings.options)),
    ...schemaFields(reward.settings, withDefaults(SPEC_FIELDS, info.settings)),
  ];
  const isFlag = (field) => field.classList.contains("flag");
  const params = schemaFields(paramsOf(reward), schemasOf(reward), info.required);
  const card = element(
    "div",
    "reward",
    element("div", "choice", labelled("Reward", select), views.get(reward.weight), remove),
    element("p", "hint about", withCode(info.description.split("\n\n")[0]), " ", example),
    element(
      "div",
      "fields",
      params.sort((a, b) => isFlag(a) - isFlag(b)),
    ),
    hasParts(reward) && rewardList(reward.parts),
    folded(reward, "More settings", settings),
  );
  views.set(reward, card);
  return card;
}

function loadExample(reward, list) {
  const { sample, params = {} } = EXAMPLES[infoOf(reward).type];
  // A name from the config has parameters of its own.
  const configured = reward.type !== infoOf(reward).type;
  changeWithUndo(() => {
    if (!configured)
      list[list.indexOf(reward)] = { ...rewardFrom({ type: reward.type, ...params }), weight: reward.weight };
    draft.sample = sampleFrom(sample);
  });
}

function loadEpisode() {
  const { rewards, sample } = EXAMPLES["an episode"];
  changeWithUndo(() => (draft = { rewards: rewards.map(rewardFrom), sample: sampleFrom(sample) }));
}

// The sample

function sampleFields(sample) {
  const { completions } = sample;
  const completionField = (field, at) => {
    const remove = button("Remove", "link", () => changeWithUndo(() => completions.splice(at, 1)));
    const several = completions.length > 1;
    return textOrJsonField(several ? `Completion ${at + 1}` : "Completion", field, "completion", several && remove);
  };
  return [
    textOrJsonField("Prompt", sample.prompt, "prompt"),
    ...completions.map(completionField),
    button("+ Add a completion to the group", "link", () => change(() => completions.push(blank()))),
    textOrJsonField("Answer", sample.answer, "answer"),
    folded(sample, "Other fields", [
      ...schemaFields(sample.others, SAMPLE_FIELDS),
      schemaField("context", sample.context, CONTEXT_FIELD),
    ]),
  ];
}

function textOrJsonField(name, field, className, extra) {
  const readAsJson = checkBox(field.json, (json) => Object.assign(field, { json, recognised: false }));
  const box = textBox(field, true);
  // The box ticks itself when messages are typed or pasted, and clears itself when they go. A click overrules it.
  box.addEventListener("input", () => {
    const isMessages = className !== "answer" && looksLikeMessages(box.value);
    if (isMessages === Boolean(field.wasMessages)) return;
    field.wasMessages = isMessages;
    if (isMessages ? !field.json : field.recognised) readAsJson.checked = field.json = field.recognised = isMessages;
  });
  const toggle = element("label", "hint", readAsJson, " Read as JSON");
  views.set(field, labelled(name, box, { className, extras: element("span", "row", extra, toggle) }));
  return views.get(field);
}

// Mistakes

function clearProblems() {
  for (const problem of byId("form").querySelectorAll(".problem")) problem.remove();
  for (const control of byId("form").querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

// Puts the message beside the innermost part of the form that its path names. False if there is none.
function showBesideField({ message, path }, places) {
  const holds = (place) => path === place || path.startsWith(`${place}.`) || path.startsWith(`${place}[`);
  const [place] = [...places.keys()].filter(holds).sort((a, b) => b.length - a.length);
  const view = views.get(places.get(place));
  if (!view?.isConnected) return false;
  const rest = path.slice(place.length).replace(/^\./, "");
  const problem = Object.assign(element("p", "problem", rest ? `${rest}: ${message}` : message), { role: "alert" });
  view.append(problem);
  view.closest("details")?.setAttribute("open", "");
  if (view.matches(".field")) {
    const control = view.querySelector(":scope > :is(input, select, textarea)");
    control.ariaInvalid = "true";
    control.focus({ preventScroll: true });
  }
  problem.scrollIntoView({ block: "center" });
  return true;
}
