// Every call that waits for a person.

import { decisionButtons, waitingCall } from "../run/acts.js";
import { fill, h, refill, repeat } from "../shared/dom.js";
import { runHref, setTitle } from "../shared/router.js";
import { command, empty, failure, loading } from "../shared/widgets.js";

const POLL_MS = 1500;

export const approvalsPage = {
  path: /^\/approvals$/,
  open(element, { actions }, _, signal) {
    setTitle("Approvals");
    const list = h("div", { class: "stack" }, loading("the approvals"));
    fill(
      element,
      h(
        "div",
        { class: "narrow" },
        h("header", { class: "heading" }, h("h1", null, "Waiting for approval")),
        list,
      ),
    );

    const drawRequest = (request) =>
      h(
        "section",
        { class: "card padded stack" },
        h(
          "div",
          { class: "title-row" },
          h("h2", null, request.name),
          h(
            "a",
            { class: "clipped", href: runHref(request.run, { step: request.step }) },
            `${request.run_name}, step ${request.step}`,
          ),
          actions.canDecide && decisionButtons(actions, request.id, request.name, show),
        ),
        waitingCall(request),
        !actions.canDecide && h("p", { class: "muted" }, "Your role may read this, but not decide it."),
      );
    const nothing = () =>
      h(
        "div",
        { class: "card" },
        empty(
          "Nothing is waiting",
          "A call that a rule asks about waits here until someone answers.",
          command("counterfoil run --ask 'Bash(git push *)' -- claude"),
        ),
      );

    async function show() {
      try {
        const requests = await actions.approvals();
        refill(list, requests, () => (requests.length ? requests.map(drawRequest) : nothing()));
      } catch (error) {
        refill(list, error.message, () => failure("the approvals", error, show));
      }
    }

    show();
    repeat(show, POLL_MS, signal);
    return () => {};
  },
};
