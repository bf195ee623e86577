// A list of equal rows that scrolls with the page, of which only those near the screen exist.

import { arrange, h } from "./dom.js";

// The drawn stretch moves by this many rows at a time.
const BLOCK = 16;
// Chromium lays out no more than 2^25 of the screen's own pixels, of which a phone has up to 4 to each of ours.
const HEIGHT_MAX = 8_000_000;

/** `drawRows(from, to)` gives the elements. The stylesheet sets their height, as `--row`. */
export function longList(attributes, drawRows, signal) {
  const drawn = h("div", { class: "long-list-rows" });
  const element = h("div", attributes, drawn);
  let [count, from, to] = [0, 0, 0];

  const rowHeight = () => Number.parseFloat(getComputedStyle(element).getPropertyValue("--row"));
  const scrolled = () => -element.getBoundingClientRect().top;

  /** Rows that do not fit in the greatest height pass faster than the page scrolls, and gain `excess` on it. */
  function pace(height) {
    const [excess, reach] = [Math.max(count * height - HEIGHT_MAX, 0), HEIGHT_MAX - innerHeight];
    const part = (distance, whole) => excess * Math.min(Math.max(distance / whole, 0), 1);
    return {
      passedAt: (scroll) => scroll + part(scroll, reach),
      scrollFor: (passed) => passed - part(passed, reach + excess),
    };
  }

  function draw(always) {
    if (!element.isConnected) return;
    const [scroll, height] = [scrolled(), rowHeight()];
    const passed = pace(height).passedAt(scroll);
    const first = Math.max(0, Math.min(Math.floor(passed / height / BLOCK) * BLOCK - BLOCK, count - BLOCK));
    const last = Math.min(count, first + Math.ceil(innerHeight / height) + 3 * BLOCK);
    drawn.style.top = `${Math.round(first * height - passed + scroll)}px`;
    if (!always && first === from && last === to) return;
    [from, to] = [first, last];
    arrange(drawn, drawRows(from, to));
  }

  for (const type of ["scroll", "resize"])
    addEventListener(type, () => draw(false), { signal, passive: true });
  return {
    element,
    redraw(rows = count) {
      count = rows;
      element.style.height = `min(${count} * var(--row), ${HEIGHT_MAX}px)`;
      draw(true);
    },
    /** Scrolls no further than it must for a neighbouring row, and centres a distant one. */
    reveal(position) {
      const [scroll, height] = [scrolled(), rowHeight()];
      const { passedAt, scrollFor } = pace(height);
      const top = position * height - passedAt(scroll);
      const [highest, lowest] = [4 * height, innerHeight - 2 * height];
      const off = top < highest ? top - highest : Math.max(top - lowest, 0);
      const by = Math.abs(off) > 2 * height ? top - innerHeight / 2 : off;
      scrollBy(0, scrollFor(passedAt(scroll) + by) - scroll);
      draw(false);
    },
  };
}
