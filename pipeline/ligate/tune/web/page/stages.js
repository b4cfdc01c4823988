// A card for each stage: controls made from the declared types, and what the stage did in the last run.

import { $, count, duration, el, fill, numberText, select, size } from "./dom.js";
import { on, set, state, tell, valueOf } from "./state.js";

const SLIDER_STEPS = 240;
let cards = new Map();
let controls = new Map();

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
  const commit = (value) => set({ [name]: value });
  const refusal = el("div.refusal", { role: "alert" });
  let field, slider, scale;
  const refuse = (reason) => {
    fill(refusal, reason);
    field.setAttribute("aria-invalid", Boolean(reason));
  };
  if (choices.length) {
    field = select(name, choices.map((each) => [each, numberText(each)]), null, () => commit(field.value));
  } else if (type === "bool") {
    field = el("input", { type: "checkbox", role: "switch", onchange: () => commit(field.checked) });
  } else {
    const onchange = () => {
      const reason = refusalOf(parameter, field.value);
      reason ? refuse(reason) : commit(field.value);
    };
    field = el(type === "str" ? "input.text" : "input", { spellcheck: "false", onchange });
    if (type !== "str" && !parameter.advanced) {
      scale = scaleOf(parameter);
      const chosen = () => numberText(scale.value(Number(slider.value)));
      const range = { type: "range", min: scale.low, max: scale.high, step: scale.step, "aria-label": `${name} slider` };
      slider = el("input", { ...range, oninput: () => (field.value = chosen()), onchange: () => commit(chosen()) });
    }
  }
  field.id = name;
  const title = `Back to ${numberText(parameter.default)}`;
  const reset = el("button.link", { title, onclick: () => commit(parameter.default) }, "reset");
  const label = el("label", { for: name, title: help }, name.split(".")[1].replaceAll("_", " "));
  const node = el("div.control", el("span", label, reset), field, slider, refusal);
  const show = () => {
    const given = valueOf(parameter);
    const value = type === "str" || type === "bool" || Number.isNaN(Number(given)) ? given : Number(given);
    const isChanged = String(value) !== String(parameter.default);
    if (field.type === "checkbox") field.checked = String(value) === "true";
    else field.value = choices.length ? value : numberText(value);
    if (slider) slider.value = scale.place(value);
    node.classList.toggle("changed", isChanged);
    reset.hidden = !isChanged;
    refuse("");
  };
  controls.set(name, { show, refuse });
  return node;
}

function card(stage, place) {
  const parts = { badge: el("span.badge"), flow: el("div.flow.small"), why: el("div.why.small"), more: el("div") };
  const advanced = stage.parameters.filter((each) => each.advanced);
  const rerun = { title: "Trust this stage's stored results no longer", onclick: () => tell("force", stage.name) };
  parts.node = el(
    "li.stage.card",
    { "data-stage": stage.name },
    el("div.row", el("span.number", place + 1), el("strong.title", stage.name), parts.badge),
    stage.help && el("div.soft.small", stage.help),
    parts.flow,
    parts.why,
    stage.parameters.filter((each) => !each.advanced).map(control),
    advanced.length > 0 && el("details", el("summary", `${advanced.length} more options`), advanced.map(control)),
    el("details", el("summary", "Command"), parts.more, el("button.link", rerun, "Force a rerun")),
  );
  cards.set(stage.name, parts);
  return parts.node;
}

function mark(name, kind, text) {
  const { badge, node } = cards.get(name);
  badge.className = `badge ${kind}`;
  fill(badge, text);
  node.classList.toggle("failed", kind === "failed");
}

function showReport(report) {
  const { flow, why, more } = cards.get(report.name);
  const batches = report.computed + report.reused;
  if (!report.computed) mark(report.name, "reused", "✓ reused");
  else mark(report.name, "ran", report.reused ? `ran ${report.computed} of ${batches} batches` : `ran ${duration(report.seconds)}`);
  const out = report.records_out == null ? size(report.size) : `${count(report.records_out)} ${report.unit}`;
  fill(flow, report.records_in != null && el("span.soft", `${count(report.records_in)} → `), el("strong", out));
  fill(why, [report.reason && report.reason !== "first run" && `Ran because: ${report.reason}`, report.note].filter(Boolean).join(". "));
  const cost = `${count(batches)} ${batches === 1 ? "batch" : "batches"}, ${duration(report.seconds)} when computed`;
  fill(more, el("pre", report.command), report.messages && el("pre.soft", report.messages), el("div.soft.small", cost));
}

on("pipeline", () => {
  [cards, controls] = [new Map(), new Map()];
  fill($("stages"), state.pipeline.stages.map(card));
});
on("configured", () => controls.forEach((each) => each.show()));
on("started", () => cards.forEach(({ flow, why }) => [flow, why].forEach((node) => node.classList.add("stale"))));
on("progress", ({ stages, activity }) => {
  const at = stages.findIndex((report) => report.name === activity);
  stages.forEach((report, place) => {
    if (place < at) showReport(report);
    else if (report.computed || place === at) mark(report.name, "running", "running…");
    else if (report.reused) mark(report.name, "reused", "✓ reusing");
    else mark(report.name, "", "waiting");
  });
});
on("result", ({ result }) => {
  result.stages.forEach(showReport);
  cards.forEach(({ flow, why }) => [flow, why].forEach((node) => node.classList.remove("stale")));
});
on("failed", (error) => {
  cards.forEach((_, name) => (name === error.stage ? mark(name, "failed", "✕ failed") : mark(name, "", "")));
  controls.get(error.parameter)?.refuse(error.reason);
});
