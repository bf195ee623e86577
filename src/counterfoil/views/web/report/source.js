// What the viewer's pages ask of their source, answered from checked records and from what came asserted with them.

import { previewOf } from "../run/speech.js";
import { exactly } from "../shared/exact-json.js";
import { size } from "../shared/format.js";
import { ABSENT, textOf } from "../shared/values.js";
import { commandOf, comparedRun, headOf, wholeRun } from "./run-documents.js";
import { listedStep, stepContent, wholeStep } from "./step-documents.js";

const PREVIEWED_BYTES_MAX = 2 ** 20;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** A payload's text. One that does not have its digest is never shown. */
export function storedText({ contents, run }, { digest }) {
  if (run.erased.has(digest)) return ABSENT.erased;
  const content = contents.get(digest);
  if (typeof content === "string") return content;
  if (content) return decoder.decode(content);
  return content === null ? ABSENT.changed : ABSENT.missing;
}

export function reportSource(records, asserted) {
  const opened = (id) => {
    const at = records.findIndex((record) => record.run.id === id);
    if (at < 0) throw new Error("This report does not hold that run.");
    const record = records[at];
    return { record, run: record.run, read: (ref) => storedValue(record, ref), said: asserted?.runs[at] };
  };
  return {
    head: (id) => headOf(opened(id).run),
    run(id) {
      const { run, read, said } = opened(id);
      const findings = (said?.run.findings ?? []).map((found) => ({
        ...found,
        message: `${found.message} (asserted)`,
      }));
      return { ...said?.run, ...wholeRun(run, read), findings };
    },
    steps(id, from, limit, withPreviews) {
      const { run, read, said } = opened(id);
      const folder = textOf(commandOf(run, read).folder);
      return run.steps.slice(from, from + limit).map((step) => ({
        ...listedStep(run, step),
        why: said?.whys[step.index] ?? null,
        ...(withPreviews && { preview: preview(step, read, folder) }),
      }));
    },
    step(id, index) {
      const { run, read, said } = opened(id);
      if (!run.steps[index]) throw new Error(`The run has no step ${index}.`);
      const chain = said?.chains[said.chain_of_step[index]];
      const authority = chain ? { ...chain, asserted: true } : null;
      return { ...wholeStep(run, run.steps[index], read), why: said?.whys[index] ?? null, authority };
    },
    contents(id, from, limit) {
      const { run, read } = opened(id);
      return run.steps.slice(from, from + limit).map((step) => stepContent(step, read));
    },
    models: (id) => opened(id).said?.models ?? [],
    diff() {
      if (!asserted?.diff) throw new Error("This report holds no comparison that can be shown.");
      return { ...asserted.diff, runs: { a: comparedRun(records[0].run), b: comparedRun(records[1].run) } };
    },
    broken: (id) =>
      opened(id).record.findings.flatMap((found) =>
        [null, found.step].includes(found.stepBefore) ? found : [{ ...found, step: found.stepBefore }, found],
      ),
  };
}

function storedValue(record, ref) {
  const text = storedText(record, ref);
  try {
    return (ref.media ?? "application/json") === "application/json" ? exactly(text) : text;
  } catch {
    return text;
  }
}

function preview({ opened: { kind }, payloads }, read, folder) {
  const role = kind === "llm" || kind === "hook" ? "output" : "input";
  if (!payloads[role]) return "";
  if (payloads[role].size > PREVIEWED_BYTES_MAX) return `(${size(payloads[role].size)})`;
  const line = previewOf(kind, { [role]: read(payloads[role]) });
  return folder && line.startsWith(`${folder}/`) ? line.slice(folder.length + 1) : line;
}
