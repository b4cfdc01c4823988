// The full run. It lives in the server, so this tab only starts it, pauses it and looks at it.

import { draw } from "./charts.js";
import { $, count, duration, el, figure, fill, size, table, tiles } from "./dom.js";
import { ask, call, describeFailure, on, outputLink, state, tell, toAddress } from "./state.js";

const POLL_MS = 300;
const ADDITIVE = new Set(["counted", "variants", "SNVs", "indels", "false calls", "missed", "bytes", "lines", "sequences", "reads", "pairs", "alignments"]);
const output = el("input", { size: 34, placeholder: "Optional: a path or s3:// URL", "aria-label": "Output" });
const [offer, status, figures, chart] = ["div.row", "div", "div", "div.chart"].map((name) => el(name));
status.id = "full-status";
fill($("full"), el("p.row", "Write the output to", output, offer), status, figures, chart);

let job = { state: "none" };
let timer;

const isOfThisConfig = () => job.request && toAddress({ ...job.request, sample: null }) === toAddress({ ...state.config, sample: null });

async function act(action, request = {}) {
  clearTimeout(timer);
  const answer = await (action === "status" ? call : ask)("everything", { ...request, action });
  if (!answer?.state) return;
  if (job.state === "running" && answer.state === "done") tell("history changed");
  job = answer;
  clearTimeout(timer);
  if (job.state === "running") timer = setTimeout(() => act("status"), POLL_MS);
  render();
}

function start() {
  // The sample's figures travel with the request, for the comparison at the end.
  const { result, view } = state.latest ?? {};
  const sampled = result?.sample && result.records < result.total ? { figures: view.figures, scale: result.total / result.records } : null;
  act("start", { ...state.config, output: output.value.trim(), sampled });
}

function render() {
  const { state: phase, progress, result, request } = job;
  const estimate = state.latest?.estimate;
  const share = progress?.total ? progress.done / progress.total : null;
  const about = estimate ? `: up to about ${duration(estimate[0])}` : "";
  fill($("everything"), phase === "running" ? `Running on everything${share == null ? "…" : `: ${Math.round(100 * share)}%`}` : `Run on everything${about}`);
  if ($("full").hidden) return;
  const wanted = phase === "running" && isOfThisConfig() ? "none" : `${estimate}`;
  if (offer.dataset.shown !== wanted) {
    offer.dataset.shown = wanted;
    const cost = estimate && el("span.soft", `up to about ${duration(estimate[0])} and ${size(estimate[1])} in the store`);
    fill(offer, wanted !== "none" && [el("button.primary", { onclick: start }, "Start"), cost]);
  }
  renderStatus(share);
  const view = phase === "done" ? job.view : progress?.view;
  const { sampled } = request ?? {};
  const guess = (name) => (sampled.figures[name] == null ? null : ADDITIVE.has(name) ? Math.round(sampled.figures[name] * sampled.scale) : sampled.figures[name]);
  const row = ([name, value]) => [name, figure(name, guess(name)), el("strong", figure(name, value))];
  const comparison = () => table(["", "Expected from the sample", "Everything"], Object.entries(view.figures).map(row));
  fill(figures, view && (phase === "done" && sampled ? el("p", comparison()) : tiles(view.figures)));
  chart.hidden = !view;
  if (view) draw(chart, [{ view, name: result ? `v${result.version}` : "so far" }]);
}

const [headline, control, meter] = [el("strong"), el("span.row"), el("progress", { max: 1 })];
const details = el("div");
fill(status, el("p.row.spread", headline, control), meter, details);

function renderStatus(share) {
  const { state: phase, progress, result, request } = job;
  status.hidden = phase === "none";
  if (status.hidden) return;
  const amount = progress?.total ? `${count(progress.done)} of ${count(progress.total)}` : (progress?.activity ?? "starting");
  const texts = {
    running: `Running: ${amount}. You may close this tab.`,
    paused: `Paused at ${amount}. Finished batches are kept.`,
    done: result && `Done: v${result.version} on everything, in ${duration(result.seconds)}.${request.output ? ` Written to ${request.output}.` : ""}`,
    failed: "The run failed.",
  };
  fill(headline, texts[phase]);
  meter.hidden = !["running", "paused"].includes(phase);
  if (share == null) meter.removeAttribute("value");
  else meter.value = share;
  // A button that was replaced at every poll would lose clicks.
  if (control.dataset.shown !== `${phase} ${request.serial}`) {
    control.dataset.shown = `${phase} ${request.serial}`;
    fill(
      control,
      phase === "running" && el("button", { onclick: () => act("pause") }, "Pause"),
      phase === "paused" && el("button", { onclick: () => act("start", request) }, "Resume"),
      phase === "done" && el("a.button", { href: outputLink({ settings: request.settings, base: request.base, seed: request.seed }) }, "Download"),
    );
  }
  const settings = Object.entries(request.settings ?? {}).map(([name, value]) => `${name} = ${value}`).join(", ") || "the file's defaults";
  fill(details, !isOfThisConfig() && el("p.refusal", `This run is not of the settings on the left. It has ${settings}.`), phase === "failed" && describeFailure(job));
}

$("everything").onclick = () => {
  if (job.state !== "running") start();
  tell("tab", "full");
};
on("result", render);
on("shown full", render);
on("pipeline", () => act("status"));
