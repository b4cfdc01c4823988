// A curve over one parameter, or a heat map over two. Clicking a point adopts it.

import { colour, plain, plot, plotted } from "./charts.js";
import { el } from "./dom.js";
import { scaleOf } from "./stages.js";
import { act, current, parameters, set, state, update } from "./state.js";
import { button, duration, empty, failure, figure, numberText, select, table } from "./widgets.js";

const POINTS = 7;

const named = (name) => parameters().find((each) => each.name === name);
const quoted = (value) => (/[,"]/.test(value) || value === "" ? `"${value.replaceAll('"', '""')}"` : numberText(value));
const countOf = (text) => text.replace(/"[^"]*"/g, "x").split(",").length;

function suggestion(parameter) {
  if (parameter.choices.length) return parameter.choices.map(quoted).join(", ");
  if (["bool", "str"].includes(parameter.type)) return parameter.type === "bool" ? "false, true" : quoted(parameter.default);
  const { low, high, value } = scaleOf(parameter);
  const rough = (high - low) / (POINTS - 1) || 1;
  const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= 0.8 * rough);
  const first = Math.ceil(low / step);
  const places = Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
  return [...new Set(places.map(value))].map(numberText).join(", ");
}

function form() {
  const axisFor = (parameter) => parameter && { name: parameter.name, text: suggestion(parameter) };
  const kept = (state.axes ?? state.sweep.axes ?? []).filter((axis) => named(axis.name));
  const axes = kept.length ? kept : [axisFor(parameters().find((each) => !each.advanced && each.type !== "str") ?? parameters()[0])];
  const edit = (place, axis) => update({ axes: [0, 1].map((at) => (at === place ? axis : axes[at])).filter(Boolean) });
  const row = (place) => {
    const free = parameters().filter(({ name }) => name !== axes[1 - place]?.name).toSorted((a, b) => a.advanced - b.advanced);
    const options = [...(place ? [["", "no second parameter"]] : []), ...free.map(({ name }) => [name, name])];
    const oninput = ({ target }) => edit(place, { ...axes[place], text: target.value });
    return el(
      "p.row",
      select(`parameter ${place + 1}`, options, axes[place]?.name ?? "", (name) => edit(place, axisFor(named(name)))),
      axes[place] && el("input", { value: axes[place].text, size: 46, "aria-label": `values ${place + 1}`, title: "Put a value that holds a comma in double quotes", oninput }),
    );
  };
  const runs = axes.reduce((product, axis) => product * countOf(axis.text), 1);
  const stages = current()?.result.stages ?? [];
  const seconds = stages.slice(stages.findIndex((stage) => axes.some((axis) => axis.name.startsWith(`${stage.name}.`)))).reduce((sum, stage) => sum + stage.seconds, 0);
  const cost = `${runs} runs on ${state.config.sample ? "this sample" : "everything"}${stages.length ? `, about ${duration(runs * seconds)}` : ""}`;
  const { phase, points, count } = state.sweep;
  const control = phase === "running" ? [button("Stop", () => act("stop", { job: "sweep" }), "primary"), `${points.length} of ${count} done`] : [button("Sweep", () => act("sweep", { axes }), "primary"), cost];
  return [row(0), row(1), el("p.row", control[0], el("span.soft", control[1]))];
}

function draw(node, points, shown, isCurrent, adopt) {
  const names = Object.keys(points[0].settings);
  const [xs, ys] = names.map((name) => [...new Set(points.map((point) => point.settings[name]))]);
  const at = (x, y) => points.find(({ settings }) => settings[names[0]] === x && (!ys || settings[names[1]] === y));
  const label = (point) => (!point ? "" : point.error ? "failed" : figure(shown, point.figures[shown]));
  const axis = (name, values) => ({ title: { text: plain(name) }, tickvals: values.map((_, place) => place), ticktext: values.map((value) => plain(numberText(value))), zeroline: false, showgrid: !ys });
  if (ys) {
    const grid = (read) => ys.map((y) => xs.map((x) => read(at(x, y))));
    const colorscale = [[0, colour("tint")], [1, colour("accent")]];
    const trace = { type: "heatmap", z: grid((point) => point?.figures[shown] ?? null), text: grid(label), texttemplate: "%{text}", hoverinfo: "text", colorscale, showscale: false, xgap: 2, ygap: 2 };
    plot(node, [trace], { height: 340, xaxis: axis(names[0], xs), yaxis: axis(names[1], ys) });
  } else {
    const marker = { size: points.map((point) => (isCurrent(point) ? 17 : 10)), symbol: points.map((point) => (isCurrent(point) ? "diamond" : "circle")), opacity: 1 };
    const trace = { type: "scatter", mode: "lines+markers", y: points.map((point) => point.figures[shown] ?? null), hovertext: points.map(label), hoverinfo: "text", marker, line: { color: colour("accent") } };
    plot(node, [trace], { height: 340, xaxis: axis(names[0], xs), yaxis: { title: { text: shown } } });
  }
  node.removeAllListeners("plotly_click");
  node.on("plotly_click", ({ points: [{ x, y }] }) => at(xs[x], ys?.[y]) && adopt(at(xs[x], ys?.[y])));
}

function results({ points, stale }) {
  const names = Object.keys(points[0].settings);
  const figures = [...new Set(points.flatMap((point) => Object.keys(point.figures)))];
  const shown = [state.sweptFigure, "F1", "value", figures[0]].find((name) => figures.includes(name));
  const values = stale ? null : current()?.result.values;
  const isCurrent = (point) => Boolean(values) && names.every((name) => point.settings[name] === values[name]);
  const adopt = (point) => set(point.settings);
  const row = (point) => [
    ...names.map((name) => numberText(point.settings[name])),
    ...figures.map((name) => figure(name, point.figures[name])),
    point.error ? el("details", el("summary.refusal", "✕ failed"), el("pre", point.error)) : isCurrent(point) ? el("strong.small", "current") : button("Adopt", () => adopt(point), "link"),
  ];
  return [
    stale && el("div.notice", "Out of date: other settings, the sample or a file have changed since this sweep. Adopting a point sets only the swept values."),
    el(
      "div",
      { class: stale && "faded" },
      shown && el("p.row", "Show", select("figure", figures.map((name) => [name, name]), shown, (name) => update({ sweptFigure: name })), el("span.soft", "Click a point to adopt it.")),
      shown && plotted([points, shown, values], (node) => draw(node, points, shown, isCurrent, adopt)),
      table([...names.map((name) => name.split(".")[1].replaceAll("_", " ")), ...figures, ""], points.map(row)),
    ),
  ];
}

export function sweepPanel() {
  if (!parameters().length) return empty("This pipeline declares no parameters.");
  return [form(), state.sweep.error && failure(state.sweep.error), state.sweep.points?.length > 0 && results(state.sweep)];
}
