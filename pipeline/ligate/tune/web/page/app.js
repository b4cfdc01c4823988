// Ties the page together: a change of configuration starts a run, and the run's events go to the panels.

import { $, count, el, fill } from "./dom.js";
import { ask, call, change, fromAddress, on, parameters, showProblem, state, tell, toAddress } from "./state.js";
import "./stages.js";
import "./result.js";
import "./history.js";
import "./compare.js";
import "./sweep.js";
import "./records.js";
import "./provenance.js";
import "./everything.js";

const TABS = { result: "Result", compare: "Compare", sweep: "Sweep", records: "Records", provenance: "Provenance", full: "Everything" };
let newest = 0;

async function run(config, { remember = false, force = [] } = {}) {
  const mine = ++newest;
  const isCurrent = () => mine === newest;
  Object.assign(state, { config, latest: null });
  document.body.dataset.state = "running";
  showProblem(null);
  tell("started");
  // The file may have been edited since, and an old version brings its own.
  const pipeline = await call("describe", { base: config.base });
  if (!isCurrent()) return;
  if (pipeline.event !== "done") return fail(pipeline);
  if (pipeline.text !== state.pipeline?.text) usePipeline(pipeline);
  const changed = parameters().filter((each) => String(config.settings[each.name] ?? each.default) !== String(each.default));
  const unknown = Object.entries(config.settings).filter(([name]) => !parameters().some((each) => each.name === name));
  config.settings = Object.fromEntries([...changed.map(({ name }) => [name, config.settings[name]]), ...unknown]);
  record(config, remember);
  $("sample").value = config.sample ?? "";
  $("seed").value = config.seed;
  tell("configured");
  const answer = await call("run", { ...config, force }, (progress) => {
    if (!isCurrent()) return;
    showBar(progress.total ? Math.max(progress.done / progress.total, 0.04) : 0.04);
    tell("progress", progress);
  });
  if (!isCurrent()) return;
  if (answer.event !== "done") return fail(answer);
  state.latest = answer;
  showBar(0);
  const { total, unit, records } = answer.result;
  fill($("total"), total != null && `${count(total)} ${unit}`);
  $("grow").disabled = records === total;
  tell("result", answer);
  document.body.dataset.state = "done";
}

function record(config, remember) {
  const depth = history.state?.depth ?? 0;
  if (remember && toAddress(config) !== location.hash) history.pushState({ depth: depth + 1 }, "", toAddress(config));
  else history.replaceState({ depth }, "", toAddress(config));
}

function usePipeline(pipeline) {
  const isEdit = state.pipeline !== null;
  state.pipeline = pipeline;
  if (isEdit) {
    const known = new Set(parameters().map((each) => each.name));
    state.config.settings = Object.fromEntries(Object.entries(state.config.settings).filter(([name]) => known.has(name)));
  }
  document.title = `${pipeline.file} · ligate tune`;
  fill($("inputs"), pipeline.inputs.join(" + "));
  tell("pipeline");
}

function fail(error) {
  showBar(0);
  showProblem({ message: "The run was stopped.", ...error });
  tell("failed", error);
  document.body.dataset.state = "failed";
}

function showBar(share) {
  $("bar").firstElementChild.style.width = `${100 * share}%`;
  $("bar").setAttribute("aria-valuenow", Math.round(100 * share));
}

function showTab(name) {
  for (const [each, button] of buttons) {
    button.setAttribute("aria-selected", each === name);
    $(each).hidden = each !== name;
  }
  tell(`shown ${name}`);
}

function wholeNumber(field, smallest) {
  const text = field.value.replace(/[,_ ]/g, "");
  const isValid = /^\d{1,15}$/.test(text) && Number(text) >= smallest;
  field.setAttribute("aria-invalid", !isValid);
  if (!isValid) showProblem({ message: `The ${field.id} must be a whole number from ${smallest}.` });
  return isValid ? Number(text) : null;
}

const buttons = new Map(
  Object.entries(TABS).map(([name, title]) => [name, el("button", { role: "tab", onclick: () => showTab(name) }, title)]),
);
fill($("tabs"), [...buttons.values()]);
showTab("result");
on("tab", showTab);
on("change", (config) => run(config, { remember: true }));
on("force", (stage) => run(state.config, { force: [stage] }));
addEventListener("popstate", () => fromAddress() && run(fromAddress()));
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type])");
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z" || isTyping) return;
  event.preventDefault();
  if (event.shiftKey) history.forward();
  else if (history.state?.depth) history.back();
});
$("sample").onchange = ({ target }) => {
  const isAll = ["", "all"].includes(target.value.trim().toLowerCase());
  const sample = isAll ? null : wholeNumber(target, 1);
  if (isAll || sample !== null) change({ sample });
};
$("seed").onchange = ({ target }) => wholeNumber(target, 0) !== null && change({ seed: wholeNumber(target, 0) });
$("grow").onclick = () => change({ sample: state.config.sample && 2 * state.config.sample });

const first = await ask("describe");
if (first) run(fromAddress() ?? { ...first.start, base: null });
