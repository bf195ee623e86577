// A run's steps in reading order, each beneath the step that holds it. The terminal nests them alike.

const MOMENTS = ["mode_change", "decision", "memory", "hook", "compaction"];

/** Sets the index of the step that each is drawn beneath, or null. Those before `from` are already right. */
export function findHolders(holders, steps, from) {
  for (const step of steps.slice(from)) {
    const earlier = (index) => (index !== null && index < step.index ? steps[index] : null);
    const [parent, cause] = [earlier(step.parent), earlier(step.caused_by)];
    let holder = parent?.index ?? null;
    // A decision holds nothing, and no reply compacts.
    if (
      parent &&
      (MOMENTS.includes(parent.kind) ||
        (parent.kind === "llm" && ["compaction", "mode_change"].includes(step.kind)))
    ) {
      holder = holders[holder];
    }
    // A call hangs from the reply that asked for it and a hook from its call, unless that leaves its parent.
    if (
      cause &&
      step.kind !== "decision" &&
      (step.parent === null || step.parent === cause.parent || step.kind === "hook")
    ) {
      holder = cause.index;
    }
    holders[step.index] = holder;
  }
}

/** Rows of `{step, depth, holds, isParallel}`, without what lies beneath a step in `folded`. */
export function rowsOf(steps, holders, folded) {
  const children = new Map();
  for (const step of steps) {
    const holder = holders[step.index];
    if (!children.has(holder)) children.set(holder, []);
    children.get(holder).push(step);
  }
  const [rows, pending] = [[], []];
  const queue = (siblings, depth) => {
    for (let at = siblings.length - 1; at >= 0; at -= 1) {
      const step = siblings[at];
      const isParallel = overlap(siblings[at - 1], step) || overlap(step, siblings[at + 1]);
      pending.push({ step, depth, holds: children.get(step.index)?.length ?? 0, isParallel });
    }
  };
  queue(children.get(null) ?? [], 0);
  while (pending.length) {
    const row = pending.pop();
    rows.push(row);
    if (row.holds && !folded.has(row.step.index)) queue(children.get(row.step.index), row.depth + 1);
  }
  return rows;
}

/** Whether `later` began while `earlier` was under way. A doubt that is resolved later was not under way meanwhile. */
export function overlap(earlier, later) {
  if (!earlier?.started_at || !later?.started_at || earlier.kind !== later.kind || earlier.late) return false;
  if (earlier.status === "running") return !earlier.waiting;
  return (
    earlier.status !== "in_doubt" &&
    later.started_at < earlier.ended_at &&
    earlier.started_at < (later.ended_at ?? "~")
  );
}
