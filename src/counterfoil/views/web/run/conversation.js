// The run as it was said: prompts, replies, and the calls between them. Markdown is shown as written.

import { fill, h, refill } from "../shared/dom.js";
import { number, size, took } from "../shared/format.js";
import { ABSENT, asText, textBlock, valueBlock } from "../shared/values.js";
import { button, disclosure, empty, failure, loading } from "../shared/widgets.js";
import { attemptBegunAt, drawAttempt } from "./attempts.js";
import { editsIn } from "./edits.js";
import { previewOf, promptTexts, reasoningText, replyText, resultText } from "./speech.js";
import { overlap } from "./tree.js";
import { aboutOf, costOf, hueOf, kindIcon, labelOf, marksOf } from "./wording.js";

const PAGE = 100;
const SPEECH_SHOWN = 1500;
const RESULT_LINES = 4;
const SPEAKERS = ["prompt", "llm", "message", "question"];

export function conversation(screen, signal) {
  const { record } = screen;
  const [above, turns, below] = [
    h("div", { class: "more" }),
    h("div", { class: "turns" }),
    h("div", { class: "more" }),
  ];
  // For each step that is drawn: the state that it was drawn in, and its element.
  const drawn = new Map();
  // The text of each model's reply that is drawn.
  const replies = new Set();
  let [from, to, stepCount, isLoading, wanted] = [0, PAGE, record.head.step_count, false, null];
  const stateOf = (step) =>
    JSON.stringify([
      step.status,
      step.waiting,
      record.alarmsOf(step),
      Boolean(record.whole),
      record.whole?.erasures?.length ?? 0,
    ]);

  function show(first, last) {
    [from, to] = [Math.max(first, 0), last];
    draw();
  }

  async function draw() {
    if (isLoading || signal.aborted) return;
    // A live run's new steps are shown, if its last ones were.
    if (to >= stepCount) to = Math.max(to, Math.min(record.head.step_count, to + PAGE));
    stepCount = record.head.step_count;
    const steps = record.steps.slice(from, to);
    const stale = steps.filter((step) => drawn.get(step.index)?.state !== stateOf(step));
    if (!stale.length) return place(steps);
    if (!turns.firstChild) refill(below, "loading", () => loading("the conversation"));
    isLoading = true;
    try {
      const contents = await record.source.contents(
        record.id,
        stale[0].index,
        Math.min(stale.at(-1).index - stale[0].index + 1, PAGE),
      );
      const byIndex = new Map(contents.map((each) => [each.index, each]));
      const hasPrompts = record.derived("has prompts", () =>
        record.steps.some((step) => step.kind === "prompt"),
      );
      for (const { index, content } of contents) {
        const reply = record.steps[index]?.kind === "llm" && replyText(content.output).trim();
        // Two texts that are not here are not known to be the same.
        if (reply && !Object.values(ABSENT).includes(reply)) replies.add(reply);
      }
      // The answer may stop early, and then the rest is asked for next.
      for (const step of stale.filter((each) => each.index <= (contents.at(-1)?.index ?? Infinity))) {
        drawn.set(step.index, {
          state: stateOf(step),
          element: drawTurn(screen, step, byIndex.get(step.index) ?? { content: {} }, {
            hasPrompts,
            replies,
          }),
        });
      }
    } catch (error) {
      return refill(below, error.message, () => failure("the conversation", error, draw));
    } finally {
      isLoading = false;
    }
    draw();
  }

  function place(steps) {
    const elements = steps.map((step) => drawn.get(step.index).element);
    const placed = turns.querySelectorAll(".turn");
    if (elements.length !== placed.length || elements.some((each, at) => each !== placed[at]))
      fill(turns, sideBySide(steps, elements));
    steps.forEach((step, at) => elements[at].classList.toggle("chosen", step.index === screen.selected));
    const left = record.head.step_count - to;
    refill(
      above,
      from,
      () => from > 0 && button(`Show earlier steps (${number(from)})`, () => show(from - PAGE, to)),
    );
    refill(below, [Math.max(left, 0), steps.length], () => {
      if (!steps.length) return empty("Nothing was said", "Prompts, replies and calls appear here.");
      return left > 0 && button(`Show later steps (${number(left)})`, () => show(from, to + PAGE));
    });
    drawn.get(wanted)?.element.scrollIntoView({ block: "nearest" });
    wanted = null;
  }

  function reveal(index) {
    wanted = index;
    const first = Math.floor(index / PAGE) * PAGE;
    if (index < from || index >= to) show(first, first + PAGE);
    else draw();
  }

  return { element: h("div", { class: "conversation" }, above, turns, below), draw, reveal };
}

/** Calls that ran at once share a row. */
function sideBySide(steps, elements) {
  const rows = [];
  steps.forEach((step, at) => {
    const before = steps[at - 1];
    if (step.kind === "tool_call" && before?.parent === step.parent && overlap(before, step))
      rows.at(-1).push(elements[at]);
    else rows.push([elements[at]]);
  });
  return rows.map((row) =>
    row.length > 1 ? h("div", { class: "at-once", role: "group", "aria-label": "Parallel calls" }, row) : row,
  );
}

function drawTurn(screen, step, { content, too_large = {} }, { hasPrompts, replies }) {
  const { record } = screen;
  const [isSpeech, isNested] = [SPEAKERS.includes(step.kind), isWithinSubagent(record, step)];
  // An agent that we talk with says again what its model replied, and once is enough.
  const isEcho =
    step.kind === "message" && step.name === "assistant" && replies.has(asText(content.input).trim());
  const preview = step.preview ?? previewOf(step.kind, content);
  const about = isEcho ? "what the model replied" : !isSpeech && aboutOf({ ...step, preview });
  const figures = [took(step), costOf(step), `#${step.index}`].filter(Boolean).join(" · ");
  const line = h(
    "a",
    { class: "turn-line", href: screen.hrefOf(step.index, "conversation") },
    kindIcon(step),
    h("b", null, labelOf(step)),
    h("span", { class: "preview" }, about),
    marksOf(step, record.alarmsOf(step)),
    h("span", { class: "remark" }, figures),
  );
  const left = Object.entries(too_large).map(([role, bytes]) =>
    h("p", { class: "muted" }, `Its ${role} is ${size(bytes)}. Open the step to read it.`),
  );
  // A run that was seen only at the gateway has its prompts within the requests.
  const asked = step.kind === "llm" && !hasPrompts && !isNested ? promptTexts(content.messages) : [];
  const person = { kind: "prompt", name: "user" };
  const prompts = asked.map((text) =>
    h(
      "div",
      { class: "speech hue-person" },
      h("div", { class: "turn-line" }, kindIcon(person), h("b", null, labelOf(person))),
      textBlock(text, "prose", SPEECH_SHOWN),
    ),
  );
  const body = isSpeech ? !isEcho && speech(step, content) : callBody(step, content, record.whole?.folder);
  const attributes = { class: isNested ? "turn nested" : "turn" };
  const begun = attemptBegunAt(record, step);
  return h(
    "div",
    attributes,
    begun && drawAttempt(begun, {}),
    prompts,
    h("div", { class: `${isSpeech ? "speech" : "call"} ${hueOf(step)}` }, line, body, left),
  );
}

function speech(step, { input, output }) {
  const said =
    step.kind === "llm"
      ? [replyText(output)]
      : [input, output].filter((each) => each !== undefined).map(asText);
  const thought = reasoningText(output);
  return [
    thought && disclosure("Reasoning", () => textBlock(thought, "prose")),
    said.filter(Boolean).map((text) => textBlock(text, "prose", SPEECH_SHOWN)),
  ];
}

function callBody(step, { input, output, reason }, folder) {
  const edits = step.kind === "tool_call" && step.status === "ok" ? editsIn(input, folder) : [];
  const result = output ?? reason;
  if (edits.length || result === undefined || result === "") return edits;
  const text = resultText(result) ?? asText(result?.structuredContent ?? result);
  const start = text.trimEnd().split("\n", RESULT_LINES).join("\n").slice(0, 300);
  const isWhole = start === text.trimEnd();
  return [
    h("div", { class: "text result" }, start, !isWhole && "…"),
    !isWhole && disclosure("Whole result", () => valueBlock(resultText(result) ?? result)),
  ];
}

function isWithinSubagent({ steps, holders }, step) {
  let holder = holders[step.index];
  while (holder !== null && steps[holder].kind !== "agent") holder = holders[holder];
  return holder !== null;
}
