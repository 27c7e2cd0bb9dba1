"use strict";

const byId = (id) => document.getElementById(id);

// All that a page shows goes through here. A string becomes a text node, so users' text is never parsed as HTML.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.flat().filter((child) => child));
  return made;
}

const rounded = (value, digits = 4) => String(Number(value.toPrecision(digits)));
const signed = (value) => (value > 0 ? "+" : "") + rounded(value);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// `messages` is what conversation.py makes. `turns` is from `turnCredits`, and `parts` are the result's components.
// `show` turns a text into nodes, which lets the report mark what a search found.
function conversationView(messages, turns, parts, show = (text) => text) {
  const block = (className, label, text) =>
    element("div", className, label && element("span", "label", label), element("div", "text", show(text)));
  const callView = (call) =>
    element(
      "div",
      "call",
      element(
        "div",
        "text",
        element("b", "", show(call.name)),
        call.arguments.flatMap(({ name, text }) => (name ? [] : [" ", show(text)].flat())),
      ),
      call.arguments.map(({ name, text }) => name && block("argument", show(name), text)),
      call.error && element("div", "label malformed", `malformed: ${call.error}`),
      call.result === null ? element("div", "label", "no result") : block("returned", "result", call.result),
    );
  const messageView = ({ role, turn, reasoning, text, calls }) =>
    element(
      "div",
      turn === null ? "message" : "message turn",
      element(
        "div",
        "speaker",
        element("b", "", turn === null ? role : `${role}, turn ${turn + 1}`),
        turn !== null && turn < turns?.length && creditView(turn, turns, parts),
      ),
      reasoning && block("reasoning", "reasoning", reasoning),
      text && block("said", "", text),
      calls.map(callView),
      !(reasoning || text || calls.length) && element("div", "label", "(empty)"),
    );
  return element("div", "conversation", messages.map(messageView));
}

// Each turn's share of a result's score. If no reward gave turns, the last turn has it all.
function turnCredits(messages, { score, turns }) {
  if (turns || score === null) return turns;
  const last = messages.findLast((message) => message.turn !== null)?.turn ?? -1;
  return Array.from({ length: last + 1 }, (_, turn) => (turn === last ? score : 0));
}

// The unweighted number that a total counts for a component, as `Component.counted_score` gives it.
const countedScore = ({ status, score, details }) => (status === "error" ? (details?.on_error ?? null) : score);

// A reward that gave no turns of its own counts on the last one.
function creditView(turn, turns, parts) {
  const earned = (part) => part.weight * (part.turns?.[turn] ?? (turn === turns.length - 1 ? countedScore(part) : 0));
  const share = (part) => `${part.name}${part.status === "error" ? " (on_error)" : ""} ${signed(earned(part))}`;
  const shares = parts.length > 1 ? parts.filter(earned).map(share) : [];
  const total = turns[turn];
  return element(
    "span",
    "credits",
    element("span", "shares", shares.join(", ")),
    element("span", `credit ${total > 0 ? "gain" : total < 0 ? "loss" : ""}`, signed(total)),
  );
}

// The keys of `sql`'s details that `rowDifferencesView` draws.
const ROW_DIFFERENCE_KEYS = ["columns", "gold_columns", "missing_rows", "extra_rows"];

// Where a query's rows differ from the gold query's, or null for the details of any other result.
function rowDifferencesView(details, show = (text) => text) {
  if (!ROW_DIFFERENCE_KEYS.every((key) => Array.isArray(details?.[key]))) return null;
  // As JSON, the text "1" differs from the number 1, and "NULL" from NULL.
  const cell = (value) => element("td", "", show(value === null ? "NULL" : JSON.stringify(value)));
  const table = (className, caption, columns, rows) =>
    rows.length > 0 &&
    element(
      "table",
      className,
      element("caption", "", caption),
      element(
        "tr",
        "",
        columns.map((name) => element("th", "", show(String(name)))),
      ),
      rows.map((row) => element("tr", "", [row].flat().map(cell))),
    );
  return element(
    "div",
    "row-differences",
    table("missing", "Missing, from the gold query", details.gold_columns, details.missing_rows),
    table("extra", "Extra, from this query", details.columns, details.extra_rows),
  );
}
