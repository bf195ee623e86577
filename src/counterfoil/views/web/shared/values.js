// JSON as an outline, so that a command or a file reads as it was written.

import { h } from "./dom.js";
import { counted } from "./format.js";
import { button, disclosure, inBatches } from "./widgets.js";

const CHARACTERS_SHOWN = 4000;
const MEMBERS_SHOWN = 50;
const DEPTH_OPEN = 5;
const LIKE_ANOTHER_TYPE = /^(-?[0-9.]+|true|false|null|)$/;

// What stands in the place of content that is not to be had.
export const ABSENT = {
  erased: "[erased]",
  changed: "[changed, so not shown]",
  missing: "[not in this file]",
};

export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);
}

export function objectsIn(value) {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

export function textOf(value) {
  return typeof value === "string" ? value : "";
}

export function asText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** Text with its lines kept. Nothing is cut without a word, since the part that matters may come last. */
export function textBlock(text, className = "text", shown = CHARACTERS_SHOWN) {
  if (text.length <= shown * 1.25) return h("div", { class: className }, text);
  const rest = button(`Show all ${counted(text.length, "character")}`, (event) => {
    event.preventDefault();
    block.replaceWith(h("div", { class: className }, text));
  });
  const block = h(
    "div",
    { class: className },
    `${text.slice(0, shown).replace(/[\ud800-\udbff]$/, "")}…`,
    h("div", { class: "more" }, rest),
  );
  return block;
}

export function valueBlock(value) {
  return h(
    "div",
    { class: "value" },
    typeof value === "string" && value ? textBlock(value) : outline(value, 0),
  );
}

function outline(value, depth) {
  if (typeof value === "string") return textBlock(LIKE_ANOTHER_TYPE.test(value) ? `"${value}"` : value);
  if (!isBranch(value)) return h("span", { class: "literal" }, JSON.stringify(value));
  const members = Array.isArray(value)
    ? value.map((item) => ["-", item])
    : Object.entries(value).map(([key, item]) => [`${key}:`, item]);
  if (depth >= DEPTH_OPEN) return disclosure(counted(members.length, "member"), () => outline(value, 0));
  const member = ([label, item]) => {
    const isBelow = label !== "-" && (isBranch(item) || /\n|^.{80}/.test(textOf(item)));
    return h(
      "div",
      { class: isBelow ? "member below" : "member" },
      h("span", { class: "key" }, label),
      outline(item, depth + 1),
    );
  };
  return h("div", null, inBatches(members, member, MEMBERS_SHOWN));
}

function isBranch(value) {
  return (Array.isArray(value) || isObject(value)) && Object.keys(value).length > 0;
}
