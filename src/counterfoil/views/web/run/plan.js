// The plan beside what was done while each of its items was in hand.

import { h, refill } from "../shared/dom.js";
import { counted, spaced } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { asText, objectsIn, textBlock } from "../shared/values.js";
import { badge, empty, inBatches, loading, toneOf } from "../shared/widgets.js";
import { aboutOf, kindIcon, labelOf, marksOf } from "./wording.js";

const STEPS_SHOWN = 12;
const DEEDS = ["tool_call", "script", "agent", "decision", "check"];
const PLANNING_TOOLS = ["TodoWrite", "TaskCreate", "TaskUpdate", "update_plan"];
const SIGNS = new Map([
  ["completed", "check"],
  ["in_progress", "half"],
  ["dropped", "cross"],
]);

export function plan(screen) {
  const { record } = screen;
  const element = h("div", { class: "stack" });

  function drawStep(step) {
    const attributes = {
      class: "step-link",
      href: screen.hrefOf(step.index, "plan"),
      "data-step": step.index,
    };
    return h(
      "a",
      attributes,
      h("span", { class: "index" }, step.index),
      kindIcon(step),
      h("span", { class: "name" }, labelOf(step)),
      h("span", { class: "preview" }, aboutOf(step)),
      marksOf(step, record.alarmsOf(step)),
    );
  }

  function drawRow({ text, status, steps }) {
    const item = status
      ? [
          h("span", { class: `item-sign ${toneOf(status)}` }, icon(SIGNS.get(status) ?? "ring")),
          h("div", null, textBlock(text, "prose"), h("p", { class: "muted" }, spaced(status))),
        ]
      : textBlock(text, "prose muted");
    return h(
      "div",
      { class: "plan-row" },
      h("div", { class: "plan-item" }, item),
      h(
        "div",
        null,
        steps.length
          ? inBatches(steps, drawStep, STEPS_SHOWN)
          : h("p", { class: "muted" }, "No call was made while it was in hand."),
      ),
    );
  }

  function draw() {
    const { whole } = record;
    const plans = whole?.plans ?? (whole?.plan ? [{ ...whole.plan, step_count: 0 }] : []);
    const rows = record.derived("plan", () => (plans.length ? planRows(plans, record.steps) : []));
    const first = rows.flatMap((row) => row.steps.slice(0, 5 * STEPS_SHOWN));
    record.wantPreviews(first);
    refill(
      element,
      [whole?.version, Boolean(whole), record.findings, first.map((step) => step.preview)],
      () => {
        if (!whole) return loading("the plan");
        const items = rows.filter((row) => row.status && row.status !== "stated");
        const done =
          items.length > 0 &&
          `${items.filter((row) => row.status === "completed").length} of ${counted(items.length, "item")} done, by its own word`;
        const table = plans.length
          ? [
              h(
                "div",
                { class: "plan-row plan-columns" },
                h("h2", null, "Planned", done && h("span", null, done)),
                h("h2", null, "Done meanwhile"),
              ),
              rows.map(drawRow),
            ]
          : empty(
              "No plan was stated",
              "An agent's to-do list appears here, beside the calls made for each item. In Python, state one with run.plan().",
            );
        return [h("div", { class: "card" }, table), outcome(whole, screen)];
      },
    );
    for (const link of element.querySelectorAll(".step-link"))
      link.classList.toggle("chosen", link.dataset.step === String(screen.selected));
  }

  return { element, draw };
}

/** A step goes to the item that was in progress when it began, or else to the first that was not yet done. */
function planRows(plans, steps) {
  const itemsOf = (stated) => {
    const items = objectsIn(stated.items).map((item) => ({
      text: asText(item.text),
      status: asText(item.status) || "pending",
    }));
    return items.length
      ? items
      : [{ text: asText(stated.statement) || "Its content is not here.", status: "stated" }];
  };
  const deeds = (from, to) =>
    steps.slice(from, to).filter((step) => DEEDS.includes(step.kind) && !PLANNING_TOOLS.includes(step.name));
  const rows = new Map();
  const outside = { text: "With no item in hand", steps: [] };
  plans.forEach((stated, at) => {
    const items = itemsOf(stated);
    for (const row of rows.values())
      if (!["completed", "stated"].includes(row.status)) row.status = "dropped";
    for (const { text, status } of items)
      rows.set(text, { text, status, steps: rows.get(text)?.steps ?? [] });
    const inHand =
      items.find((item) => item.status === "in_progress") ??
      items.find((item) => ["pending", "stated"].includes(item.status));
    const row = inHand ? rows.get(inHand.text) : outside;
    for (const step of deeds(stated.step_count, plans[at + 1]?.step_count)) row.steps.push(step);
  });
  const before = { text: "Before any plan", steps: deeds(0, plans[0].step_count) };
  return [before, ...rows.values(), outside].filter((row) => row.status || row.steps.length);
}

function outcome({ outcome: claim, checks = [], imported }, screen) {
  const drawCheck = (check) =>
    h(
      "a",
      { class: "step-link", href: screen.hrefOf(check.step, "plan"), "data-step": check.step },
      h("span", { class: "preview mono" }, asText(check.criterion)),
      badge(check.status),
    );
  const remark = (...words) => h("p", { class: "muted" }, words);
  const claimed = claim
    ? [
        claim.status === "unknown" ? remark("It stated no outcome.") : h("p", null, badge(claim.status)),
        claim.summary && textBlock(asText(claim.summary), "prose", 600),
      ]
    : remark("The agent claimed no outcome.");
  const advice = !imported && [" To check it, use ", h("code", null, "run --check"), "."];
  const checked = checks.length
    ? h("div", null, checks.map(drawCheck))
    : remark("The work was not checked.", advice);
  return h(
    "div",
    { class: "card plan-row outcome" },
    h("section", null, h("h2", null, "Claimed"), claimed),
    h("section", null, h("h2", null, "Checked"), checked),
  );
}
