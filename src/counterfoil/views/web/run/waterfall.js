// The steps as a tree, each with a bar on one axis of time, so that parallel calls lie side by side.

import { fill, h } from "../shared/dom.js";
import { duration } from "../shared/format.js";
import { longList } from "../shared/long-list.js";
import { empty } from "../shared/widgets.js";
import { drawAttempt, withAttempts } from "./attempts.js";
import { drawStep, drawTrack, emptyRow } from "./step-row.js";
import { spanOf, timeScale } from "./time-scale.js";
import { rowsOf } from "./tree.js";
import { costOf } from "./wording.js";

// On one axis, more bars than this would be slivers. The axis then covers the rows near the screen.
const ROWS_ON_ONE_AXIS = 200;
const TICKS = [0, 0.25, 0.5, 0.75];

export function waterfall(screen, signal) {
  const { record } = screen;
  const folded = new Set();
  let [rows, rowsRevision, drawn] = [[], null, new Map()];
  const axis = h("span", { class: "axis" });
  const list = longList(
    { class: "steps", role: "tree", tabindex: 0, "aria-label": "Steps", onkeydown, onclick, onmousedown },
    drawRows,
    signal,
  );
  const columns = h(
    "div",
    { class: "step-columns", "aria-hidden": "true" },
    h("span", { class: "index" }, "#"),
    h("span", null, "Step"),
    axis,
    h("span", { class: "took" }, "Took"),
    h("span", { class: "cost" }, "Cost"),
  );
  const nothing = h("div");
  const table = h("div", null, columns, list.element);
  const element = h("div", { class: "card waterfall" }, table, nothing);
  const positionOf = (index) => rows.findIndex((row) => row.step?.index === index);

  function draw(always = false) {
    const wasAtEnd =
      record.isLive &&
      screen.selected === null &&
      scrollY > 0 &&
      list.element.getBoundingClientRect().bottom <= innerHeight;
    const before = rows.length;
    if (always || rowsRevision !== record.revision) {
      rowsRevision = record.revision;
      rows = withAttempts(rowsOf(record.steps, record.holders, folded), record);
      element.classList.toggle("undated", !record.steps.some((step) => step.started_at));
      element.classList.toggle("unpriced", !record.steps.some(costOf));
      element.style.setProperty("--digits", String(record.head.step_count).length);
    }
    table.hidden = rows.length === 0;
    fill(nothing, table.hidden && empty("No steps", whyNoSteps(record)));
    list.redraw(rows.length);
    if (wasAtEnd && rows.length > before) list.reveal(rows.length - 1);
  }

  function drawRows(from, to) {
    const shown = rows.slice(from, to);
    const now = record.isLive ? Date.now() : 0;
    const isWhole = rows.length <= ROWS_ON_ONE_AXIS;
    const measured = (isWhole ? rows : shown).filter(
      (row) => row.step && (isWhole || !row.holds || row.step.kind === "llm"),
    );
    const spans = measured.map((row) => spanOf(row.step, now)).filter(Boolean);
    const scale = spans.length > 0 && timeScale(spans);
    fill(axis, scale && drawAxis(scale, Date.parse(record.head.started_at)));
    record.wantPreviews(shown.flatMap((row) => row.step ?? []));
    const hasSelected = shown.some((row) => row.step?.index === screen.selected);
    if (hasSelected) list.element.setAttribute("aria-activedescendant", `step-${screen.selected}`);
    else list.element.removeAttribute("aria-activedescendant");
    drawn = new Map(shown.map((row) => [row.step?.index ?? row, rowElement(row, scale, now)]));
    return [...drawn.values()];
  }

  function rowElement(row, scale, now) {
    if (!row.step) return drawn.get(row) ?? drawAttempt(row);
    const { index } = row.step;
    const element = drawn.get(index) ?? emptyRow(screen.hrefOf(index), index);
    const state = {
      alarms: record.alarmsOf(row.step),
      isFolded: folded.has(index),
      isSelected: index === screen.selected,
    };
    return drawStep(element, row, state, scale && drawTrack(spanOf(row.step, now), scale));
  }

  function onclick(event) {
    const row = event.target.closest(".twisty")?.closest("[aria-expanded]");
    if (!row) return;
    event.preventDefault();
    fold(Number(row.dataset.step), row.ariaExpanded === "true");
  }

  // A row is gone once it has scrolled away, so the tree keeps the focus.
  function onmousedown(event) {
    event.preventDefault();
    list.element.focus({ preventScroll: true });
  }

  function fold(index, isFolded) {
    folded[isFolded ? "add" : "delete"](index);
    draw(true);
  }

  function neighbour(by) {
    let position = positionOf(screen.selected);
    if (position < 0) return rows.find((row) => row.step)?.step.index;
    do position += by;
    while (rows[position] && !rows[position].step);
    return rows[position]?.step.index;
  }

  function onkeydown(event) {
    const row = rows[positionOf(screen.selected)];
    const go = (index) => index !== undefined && index !== null && screen.select(index);
    const act = {
      ArrowDown: () => go(neighbour(1)),
      ArrowUp: () => go(neighbour(-1)),
      Home: () => go(rows.find((each) => each.step)?.step.index),
      End: () => go(rows.findLast((each) => each.step)?.step.index),
      ArrowRight: () =>
        row?.holds && (folded.has(row.step.index) ? fold(row.step.index, false) : go(neighbour(1))),
      ArrowLeft: () =>
        row &&
        (row.holds && !folded.has(row.step.index)
          ? fold(row.step.index, true)
          : go(record.holders[row.step.index])),
      Enter: () => (row ? screen.panel.element.focus() : go(neighbour(1))),
    }[event.key];
    if (!act || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    act();
  }

  function reveal(index) {
    let wasHidden = false;
    for (let holder = record.holders[index]; holder !== null; holder = record.holders[holder])
      wasHidden = folded.delete(holder) || wasHidden;
    if (wasHidden) draw(true);
    list.reveal(positionOf(index));
  }

  return { element, draw, reveal, neighbour };
}

function whyNoSteps({ head, isLive }) {
  if (head.status === "queued") return "The run is queued. They appear here once a worker takes it up.";
  return isLive
    ? "They appear here as the agent works."
    : "The agent made no call that Counterfoil could see.";
}

function drawAxis(scale, origin) {
  const labels = TICKS.map((share) => duration(scale.timeAt(share) - origin));
  return TICKS.map(
    (share, at) =>
      labels[at] !== labels[at - 1] && h("span", { class: "tick", vars: { from: share } }, labels[at]),
  );
}
