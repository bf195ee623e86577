// What a person can do to a run. Each act asks first, and shows exactly what it applies to.

import { confirmAct, labelled } from "../shared/dialog.js";
import { h } from "../shared/dom.js";
import { localTime, titleOf } from "../shared/format.js";
import { valueBlock } from "../shared/values.js";
import { button, callout, fields, load } from "../shared/widgets.js";
import { awaitsApproval } from "./wording.js";

/** The buttons for a step that needs a person, if this one may decide. */
export function actsOn(record, step) {
  const { actions } = record.source;
  const done = () => record.update();
  if (!actions?.canDecide) return null;
  if (awaitsApproval(step)) return decisionButtons(actions, step.approval.id, step.name, done);
  if (step.status !== "in_doubt" || !step.effect) return null;
  return h(
    "div",
    { class: "buttons" },
    button("Resolve…", () => askToResolve(record, step, done), { tone: "primary" }),
  );
}

export function decisionButtons(actions, id, name, done) {
  const ask = (approved) => () => askToDecide(actions, id, name, approved, done);
  return h(
    "div",
    { class: "buttons" },
    button("Reject…", ask(false)),
    button("Approve…", ask(true), { tone: "primary" }),
  );
}

/** The call that an approval would let go. */
export function waitingCall(request) {
  return [
    fields([
      ["Rule", request.rule],
      ["Why", request.why],
      ["Server", request.server],
      ["Folder", request.folder],
      ["Expires", localTime(request.expires_at)],
    ]),
    valueBlock(request.arguments),
    request.masked > 0 &&
      callout(
        "warn",
        "Part of this is masked",
        h("p", null, "It looked like a secret. The call will be made with it, unseen."),
      ),
  ];
}

function askToDecide(actions, id, name, approved, done) {
  const call = h("div", { class: "stack" });
  let isShown = false;
  load(call, "the call", async () => {
    const request = (await actions.approvals()).find((each) => each.id === id);
    isShown = Boolean(request);
    return request
      ? waitingCall(request)
      : callout("plain", "It no longer waits", h("p", null, "Someone has answered it, or it has expired."));
  });
  confirmAct({
    title: `${approved ? "Approve" : "Reject"} ${name}?`,
    body: [
      h(
        "p",
        null,
        approved
          ? "The call goes once, with exactly these arguments."
          : "The call is not made, and the agent is told so.",
      ),
      call,
      reasonField(),
    ],
    verb: approved ? "Approve" : "Reject",
    tone: approved ? "primary" : "danger",
    async act({ reason }) {
      if (approved && !isShown)
        throw new Error("A call can be approved only while its arguments are shown here.");
      await actions.decide(id, approved, reason);
      done();
    },
  });
}

function askToResolve(record, step, done) {
  const call = h("div");
  load(call, "the call", async () => {
    const { content } = await record.source.step(record.id, step.index);
    return valueBlock(content.changed_input ?? content.input ?? null);
  });
  const result = h("textarea", { name: "result", rows: 2, class: "mono", spellcheck: "false" });
  const choice = (value, title, meaning) =>
    h(
      "label",
      { class: "choice" },
      h("input", {
        type: "radio",
        name: "done",
        value,
        required: true,
        onchange: () => (result.disabled = value === "no"),
      }),
      h("span", null, h("b", null, title), meaning),
    );
  confirmAct({
    title: `Did ${step.name} happen?`,
    body: [
      fields([
        ["Server", step.facts.server],
        ["Sent", step.started_at && localTime(step.started_at)],
        ["Effect key", step.effect.key && h("span", { class: "mono" }, step.effect.key)],
      ]),
      call,
      h(
        "div",
        { class: "choices", role: "radiogroup", "aria-label": "What you found" },
        choice("yes", "It happened", "A resume will not send it again."),
        choice("no", "It did not happen", "The agent may send it again."),
      ),
      labelled("Result", result, "(optional: JSON or text, for the agent)"),
      reasonField(),
    ],
    verb: "Resolve",
    async act(given) {
      await record.source.actions.resolve(
        record.id,
        step.index,
        given.done === "yes",
        given.result,
        given.reason,
      );
      done();
    },
  });
}

export function askToCancel(actions, run, done) {
  confirmAct({
    title: `Cancel ${titleOf(run)}?`,
    body: [
      h("p", null, "This is for good: the agent is stopped, and the run can never be resumed."),
      reasonField(),
    ],
    verb: "Cancel the run",
    tone: "danger",
    async act({ reason }) {
      await actions.cancel(run.id, reason);
      done();
    },
  });
}

function reasonField() {
  return labelled(
    "Reason",
    h("input", { type: "text", name: "reason", autocomplete: "off" }),
    "(optional, kept in the record)",
  );
}
