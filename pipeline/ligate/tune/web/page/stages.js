// A card for each stage: controls made from the declared types, and what the stage did in the run.

import { el } from "./dom.js";
import { change, current, set, state } from "./state.js";
import { button, count, duration, field, finishDraft, numberText, select, setDraft, size } from "./widgets.js";

const SLIDER_STEPS = 240;

/** The slider's range and its mapping to values. Without a declared range, one around the default. */
export function scaleOf({ type, minimum, maximum, scale, default: usual }) {
  const isTiny = type === "float" && maximum == null && usual > 0 && usual < 0.01;
  if (scale === "log" || isTiny) {
    const low = Math.log10(isTiny ? Math.max(minimum ?? 0, usual ** 2 / 1e10) : minimum);
    const high = Math.log10(maximum ?? (isTiny ? 1 : usual * 100));
    const digits = high - low > 12 ? 0 : 1;
    const round = (value) => (type === "int" ? Math.round(value) : Number(value.toExponential(digits)));
    const step = high - low > 24 ? 1 : (high - low) / SLIDER_STEPS;
    return { low, high, step, isLog: true, place: Math.log10, value: (at) => within(round(10 ** at)) };
  }
  const low = minimum ?? Math.min(0, 4 * usual);
  const high = maximum ?? Math.max(4 * usual, low + (type === "int" ? 10 : 1));
  const step = Math.max(10 ** Math.floor(Math.log10((high - low) / 50)), type === "int" ? 1 : 0);
  return { low, high, step, place: Number, value: (at) => within(type === "int" ? Math.round(at) : Number(at.toPrecision(6))) };

  function within(value) {
    return Math.min(Math.max(value, minimum ?? -Infinity), maximum ?? Infinity);
  }
}

/** The server checks again; this is so that a slip is refused on the spot, and the last result stays. */
function refusalOf({ type, minimum, maximum }, text) {
  if (type === "str") return "";
  const value = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text.trim()) ? Number(text) : NaN;
  if (!Number.isFinite(value)) return "Must be a number";
  if (type === "int" && !Number.isInteger(value)) return "Must be a whole number";
  if (minimum != null && value < minimum) return `Must be at least ${numberText(minimum)}`;
  return maximum != null && value > maximum ? `Must be at most ${numberText(maximum)}` : "";
}

function control(parameter) {
  const { name, type, choices, help } = parameter;
  const value = state.config.settings[name] ?? parameter.default;
  const draft = state.drafts[name];
  const refusal = draft?.isFinished ? refusalOf(parameter, draft.text) : state.run.error?.parameter === name && state.run.error.reason;
  const commit = (given) => set({ [name]: given });
  const commitText = (text) => !refusalOf(parameter, text) && commit(text);
  let input, slider;
  if (choices.length) {
    input = select(name, choices.map((each) => [each, numberText(each)]), value, commit, name);
  } else if (type === "bool") {
    input = el("input", { id: name, type: "checkbox", role: "switch", checked: String(value) === "true", onchange: ({ target }) => commit(target.checked) });
  } else {
    input = field(name, numberText(value), commitText, { class: type === "str" && "text", "aria-invalid": String(Boolean(refusal)) });
  }
  if (!choices.length && ["int", "float"].includes(type) && !parameter.advanced) {
    const scale = scaleOf(parameter);
    const oninput = ({ target }) => setDraft(name, { text: numberText(scale.value(Number(target.value))), at: target.value });
    const range = { type: "range", min: scale.low, max: scale.high, step: scale.step, "aria-label": `${name} slider` };
    slider = el("input", { ...range, value: draft?.at ?? scale.place(value), oninput, onchange: () => finishDraft(name, commitText) });
  }
  const isChanged = name in state.config.settings;
  const reset = button("reset", () => (setDraft(name, undefined), commit(parameter.default)), "link", `Back to ${numberText(parameter.default)}`);
  const label = el("label", { for: name, title: help }, name.split(".")[1].replaceAll("_", " "));
  return el("div.control", { key: name, class: isChanged && "changed" }, el("span", label, isChanged && reset), input, slider, refusal && el("div.refusal", { role: "alert" }, refusal));
}

/** A badge's kind and text, and the stage's report if it is of the settings on the left. */
function statusOf(name) {
  const { phase, progress, error } = state.run;
  const reports = current()?.result.stages ?? (phase === "running" && progress?.stages) ?? [];
  const place = reports ? reports.findIndex((each) => each.name === name) : -1;
  if (place < 0) return error?.stage === name ? ["failed", "✕ failed"] : ["", ""];
  const report = reports[place];
  const running = phase === "running" ? reports.findIndex((each) => each.name === progress.activity) : Infinity;
  if (place >= running) return report.computed || place === running ? ["running", "running…"] : ["", "waiting"];
  if (!report.computed) return ["reused", "✓ reused", report];
  return ["ran", report.reused ? `ran ${report.computed} of ${report.computed + report.reused} batches` : `ran ${duration(report.seconds)}`, report];
}

function card({ name, help, parameters }, place) {
  const [kind, text, fresh] = statusOf(name);
  const report = fresh ?? state.shown?.result.stages.find((each) => each.name === name);
  const advanced = parameters.filter((each) => each.advanced);
  const batches = report && report.computed + report.reused;
  const why = fresh && [fresh.reason && fresh.reason !== "first run" && `Ran because: ${fresh.reason}`, fresh.note].filter(Boolean).join(". ");
  const out = report && (report.records_out == null ? size(report.size) : `${count(report.records_out)} ${report.unit}`);
  return el(
    "li.stage.card",
    { key: name, "data-stage": name, class: kind === "failed" && kind },
    el("div.row", el("span.number", place + 1), el("strong.title", name), text && el("span.badge", { class: kind }, text)),
    help && el("div.soft.small", help),
    el("div.flow.small", { class: !fresh && "stale" }, report?.records_in != null && el("span.soft", `${count(report.records_in)} → `), el("strong", out)),
    el("div.why.small", why),
    parameters.filter((each) => !each.advanced).map(control),
    advanced.length > 0 && el("details", el("summary", `${advanced.length} more options`), advanced.map(control)),
    el(
      "details",
      el("summary", "Command"),
      el("div", fresh && [el("pre", fresh.command), fresh.messages && el("pre.soft", fresh.messages), el("div.soft.small", `${count(batches)} ${batches === 1 ? "batch" : "batches"}, ${duration(fresh.seconds)} when computed`)]),
      button("Force a rerun", () => change(() => ({}), { asked: true, force: [name] }), "link", "Trust this stage's stored results no longer"),
    ),
  );
}

export const stageCards = () => state.pipeline.stages.map(card);
