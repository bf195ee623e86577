// Lines and bars in SVG, drawn again at each new width so that their text keeps its size.

import { fill, h, svg } from "./dom.js";

const MARGIN = { top: 18, right: 12, bottom: 22, left: 50 };
const LABEL_WIDTH = 76;
const DOT_RADIUS = 2.5;
const DOTS_ON_A_LINE_MAX = 80;

/**
 * `series` are `{points: [{x, y}], shape: "steps" | "line" | "dots" | "bars", tone, plain}`, in order of x. Options:
 * `span` [first, last] of x; `xText` and `yText`; `limit` {y, label}; `marks` [{x, label}];
 * `describe(point)` for the pointer's tip; `open(point)` for a click.
 */
export function chart(label, series, options) {
  const element = h("div", { class: "chart", vars: { height: `${options.height}px` } });
  let drawnWidth = 0;
  new ResizeObserver(([{ contentRect }]) => {
    const width = Math.floor(contentRect.width);
    if (width > 0 && width !== drawnWidth) draw(element, label, series, options, (drawnWidth = width));
  }).observe(element);
  return element;
}

function draw(element, label, series, options, width) {
  const { height, span, limit, marks = [] } = options;
  const [left, right, floor] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const points = series.flatMap((each) => each.points);
  const highest = points.reduce((most, point) => Math.max(most, point.y), limit?.y ?? 0) || 1;
  const yStep = roundStep(highest / (height > 160 ? 4 : 3));
  // A limit is a ceiling of its own.
  const top = limit?.y === highest ? highest : Math.ceil(highest / yStep - 1e-9) * yStep;
  const slot = (right - left) / (span[1] - span[0] + 1);
  const x = (value) => left + (value - span[0] + 0.5) * slot;
  const y = (value) => floor - (value / top) * (floor - MARGIN.top);
  const across = (value, className) =>
    svg("path", { class: className, d: `M${left} ${Math.round(y(value)) + 0.5}H${right}` });
  const text = (at, level, anchor, words, className) =>
    svg("text", { x: at, y: level, "text-anchor": anchor, class: className }, words);

  const levels = multiples(0, top + yStep / 1000, yStep);
  const columns = multiples(
    span[0],
    span[1],
    Math.max(1, roundStep(Math.max(LABEL_WIDTH, width / 12) / slot)),
  );
  const spread = marks.filter(
    (mark, at) => at === 0 || Math.round(x(mark.x)) !== Math.round(x(marks[at - 1].x)),
  );
  const picture = svg(
    "svg",
    { width, height, role: "img", "aria-label": label },
    levels.map((level) => [across(level, "grid"), text(left - 8, y(level) + 4, "end", options.yText(level))]),
    columns.map((column) =>
      text(Math.min(x(column), width - 20), height - 5, "middle", options.xText(column)),
    ),
    series.map((each) =>
      svg("g", { class: `series ${each.tone ?? ""}` }, shapeOf(each, { x, y, floor, slot })),
    ),
    spread.map((mark, at) => [
      svg("path", { class: "mark", d: `M${Math.round(x(mark.x)) + 0.5} ${MARGIN.top - 3}V${floor}` }),
      (at === 0 || x(mark.x) - x(spread[at - 1].x) > LABEL_WIDTH) &&
        text(Math.min(x(mark.x), width - 36), MARGIN.top - 7, "middle", mark.label, "mark-label"),
    ]),
    limit && [across(limit.y, "limit"), text(left + 2, y(limit.y) - 5, "start", limit.label, "limit-label")],
  );
  fill(element, picture, points.length > 0 && pointer(picture, points, { x, y, width }, options));
}

function shapeOf({ points, shape, plain }, { x, y, floor, slot }) {
  if (!points.length) return null;
  if (shape === "bars") {
    const width = Math.min(Math.max(slot * 0.7, 1), 28);
    return points.map((point) => {
      const height = Math.max(floor - y(point.y), 1.5);
      return svg("rect", { x: x(point.x) - width / 2, y: floor - height, width, height, rx: 1.5 });
    });
  }
  const all = points.map((point) => [x(point.x), y(point.y)]);
  const dot = ([cx, cy]) => svg("circle", { cx, cy, r: DOT_RADIUS });
  if (shape === "dots") return apart(all).map(dot);
  const places = thinned(all);
  const path = `M${places[0]}${places
    .slice(1)
    .map(([across, up]) => (shape === "steps" ? `H${across}V${up}` : `L${across} ${up}`))
    .join("")}`;
  const area = `${path}V${floor}H${places[0][0]}Z`;
  return [
    svg("path", { class: "area", d: area }),
    svg("path", { class: "line", d: path }),
    !plain && places.length <= DOTS_ON_A_LINE_MAX && places.map(dot),
  ];
}

/** The same line to the eye: of each column of pixels, its first, highest, lowest and last place. */
function thinned(places) {
  const columns = Map.groupBy(places, ([across]) => Math.floor(across));
  return [...columns.values()].flatMap((column) => {
    const highest = column.reduce((best, place) => (place[1] < best[1] ? place : best));
    const lowest = column.reduce((best, place) => (place[1] > best[1] ? place : best));
    return [...new Set([column[0], highest, lowest, column.at(-1)])].sort((a, b) => a[0] - b[0]);
  });
}

/** One of the dots that would lie on each other. */
function apart(places) {
  const spotOf = (place) => place.map((each) => Math.floor(each / DOT_RADIUS)).join();
  return [...new Map(places.map((place) => [spotOf(place), place])).values()];
}

function pointer(picture, points, { x, y, width }, { describe, open }) {
  const tip = h("div", { class: "tip", hidden: true });
  const ring = svg("circle", { class: "ring", r: 0 });
  picture.append(ring);
  picture.classList.toggle("opens", Boolean(open));
  const nearest = (event) => {
    const at = event.clientX - picture.getBoundingClientRect().left;
    return points.reduce((best, point) =>
      Math.abs(x(point.x) - at) < Math.abs(x(best.x) - at) ? point : best,
    );
  };
  picture.addEventListener("pointermove", (event) => {
    const point = nearest(event);
    for (const [name, value] of Object.entries({ cx: x(point.x), cy: y(point.y), r: 4.5 }))
      ring.setAttribute(name, value);
    fill(tip, describe(point)).hidden = false;
    tip.style.setProperty(
      "--x",
      `${Math.max(0, Math.min(x(point.x) - tip.offsetWidth / 2, width - tip.offsetWidth))}px`,
    );
    tip.style.setProperty("--y", `${y(point.y)}px`);
  });
  picture.addEventListener("pointerleave", () => {
    tip.hidden = true;
    ring.setAttribute("r", 0);
  });
  if (open) picture.addEventListener("click", (event) => open(nearest(event)));
  return tip;
}

/** The first of 1, 2, 5, 10, 20… times a power of ten that is no less than `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * (1 - 1e-9));
}

function multiples(from, to, step) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, at) => (first + at) * step);
}
