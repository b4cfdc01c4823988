// The run on everything. It lives in the server, so a tab only starts it, pauses it and looks at it.

import { chart } from "./charts.js";
import { el } from "./dom.js";
import { download, examples } from "./result.js";
import { act, current, state, toAddress, update } from "./state.js";
import { amountOf, button, duration, failure, figure, size, table, tiles } from "./widgets.js";

const shareOf = ({ progress }) => (progress?.total ? progress.done / progress.total : null);
const isUnfinished = () => ["running", "stopped"].includes(state.full.phase);
const settingsOf = ({ settings, base }) => toAddress({ settings, base });
const isOfTheseSettings = ({ config, file }) => settingsOf(config) === settingsOf(state.config) && file === state.pipeline.digest;

function start(replace = false) {
  update({ taken: null });
  return act("everything", { output: state.output, replace }, (answer) => update({ taken: answer?.exists, output: answer ? state.output : "" }));
}

/** It starts a run only if that leaves nothing to choose: no other run to give up, and no file to write. */
export function everythingButton() {
  const { phase } = state.full;
  const share = shareOf(state.full);
  const about = current()?.estimate ? `: up to about ${duration(current().estimate[0])}` : "";
  const text = isUnfinished() ? `${phase === "running" ? "Running" : "Paused"} on everything${share == null ? "" : `: ${Math.round(100 * share)}%`}` : `Run on everything${about}`;
  const onclick = () => (update({ tab: "full" }), isUnfinished() || state.output || state.config.version || start());
  return el("button.primary", { id: "everything", onclick }, text);
}

function offer() {
  const estimate = current()?.estimate;
  const isOther = isUnfinished() && !isOfTheseSettings(state.full);
  const oninput = ({ target }) => update({ output: target.value, taken: null });
  return el(
    "div",
    el(
      "p.row",
      "Write the output to",
      el("input", { size: 34, value: state.output ?? "", placeholder: "Optional: a path or a bucket's URL", title: `A path counts from ${state.pipeline.folder}`, "aria-label": "Output", oninput }),
      button(isOther ? "Start with the settings on the left instead" : "Start", () => start(), !isUnfinished() && "primary"),
      estimate && el("span.soft", `up to about ${duration(estimate[0])} and ${size(estimate[1])} in the store`),
    ),
    state.taken && el("div.notice.row", `${state.taken} exists.`, button("Replace it", () => start(true)), button("Keep it", () => update({ taken: null }))),
  );
}

function status({ phase, progress, outcome, output, config, error }) {
  const texts = {
    running: () => `Running: ${outcome ? `writing ${output}` : amountOf(progress)}. You may close this tab.`,
    stopped: () => `Paused${progress ? ` at ${amountOf(progress)}` : ""}. Finished batches are kept.`,
    done: () => `Done: v${outcome.result.version} on everything, in ${duration(outcome.result.seconds)}.${output ? ` Written to ${output}.` : ""}`,
    failed: () => "The run failed.",
  };
  const settings = Object.entries(config.settings).map(([name, value]) => `${name} = ${value}`).join(", ") || "its file's defaults";
  const share = shareOf(state.full);
  return el(
    "div",
    { id: "full-status" },
    el(
      "p.row.spread",
      el("strong", texts[phase]()),
      phase === "running" && button("Pause", () => act("stop", { job: "full" })),
      phase === "stopped" && !state.offline && button("Resume", () => act("everything", { resume: true }), "primary"),
      outcome && download(outcome.result),
    ),
    isUnfinished() && (share == null ? el("progress", { key: "unknown" }) : el("progress", { value: share })),
    !isOfTheseSettings(state.full) && el("div.notice", `This run is not of the settings on the left. It has ${settings}.`),
    error && failure(error),
  );
}

function figures({ result, view }, sampled) {
  if (sampled?.result.version !== result.version || sampled.result.records === sampled.result.total) return tiles(view.figures);
  const estimate = (name) => (name in sampled.extrapolated ? `about ${figure(name, sampled.extrapolated[name])}` : "");
  const row = ([name, value]) => [name, figure(name, sampled.view.figures[name]), estimate(name), el("strong", figure(name, value))];
  return table(["", "On the sample", "Estimated from it", "On everything"], Object.entries(view.figures).map(row));
}

export function everythingPanel() {
  const { phase, progress, outcome, sampled } = state.full;
  const partial = isUnfinished() && progress?.view;
  const { version, sample, seed } = outcome?.result ?? {};
  return [
    offer(),
    phase !== "none" && status(state.full),
    outcome ? el("div", figures(outcome, sampled), examples(outcome.view, { version, sample, seed }), chart([{ view: outcome.view, name: `v${version}` }])) : partial && el("div", el("p.soft", "So far"), tiles(partial.figures), chart([{ view: partial, name: "so far" }])),
  ];
}
