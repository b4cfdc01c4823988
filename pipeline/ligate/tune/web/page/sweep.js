// A curve over one parameter, or a heat map over two. Clicking a point adopts it.

import { clear, colour, plain, plot } from "./charts.js";
import { $, duration, el, figure, fill, numberText, select, table } from "./dom.js";
import { scaleOf } from "./stages.js";
import { ask, call, on, parameters, set, state } from "./state.js";

const POINTS = 7;
const [form, cost, choice, chart, list] = ["div", "span.soft", "p.row", "div.chart", "div"].map((name) => el(name));
const start = el("button.primary", { onclick: () => (isRunning ? call("stop_sweep") : sweep()) }, "Sweep");
fill($("sweep"), form, el("p.row", start, cost), choice, chart, list);

let axes = []; // { name, text }
let swept = null; // { config, names, points }
let shownFigure = null;
let isRunning = false;

const named = (name) => parameters().find((each) => each.name === name);
const valuesOf = ({ text }) => text.split(",").map((each) => each.trim()).filter(Boolean);
const inUse = () => axes.filter((axis) => axis.name);

function suggestion(parameter) {
  if (!parameter) return "";
  if (parameter.choices.length) return parameter.choices.join(", ");
  if (["bool", "str"].includes(parameter.type)) return parameter.type === "bool" ? "false, true" : parameter.default;
  const { low, high, value } = scaleOf(parameter);
  const rough = (high - low) / (POINTS - 1) || 1;
  const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= 0.8 * rough);
  const first = Math.ceil(low / step);
  const places = Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
  return [...new Set(places.map(value))].map(numberText).join(", ");
}

function renderForm() {
  const options = parameters().toSorted((a, b) => a.advanced - b.advanced).map(({ name }) => [name, name]);
  const row = (axis, place) => {
    const choose = ({ target }) => (Object.assign(axis, { name: target.value, text: suggestion(named(target.value)) }), renderForm());
    const oninput = ({ target }) => ((axis.text = target.value), renderCost());
    return el(
      "p.row",
      select(`parameter ${place + 1}`, place ? [["", "no second parameter"], ...options] : options, axis.name, choose),
      axis.name && el("input", { value: axis.text, size: 46, "aria-label": `values ${place + 1}`, oninput }),
    );
  };
  fill(form, options.length ? axes.map(row) : el("div.empty", "This pipeline declares no parameters."));
  start.hidden = !options.length;
  renderCost();
}

function renderCost() {
  const runs = inUse().reduce((product, axis) => product * valuesOf(axis).length, 1);
  const stages = state.latest?.result.stages ?? [];
  const first = stages.findIndex((stage) => inUse().some((axis) => axis.name.startsWith(`${stage.name}.`)));
  const seconds = stages.slice(first).reduce((sum, stage) => sum + stage.seconds, 0);
  fill(cost, first >= 0 && `${runs} runs on this sample, up to about ${duration(runs * seconds)}`);
}

async function sweep() {
  const mine = (swept = { config: structuredClone(state.config), names: inUse().map((axis) => axis.name), points: [] });
  const values = Object.fromEntries(inUse().map((axis) => [axis.name, valuesOf(axis)]));
  isRunning = true;
  fill(start, "Stop");
  await ask("sweep", { ...mine.config, axes: values }, (point) => (mine.points.push(point), render()));
  isRunning = false;
  fill(start, "Sweep");
}

function render() {
  if (!swept?.points.length || $("sweep").hidden) return;
  const { names, points, config } = swept;
  const figures = Object.keys(points[0].figures);
  if (!figures.includes(shownFigure)) shownFigure = figures.includes("F1") ? "F1" : figures[0];
  const pick = select("figure", figures.map((name) => [name, name]), shownFigure, ({ target }) => ((shownFigure = target.value), render()));
  fill(choice, "Show", pick, el("span.soft", "Click a point to adopt it."));
  const adopt = (point) => set({ ...Object.fromEntries(parameters().map((each) => [each.name, each.default])), ...config.settings, ...point.settings });
  const isAdopted = (point) => names.every((name) => point.settings[name] === state.latest?.result.values[name]);
  const [xs, ys] = names.map((name) => [...new Set(points.map((point) => point.settings[name]))]);
  const at = (x, y) => points.find(({ settings }) => settings[names[0]] === x && (!ys || settings[names[1]] === y));
  const axis = (name, values) => ({ title: { text: plain(name) }, tickvals: values.map((_, place) => place), ticktext: values.map((value) => plain(numberText(value))), zeroline: false });
  if (ys) {
    const z = ys.map((y) => xs.map((x) => at(x, y)?.figures[shownFigure] ?? null));
    const text = z.map((row) => row.map((value) => (value == null ? "" : figure(shownFigure, value))));
    const colorscale = [[0, colour("tint")], [1, colour("accent")]];
    const trace = { type: "heatmap", z, text, texttemplate: "%{text}", hoverinfo: "text", colorscale, showscale: false, xgap: 2, ygap: 2 };
    plot(chart, [trace], { height: 340, xaxis: { ...axis(names[0], xs), showgrid: false }, yaxis: { ...axis(names[1], ys), showgrid: false } });
  } else {
    const y = points.map((point) => point.figures[shownFigure]);
    const marker = { size: points.map((point) => (isAdopted(point) ? 17 : 10)), symbol: points.map((point) => (isAdopted(point) ? "diamond" : "circle")), opacity: 1 };
    const trace = { type: "scatter", mode: "lines+markers", y, hovertext: y.map((value) => figure(shownFigure, value)), hoverinfo: "text", marker, line: { color: colour("accent") } };
    plot(chart, [trace], { height: 340, xaxis: axis(names[0], xs), yaxis: { title: { text: shownFigure } } });
  }
  chart.removeAllListeners("plotly_click");
  chart.on("plotly_click", ({ points: [{ x, y }] }) => at(xs[x], ys?.[y]) && adopt(at(xs[x], ys?.[y])));
  const row = (point) => [
    ...names.map((name) => numberText(point.settings[name])),
    ...figures.map((name) => figure(name, point.figures[name])),
    isAdopted(point) ? el("strong.small", "current") : el("button.link", { onclick: () => adopt(point) }, "Adopt"),
  ];
  fill(list, table([...names, ...figures, ""], points.map(row)));
}

on("pipeline", () => {
  const first = parameters().find((each) => !each.advanced && each.type !== "str") ?? parameters()[0];
  axes = [{ name: first?.name, text: suggestion(first) }, { name: "", text: "" }];
  swept = null;
  [choice, list].forEach((node) => fill(node));
  clear(chart);
  renderForm();
});
on("result", () => (renderCost(), render()));
on("shown sweep", render);
