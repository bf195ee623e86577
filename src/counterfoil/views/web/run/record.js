// What the page knows of one run. The first steps come first, and the rest after they are on the screen.

import { repeat } from "../shared/dom.js";
import { spaced } from "../shared/format.js";
import { findHolders } from "./tree.js";

const PREVIEWED_PAGE = 100;
const PLAIN_PAGE = 5000;
const POLL_MS = 1000;
// Findings read all of a run's content, so those of a live run are asked for less often.
const FINDINGS_PAUSE_MS = 15_000;
const OF_THE_WHOLE_RUN = ["unsupported_claim", "plan_undone"];

export class RunRecord {
  steps = [];
  holders = [];
  findings = [];
  // The run's whole document, once every step is here.
  whole = null;
  // Why what is shown may be out of date.
  trouble = null;
  // It counts the changes to the steps, their alarms and `whole`. A preview's coming is none.
  revision = 0;
  #derived = new Map();
  #alarms = new Map();
  #askedPages = new Set();
  #findingsAt = 0;
  #findingsVersion = null;
  #version = null;
  #updating = Promise.resolve();

  constructor(source, onChange, signal) {
    Object.assign(this, { source, signal, changed: () => signal.aborted || onChange() });
  }

  async open(reference) {
    this.head = await this.source.head(reference);
    this.id = this.head.id;
    this.broken = this.source.broken?.(this.id) ?? [];
    this.#take(await this.source.steps(this.id, 0, PREVIEWED_PAGE, true, true));
    this.#noteAlarms();
  }

  /** Loads the rest, and then keeps up with the run. */
  async follow() {
    await this.update();
    if (this.source.actions) repeat(() => this.update(), POLL_MS, this.signal);
  }

  /** One at a time, so that an older answer never overwrites a newer. */
  update() {
    this.#updating = this.#updating
      .then(() => this.#catchUp())
      .then(
        () => this.#setTrouble(null),
        (error) => this.#setTrouble(error.message),
      );
    return this.#updating;
  }

  get isLive() {
    return ["running", "waiting"].includes(this.head.status) && !this.head.ended_at;
  }

  alarmsOf(step) {
    return this.#alarms.get(step.index) ?? [];
  }

  /** What `make` comes to, kept for this revision, since a pass over a long run would slow each key press. */
  derived(name, make) {
    if (!this.#derived.has(name)) this.#derived.set(name, make());
    return this.#derived.get(name);
  }

  /** Asks for the previews that these steps lack. `changed` tells when they are here. */
  wantPreviews(steps) {
    for (const page of pagesOf(steps.filter((step) => step.preview === undefined))) {
      if (!this.#askedPages.has(page)) this.#loadPreviews(page);
    }
  }

  async #loadPreviews(page) {
    this.#askedPages.add(page);
    try {
      for (const { index, status, preview } of await this.source.steps(
        this.id,
        page * PREVIEWED_PAGE,
        PREVIEWED_PAGE,
        true,
      )) {
        if (this.steps[index]?.status === status) this.steps[index].preview = preview ?? "";
      }
      this.changed();
    } catch (error) {
      this.#setTrouble(error.message);
    }
  }

  async #catchUp() {
    if (this.signal.aborted) return;
    const head = await this.source.head(this.id);
    const hasChanged = !this.whole || head.version !== this.#version;
    if (hasChanged) {
      const whole = await this.source.run(this.id);
      const wasErased = this.whole && whole.erasures?.length !== this.whole.erasures?.length;
      if (wasErased) for (const step of this.steps) step.preview = undefined;
      await this.#loadSteps(head);
      [this.head, this.whole, this.#version] = [head, whole, head.version];
      this.#askedPages.clear();
      this.#revise();
    }
    // A live run's clock moves on even while nothing happens.
    if (hasChanged || this.isLive) this.changed();
    const isDue = !this.isLive || Date.now() - this.#findingsAt > FINDINGS_PAUSE_MS;
    if (this.#findingsVersion !== this.#version && isDue) {
      [this.#findingsVersion, this.#findingsAt] = [this.#version, Date.now()];
      this.findings = this.whole.findings ?? (await this.source.findings?.(this.id)) ?? [];
      this.#noteAlarms();
      this.changed();
    }
  }

  async #loadSteps(head) {
    // A settled step may still be linked to another, so the last ones are read again, and each that is unsettled.
    let from = this.whole ? Math.max(this.steps.length - PREVIEWED_PAGE, 0) : 0;
    const unsettled = this.steps
      .slice(0, from)
      .filter(
        (step) =>
          ["running", "in_doubt"].includes(step.status) ||
          ["resolved", "approval_pending"].includes(step.code),
      );
    for (const page of pagesOf(unsettled))
      this.#take(await this.source.steps(this.id, page * PREVIEWED_PAGE, PREVIEWED_PAGE, false));
    while (from < head.step_count && !this.signal.aborted) {
      const isShort = head.step_count - from <= 3 * PREVIEWED_PAGE;
      const page = await this.source.steps(this.id, from, isShort ? 3 * PREVIEWED_PAGE : PLAIN_PAGE, isShort);
      if (!page.length) break;
      this.#take(page);
      from += page.length;
    }
  }

  #take(page) {
    for (const step of page) {
      const before = this.steps[step.index];
      if (before?.status === step.status) step.preview ??= before.preview;
      this.steps[step.index] = step;
    }
    if (page.length) findHolders(this.holders, this.steps, page[0].index);
    this.#revise();
  }

  #noteAlarms() {
    // A finding's last step is the deed, and those before it are its evidence.
    const marks = [
      ...this.broken.map(({ step }) => [step, "changed"]),
      ...this.findings
        .filter(({ code }) => !OF_THE_WHOLE_RUN.includes(code))
        .map(({ code, steps }) => [steps.at(-1), spaced(code)]),
    ];
    this.#alarms = new Map();
    this.#revise();
    for (const [index, word] of marks)
      this.#alarms.set(index, [...new Set([...(this.#alarms.get(index) ?? []), word])]);
  }

  #revise() {
    this.revision += 1;
    this.#derived.clear();
  }

  #setTrouble(message) {
    if (this.trouble === message) return;
    if (message === null) this.#askedPages.clear();
    this.trouble = message;
    this.changed();
  }
}

function pagesOf(steps) {
  return new Set(steps.map((step) => Math.floor(step.index / PREVIEWED_PAGE)));
}
