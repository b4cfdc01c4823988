// The whole page, as a function of the state.

import { comparePanel } from "./compare.js";
import { el, render } from "./dom.js";
import { everythingButton, everythingPanel } from "./everything.js";
import { historyColumn } from "./history.js";
import { provenancePanel } from "./provenance.js";
import { recordsPanel } from "./records.js";
import { resultPanel } from "./result.js";
import { stageCards } from "./stages.js";
import { change, connect, openAddress, state, update } from "./state.js";
import { sweepPanel } from "./sweep.js";
import { button, count, failure, field } from "./widgets.js";

const TABS = {
  result: ["Result", resultPanel],
  compare: ["Compare", comparePanel],
  sweep: ["Sweep", sweepPanel],
  records: ["Records", recordsPanel],
  provenance: ["Provenance", provenancePanel],
  full: ["Everything", everythingPanel],
};

function numberField(name, smallest, attributes) {
  const commit = (typed) => {
    const text = typed.replace(/[,_ ]/g, "").toLowerCase();
    if (name === "sample" && text === "all") return change(() => ({ sample: null }));
    if (/^\d{1,15}$/.test(text) && Number(text) >= smallest) return change(() => ({ [name]: Number(text) }));
    update({ problem: { message: `The ${name} must be a whole number from ${smallest}${name === "sample" ? ", or all" : ""}.` } });
    return false;
  };
  return field(name, state.config[name] ?? "all", commit, { inputmode: "numeric", ...attributes });
}

function header() {
  const result = state.shown?.result;
  const grow = { id: "grow", title: "Double the sample. Finished batches are reused.", disabled: !state.config.sample || (result && result.records === result.total) };
  return el(
    "header",
    el("h1", el("img", { src: "/static/icon.svg", alt: "" }), "ligate", el("span", "tune")),
    el("div", { id: "source" }, el("strong", state.pipeline.inputs.join(" + ")), " ", el("span.soft", { id: "total" }, result?.total != null && `${count(result.total)} ${result.unit}`)),
    el(
      "div.row",
      el("label", "Sample ", numberField("sample", 1, { size: 7 })),
      el("button", { ...grow, onclick: () => change(({ sample }) => ({ sample: sample && 2 * sample })) }, "Grow ×2"),
      el("label", "Seed ", numberField("seed", 0, { size: 3 })),
    ),
    everythingButton(),
  );
}

function centre() {
  const { run, config } = state;
  const share = run.phase === "running" ? Math.max(run.progress?.done / run.progress?.total || 0, 0.04) : 0;
  const tab = ([name, [title]]) => el("button", { role: "tab", "aria-selected": String(name === state.tab), onclick: () => update({ tab: name, problem: null }) }, title);
  const toToday = button("Back to today's pipeline file", () => change(() => ({ base: null })), "link");
  return el(
    "section.card",
    { id: "centre" },
    el("nav", { id: "tabs", role: "tablist" }, Object.entries(TABS).map(tab)),
    el("div", { id: "bar", role: "progressbar", "aria-valuenow": Math.round(100 * Math.min(share, 1)) }, el("progress", { value: Number.isFinite(share) ? share : 0.04 })),
    el(
      "div",
      { id: "problem" },
      [state.offline, state.problem, run.error].map((error) => error && failure(error)),
      run.dropped?.length > 0 && el("div.notice", `The pipeline file has no parameter ${run.dropped.join(" or ")} any more, so that setting was dropped.`),
      config.base != null && el("div.notice", `This is the pipeline file as it was for v${config.base}. `, toToday),
    ),
    el("div", { id: state.tab, key: state.tab, role: "tabpanel" }, TABS[state.tab][1]()),
  );
}

function draw() {
  if (!state.pipeline) return render(document.body, [state.offline && failure(state.offline)]);
  document.title = `${state.pipeline.file} · ligate tune`;
  document.body.dataset.state = state.pending ? "running" : state.run.phase;
  const stages = el("section", { "aria-label": "Stages" }, el("h2", "Stages"), el("ol", { id: "stages" }, stageCards()));
  render(document.body, [header(), el("main", stages, centre(), historyColumn())]);
}

addEventListener("popstate", openAddress);
addEventListener("keydown", (event) => {
  // While something typed has not been committed, or the field is no setting, the keys are the field's own.
  const isTyping = state.drafts[event.target.id] || event.target.matches("[role=tabpanel] input, #history input");
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z" || isTyping) return;
  event.preventDefault();
  if (event.shiftKey) history.forward();
  else if (history.state?.depth) history.back();
});
const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => update({ isDark: dark.matches });
connect(draw);
