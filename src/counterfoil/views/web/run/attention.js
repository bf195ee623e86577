// What a person should see first: what waits for them, what is in doubt, and what went wrong.

import { h, refill } from "../shared/dom.js";
import { counted, localTime, number, sentence, spaced } from "../shared/format.js";
import { asText } from "../shared/values.js";
import { button, callout, disclosure, inBatches, toneOf } from "../shared/widgets.js";
import { actsOn } from "./acts.js";
import { attemptBegunAt, isResume } from "./attempts.js";
import { aboutOf, awaitsApproval, noteWords, whyStopped } from "./wording.js";

const LISTED_MAX = 3;
const LINKS_MAX = 8;
const NOTES_SHOWN = 20;
// These say nothing that the steps do not.
const QUIET_NOTES = [
  "session_started",
  "session_ended",
  "import_ended",
  "source_kept",
  "cannot_start",
  "work_assessed",
];
const JUMPS = [
  ["denied", "bad", (step) => step.status === "denied"],
  ["in doubt", "warn", (step) => step.status === "in_doubt"],
  ["resolved", "warn", (step) => step.code === "resolved"],
  ["failed", "bad", (step) => step.status === "error"],
];

export function standsOut(record, step) {
  return step.waiting || record.alarmsOf(step).length > 0 || JUMPS.some(([, , test]) => test(step));
}

export function drawAttention(element, screen) {
  const { record } = screen;
  const { head, whole, steps, broken, findings, trouble } = record;
  const undecided = record.derived("undecided", () =>
    steps.filter((step) => step.approval?.approved === null),
  );
  const asking = ["succeeded", "cancelled"].includes(head.status) ? [] : undecided.filter(awaitsApproval);
  // Equal calls share one request.
  const waiting = [...new Map(asking.map((step) => [step.approval.id, step])).values()];
  const inDoubt = record.derived("in doubt", () =>
    whole ? steps.filter((step) => step.status === "in_doubt" && step.effect) : [],
  );
  record.wantPreviews([...waiting.slice(0, LISTED_MAX), ...inDoubt.slice(0, LISTED_MAX)]);
  const why = whole?.why ?? whyStopped(head.stop_reason);
  const links = (indexes) =>
    indexes
      .slice(0, LINKS_MAX)
      .map((index) => [" ", h("a", { href: screen.hrefOf(index) }, `Step ${index}`)]);
  const some = (items, draw) => [
    items.slice(0, LISTED_MAX).map(draw),
    items.length > LISTED_MAX &&
      h("p", { class: "muted" }, `And ${number(items.length - LISTED_MAX)} more like these.`),
  ];
  const needsPerson = (tone, title, advice) => (step) =>
    callout(
      tone,
      title(step),
      h("p", null, advice, links([step.index])),
      step.preview && h("p", { class: "mono clipped" }, aboutOf(step)),
      actsOn(record, step),
    );

  const notes = (whole?.notes ?? []).filter((note) => note.step === null && !QUIET_NOTES.includes(note.code));
  const facts = [
    screen.viewName,
    notes.length,
    trouble,
    why,
    head.status,
    waiting,
    inDoubt,
    findings,
    whole?.erasures,
    whole?.contradictions,
    whole?.cancellation,
  ];
  refill(element, facts, () => [
    trouble && callout("warn", "This may be out of date", h("p", null, trouble)),
    broken.length > 0 &&
      callout(
        "bad",
        "This record was changed after it was signed",
        some(broken, ({ step, detail }) =>
          h("p", null, `${sentence(detail).replace(/\.$/, "")}.`, step !== null && links([step])),
        ),
      ),
    some(
      waiting,
      needsPerson("wait", (step) => `${step.name} is waiting for approval`, "The call has not been made."),
    ),
    some(
      inDoubt,
      needsPerson(
        "warn",
        (step) => `${step.name} may or may not have happened`,
        "Check with whatever it was sent to.",
      ),
    ),
    some(findings, ({ code, steps: evidence, message, hard }) =>
      callout(hard ? "bad" : "warn", sentence(spaced(code)), h("p", null, message, links(evidence))),
    ),
    why &&
      callout(
        toneOf(head.status) === "bad" ? "bad" : "warn",
        sentence(why),
        whole?.cancellation?.reason && h("p", null, asText(whole.cancellation.reason)),
      ),
    whole?.contradictions?.length > 0 &&
      callout(
        "bad",
        "Its claim of success is disputed",
        some(whole.contradictions, ({ code, step }) =>
          h("p", null, `${sentence(spaced(code))}.`, step !== null && links([step])),
        ),
      ),
    some(whole?.erasures ?? [], ({ payloads, by, time, reason }) =>
      callout(
        "plain",
        `${counted(payloads, "payload")} erased`,
        h("p", null, `By ${by}, ${localTime(time)}: ${reason}`),
      ),
    ),
    notes.length > 0 &&
      disclosure(`${counted(notes.length, "note")} on this record`, () =>
        inBatches(notes, (note) => h("p", { class: "note" }, noteWords(note)), NOTES_SHOWN),
      ),
  ]);
}

/** A button for each kind of trouble, which goes to the next step of that kind. */
export function drawJumps(element, screen) {
  const { record } = screen;
  const isResumed = (step) => {
    const begun = attemptBegunAt(record, step);
    return begun !== null && isResume(begun);
  };
  const kinds = [
    ["flagged", "bad", (step) => record.alarmsOf(step).length > 0],
    ...JUMPS,
    ["resumed", "warn", isResumed],
  ];
  const counts = record.derived("jumps", () =>
    record.whole ? kinds.map(([, , test]) => record.steps.filter(test).length) : [],
  );
  refill(element, counts, () => [
    !record.whole && h("span", { class: "muted", role: "status" }, "Loading the rest…"),
    counts.map((count, at) => {
      const [word, tone, test] = kinds[at];
      return (
        count > 0 &&
        button(`${number(count)} ${word}`, () => screen.jumpTo(test), {
          tone: `chip ${tone}`,
          title: "Go to the next one",
        })
      );
    }),
  ]);
}
