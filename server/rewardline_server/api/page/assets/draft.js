// The draft: all that was typed, as plain data. A field is {text, json}, where `json` says how to read the text.

const SPEC_FIELDS = {
  name: { type: "string", description: "Its name in the result." },
  timeout: { type: "number", description: "Seconds for one sample." },
  on_error: { description: "`mask`, `skip` or a number.", default: "mask", words: true },
  answer_from: { type: "string", description: "Such as `info.tests`." },
  when: { type: "object", description: 'The `info` that it applies to, such as {"source": "gsm8k"}.' },
};
const OPTION_FIELDS = {
  turns: { enum: ["sum", "mean"], description: "Score each turn of an episode." },
  reasoning: { enum: ["opened", "not_opened"], description: "Whether the chat template opens it." },
};
const SAMPLE_FIELDS = {
  num_tokens: { type: "integer" },
  finish_reason: { type: "string", description: "`length` if it was cut off." },
  reasoning_opened: { enum: [true, false], description: "Whether the chat template opens the reasoning." },
  token_ids: { type: "array" },
  info: { type: "object", description: "Other columns, and an episode's `tools`." },
};
const CONTEXT_FIELD = { type: "object", description: 'For the whole request, such as {"step": 10}.' };
const COMPOSITES = ["sum", "min", "max", "scale", "clip", "gate", "fallback"];
// A parameter with one of these names must stand under `params`.
const SPEC_KEYS = ["type", "weight", "params", "options", ...Object.keys(SPEC_FIELDS)];

// The service's rewards that a request may use, by name.
let catalog = new Map();

const blank = () => ({ text: "", json: false });
const fieldIn = (fields, name) => (Object.hasOwn(fields, name) ? fields[name] : (fields[name] = blank()));

// A reward keeps the parameters of each type that it has been, so switching back finds them again.
const newReward = (type) => ({ type, weight: blank(), settings: {}, options: {}, params: {}, parts: [], open: false });
const paramsOf = (reward) => (reward.params[reward.type] ??= {});
const UNKNOWN_REWARD = { description: "", settable: [], required: [], settings: {} };
const infoOf = (reward) => catalog.get(reward.type) ?? UNKNOWN_REWARD;
const hasParts = (reward) => infoOf(reward).required.includes("rewards") && COMPOSITES.includes(infoOf(reward).type);

// The schemas of the parameters that get a field, each with the default that this service gives it.
function schemasOf(reward) {
  const { type, settable, parameters, defaults } = infoOf(reward);
  const names = settable.filter((name) => name !== "rewards" || !COMPOSITES.includes(type));
  return Object.fromEntries(names.map((name) => [name, { ...withoutNull(parameters[name]), default: defaults[name] }]));
}

// The same schemas, with the defaults that the config gives a reward.
const withDefaults = (schemas, values = {}) =>
  Object.fromEntries(
    Object.entries(schemas).map(([name, schema]) => [name, { ...schema, default: values[name] ?? schema.default }]),
  );

// An empty field already stands for "none".
function withoutNull({ anyOf = [], ...schema }) {
  const members = anyOf.filter((member) => member.type !== "null");
  return members.length === 1 ? { ...members[0], ...schema } : schema;
}

const isText = (schema) => schema.type === "string" && !schema.enum;
const isNumber = (schema) => ["number", "integer"].includes(schema.type) && !schema.enum;

// Chat messages or Responses items, also with a mistake in their JSON. Scored as text, a tool's result would count.
const looksLikeMessages = (text) =>
  /^\s*[[{]/.test(text) &&
  /["'](role["']\s*:\s*["'](assistant|user|system|tool)|type["']\s*:\s*["'](function_call|tool_use))["']/.test(text);

// From examples and the config to drafts

function fieldFor(value, asText = typeof value === "string") {
  if (value === undefined) return blank();
  return asText ? { text: value, json: false } : { text: readableJson(value), json: true };
}

// JSON on one line, with a space after each comma and colon.
const jsonLine = (value) => JSON.stringify(value, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "");

// A long list gets a line for each item.
function readableJson(value) {
  const isLong = Array.isArray(value) && jsonLine(value).length > 70;
  return isLong ? `[\n  ${value.map(jsonLine).join(",\n  ")}\n]` : jsonLine(value);
}

function rewardFrom(spec) {
  const { type, weight, options = {}, params = {}, ...others } = typeof spec === "string" ? { type: spec } : spec;
  const reward = { ...newReward(type), weight: fieldFor(weight) };
  const fill = (fields, schemas, values) => {
    for (const [name, schema] of Object.entries(schemas)) {
      if (values[name] !== undefined && values[name] !== null) fields[name] = fieldFor(values[name], isText(schema));
    }
  };
  const flat = Object.fromEntries(Object.entries(others).filter(([name]) => !SPEC_KEYS.includes(name)));
  fill(paramsOf(reward), schemasOf(reward), { ...flat, ...params });
  fill(reward.settings, SPEC_FIELDS, others);
  fill(reward.options, OPTION_FIELDS, options);
  reward.parts = hasParts(reward) ? (others.rewards ?? params.rewards ?? []).map(rewardFrom) : [];
  reward.open = Object.keys({ ...reward.settings, ...reward.options }).length > 0;
  return reward;
}

function sampleFrom({ prompt, completion, answer, ...others }) {
  return {
    prompt: fieldFor(prompt),
    completions: [fieldFor(completion)],
    answer: fieldFor(answer),
    others: Object.fromEntries(Object.entries(others).map(([name, value]) => [name, fieldFor(value)])),
    context: blank(),
    open: Object.keys(others).length > 0,
  };
}

// From a draft to a request. JSON is checked and then sent as it was typed: parsing it and writing it again
// would round large integers and turn 2.0 into 2.

const jsonList = (items) => `[${items.join(", ")}]`;

function jsonObject(entries) {
  const given = entries.filter(([, json]) => json !== undefined);
  return given.length ? `{${given.map(([key, json]) => `${JSON.stringify(key)}: ${json}`).join(", ")}}` : undefined;
}

// `places` is filled with the part of the draft behind each path of the request, so that an error can find its field.
function writeRequest({ rewards, sample }, places) {
  function write(field, path, schema) {
    places.set(path, field);
    if (schema ? isText(schema) : !field.json) return field.text ? JSON.stringify(field.text) : undefined;
    if (!field.text.trim()) return undefined;
    if (schema?.words && /^\s*[a-z]+\s*$/i.test(field.text)) return JSON.stringify(field.text.trim());
    const json = schema && isNumber(schema) ? field.text.trim().replace(/^(-?)\./, "$10.") : field.text;
    try {
      JSON.parse(json);
    } catch (error) {
      throw new FieldError(schema && isNumber(schema) ? "not a number" : `not valid JSON: ${error.message}`, path);
    }
    return json;
  }

  const writeAll = (fields, schemas, path) =>
    Object.entries(schemas).map(([name, schema]) => [name, write(fieldIn(fields, name), `${path}.${name}`, schema)]);

  function writeRewards(list, path) {
    places.set(path, list);
    return jsonList(list.map((reward, at) => writeReward(reward, `${path}[${at}]`)));
  }

  function writeReward(reward, path) {
    places.set(path, reward);
    const params = writeAll(paramsOf(reward), schemasOf(reward), path);
    return jsonObject([
      ["type", JSON.stringify(reward.type)],
      ["weight", write(reward.weight, `${path}.weight`, { type: "number" })],
      ...writeAll(reward.settings, SPEC_FIELDS, path),
      ["options", jsonObject(writeAll(reward.options, OPTION_FIELDS, `${path}.options`))],
      ...params.filter(([name]) => !SPEC_KEYS.includes(name)),
      ["params", jsonObject(params.filter(([name]) => SPEC_KEYS.includes(name)))],
      ["rewards", hasParts(reward) ? writeRewards(reward.parts, `${path}.rewards`) : undefined],
    ]);
  }

  const writeSample = (completion, at) =>
    jsonObject([
      ["prompt", write(sample.prompt, `samples[${at}].prompt`)],
      ["completion", write(completion, `samples[${at}].completion`) ?? '""'],
      ["answer", write(sample.answer, `samples[${at}].answer`)],
      ...writeAll(sample.others, SAMPLE_FIELDS, `samples[${at}]`),
      ["group", "0"],
    ]);

  return jsonObject([
    ["rewards", writeRewards(rewards, "rewards")],
    ["samples", jsonList(sample.completions.map(writeSample))],
    ["context", write(sample.context, "context", CONTEXT_FIELD)],
  ]);
}
