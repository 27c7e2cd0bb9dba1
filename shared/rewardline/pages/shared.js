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

// `messages` is what conversation.py makes. `turns` is a result's, if it has any, and `parts` are its components.
// `show` turns a text into nodes, which lets the report mark what a search found.
function conversationView(messages, turns, parts, show = (text) => text) {
  const block = (className, label, text) =>
    element("div", className, label && element("span", "label", label), element("div", "text", show(text)));
  const callView = (call) =>
    element(
      "div",
      "call",
      element("div", "text", element("b", "", show(call.name)), " ", show(call.arguments)),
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

// A reward that gave no turns of its own counts on the last one.
function creditView(turn, turns, parts) {
  const earned = (part) => part.weight * (part.turns?.[turn] ?? (turn === turns.length - 1 ? part.score : 0));
  const shares = parts.length > 1 ? parts.filter(earned).map((part) => `${part.name} ${signed(earned(part))}`) : [];
  const total = turns[turn];
  return element(
    "span",
    "credits",
    element("span", "shares", shares.join(", ")),
    element("span", `credit ${total > 0 ? "gain" : total < 0 ? "loss" : ""}`, signed(total)),
  );
}
