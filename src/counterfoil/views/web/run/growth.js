// Spend and context size as they grew.

import { chart } from "../shared/charts.js";
import { h, refill } from "../shared/dom.js";
import { compact, counted, number, usd } from "../shared/format.js";
import { empty, loading } from "../shared/widgets.js";
import { contextOf, labelOf } from "./wording.js";

// A limit this many times the amount would press the line flat, so it is named and not drawn.
const LIMIT_TIMES_MAX = 20;
const NANOS_PER_USD = 1e9;

export function growth(screen) {
  const { record } = screen;
  const element = h("div", { class: "stack" });
  let [windows, askedFor] = [new Map(), 0];

  /** Asks again only when another model has been called. Without an answer, no window is marked. */
  async function wantWindows(calls) {
    const count = new Set(calls.map((step) => step.name)).size;
    if (count === askedFor) return;
    askedFor = count;
    const models = await Promise.resolve(record.source.models(record.id)).catch(() => []);
    windows = new Map(models.map((model) => [model.name, model.context_window]));
    draw();
  }

  const draw = () =>
    refill(element, [Boolean(record.whole), record.head.version, [...windows]], () => {
      if (!record.whole) return loading("every step");
      const calls = record.steps.filter((step) => step.kind === "llm");
      wantWindows(calls);
      if (!calls.length)
        return h(
          "div",
          { class: "card" },
          empty(
            "No model call was observed",
            "Spend and context come from the calls that pass Counterfoil's gateway, or that a log reports.",
          ),
        );
      const shared = {
        height: 210,
        span: [0, record.steps.length - 1],
        xText: (index) => `#${number(index)}`,
        marks: record.steps
          .filter((step) => step.kind === "compaction")
          .map((step) => ({ x: step.index, label: "compaction" })),
        open: (point) => screen.select(point.x),
      };
      return [
        spend(calls, record.whole, shared),
        context(calls, record, windows, shared),
        record.whole.token_limit && tokens(calls, record.whole.token_limit, shared),
      ];
    });
  return { element, draw };
}

function card(title, summary, picture) {
  return h(
    "section",
    { class: "card padded" },
    h("div", { class: "card-title" }, h("h2", null, title), h("p", null, summary)),
    picture,
  );
}

/** It is summed in whole `parts` of a unit, since an error in a sum of dollars would be rounded up to a cent. */
function runningTotal(calls, amountOf, parts = 1) {
  let sum = 0;
  return calls.map((step) => {
    sum += Math.round(amountOf(step) * parts);
    return { x: step.index, y: sum / parts, step };
  });
}

function limitFor(highest, limit, label) {
  return limit > 0 && limit <= highest.y * LIMIT_TIMES_MAX ? { y: limit, label } : undefined;
}

function spend(calls, { budget_usd, totals }, shared) {
  const points = runningTotal(
    calls.filter((step) => step.cost_usd),
    (step) => Number(step.cost_usd),
    NANOS_PER_USD,
  );
  if (!points.length) return card("Spend", "Unknown: none of its model calls has a known price.");
  const limit = limitFor(points.at(-1), Number(budget_usd), `budget ${usd(budget_usd)}`);
  const summary = [
    `${usd(points.at(-1).y)}${budget_usd ? ` of a ${usd(budget_usd)} budget${limit ? "" : ", which is far above this chart"}` : ", with no budget"}`,
    Number(totals.subscription_cost_usd) > 0 &&
      `${usd(totals.subscription_cost_usd)} of it at list price on a subscription`,
    totals.unpriced_calls > 0 && `${counted(totals.unpriced_calls, "call")} with no known price left out`,
  ]
    .filter(Boolean)
    .join("; ");
  const describe = ({ x, y, step }) => [
    h("b", null, `${usd(y)} so far`),
    `Step ${x} cost ${usd(step.cost_usd)}`,
  ];
  return card(
    "Spend",
    summary,
    chart(`Spend by step: ${summary}`, [{ points, shape: "steps" }], {
      ...shared,
      limit,
      describe,
      yText: (amount) => usd(amount),
    }),
  );
}

function context(calls, { steps, holders }, windows, shared) {
  // A subagent has a context of its own.
  const isNested = [];
  holders.forEach(
    (holder, index) =>
      (isNested[index] = holder !== null && (isNested[holder] || steps[holder].kind === "agent")),
  );
  const points = calls
    .filter((step) => step.usage)
    .map((step) => ({ x: step.index, y: contextOf(step), step }));
  if (!points.length) return card("Context", "Unknown: none of its model calls reported its tokens.");
  const compacted = steps
    .filter((step) => step.kind === "compaction" && Number.isInteger(step.facts.tokens_after))
    .map((step) => ({ x: step.index, y: step.facts.tokens_after, step }));
  const inOrder = [...points, ...compacted].sort((a, b) => a.x - b.x);
  const [own, nested] = [false, true].map((wanted) =>
    inOrder.filter((point) => isNested[point.x] === wanted),
  );
  const peak = points.reduce((most, point) => (point.y > most.y ? point : most));
  const listed = windows.get(peak.step.name);
  // A call that was larger than the listed window shows that this run had another.
  const room = listed >= peak.y && peak.y > 0 ? listed : null;
  const limit = room && limitFor(peak, room, `listed window ${compact(room)}`);
  const share = room && Math.floor((100 * peak.y) / room);
  const ofWindow = room
    ? `, ${share || "under 1"}% of the ${compact(room)} window listed for ${labelOf(peak.step)}`
    : "";
  const summary = [
    `At most ${counted(peak.y, "token")} in one call${ofWindow}`,
    shared.marks.length > 0 && counted(shared.marks.length, "compaction"),
    nested.length > 0 && "the loose dots are subagents",
  ]
    .filter(Boolean)
    .join("; ");
  const describe = ({ x, y, step }) => [
    h("b", null, counted(y, "token")),
    `Step ${x}, ${step.usage ? `${number(step.usage.cache_read_tokens)} from cache` : "a compaction"}`,
  ];
  const series = [
    { points: own, shape: "steps", tone: "hue-tool" },
    { points: nested, shape: "dots", tone: "hue-agent" },
  ];
  return card(
    "Context",
    summary,
    chart(`Context size by step. ${summary}`, series, { ...shared, limit, describe, yText: compact }),
  );
}

function tokens(calls, tokenLimit, shared) {
  const points = runningTotal(
    calls.filter((step) => step.usage),
    (step) => contextOf(step) + step.usage.output_tokens,
  );
  if (!points.length) return null;
  const summary = `${number(points.at(-1).y)} of a limit of ${number(tokenLimit)}`;
  const options = {
    ...shared,
    limit: limitFor(points.at(-1), tokenLimit, `limit ${compact(tokenLimit)}`),
    yText: compact,
    describe: ({ x, y }) => [h("b", null, `${counted(y, "token")} so far`), `Step ${x}`],
  };
  return card(
    "Tokens in all",
    summary,
    chart(`Tokens by step: ${summary}`, [{ points, shape: "steps" }], options),
  );
}
