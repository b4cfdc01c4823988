// Views drawn with Plotly. Plotly reads some HTML in labels, so tools' text is escaped on the way in.

import { el } from "./dom.js";
import { state } from "./state.js";
import { count, empty, table } from "./widgets.js";

const MOST_BARS = 24;
const FEW = 10;
const PALETTE = ["#0f8a7e", "#e08a2b", "#5b7fc7", "#c4588a", "#7fa33c", "#8b6bc1", "#3aa6c9", "#b8734f"];

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const plain = (text) => String(text).replace(/[&<>]/g, (char) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[char]);
const clipped = (text) => plain(text.length > 40 ? `${text.slice(0, 39)}…` : text);

export function plot(node, traces, { xaxis, yaxis, ...layout }) {
  const axis = { automargin: true, gridcolor: colour("line"), zerolinecolor: colour("line") };
  node.style.height = `${layout.height ?? 400}px`;
  const look = {
    height: 400,
    margin: { l: 10, r: 16, t: 10, b: 10 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", size: 12, color: colour("ink") },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    showlegend: traces.length > 1,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  };
  return Plotly.react(node, traces, look, { displayModeBar: false, responsive: true });
}

/** An element that `draw` fills, again whenever one of the things that it is `of` is another. */
export const plotted = (of, draw) => el("div.chart", { key: "chart" }, el("div", { draw, of: [...of, state.isDark] }));

/** Wilson's 95% interval for a count, on the scale of the count. */
function interval(hits, total) {
  const centre = (hits + 1.92) / (total + 3.84);
  const half = (1.96 / (total + 3.84)) * Math.sqrt((hits * (total - hits)) / total + 0.96);
  return [Math.max(hits - (centre - half) * total, 0), Math.max((centre + half) * total - hits, 0)];
}

function labelsOf(series) {
  const best = (label) => Math.max(...series.map(({ view }) => countOf(view, label)));
  const all = [...new Set(series.flatMap(({ view }) => Object.keys(view.tally)))];
  return all.sort((a, b) => countOf(series[0].view, b) - countOf(series[0].view, a) || best(b) - best(a));
}

function bars(node, series, labels, isSample) {
  const [main] = series;
  const traces = series.map(({ view, name }, place) => {
    const counts = labels.map((label) => countOf(view, label));
    const errors = counts.map((hits) => interval(hits, view.total));
    const describe = (hits) => `${count(hits)} (${((100 * hits) / (view.total || 1)).toFixed(1)}%)`;
    return {
      type: "bar",
      orientation: "h",
      name: plain(name),
      y: labels.map((_, row) => row),
      x: counts,
      marker: { color: colour(place ? "second" : "accent"), opacity: place ? 0.6 : 1, cornerradius: 3 },
      hovertext: labels.map((label, row) => `${plain(label)}<br>${plain(name)}: ${describe(counts[row])}`),
      hoverinfo: "text",
      error_x: {
        visible: isSample && !place && view.total > 0,
        array: errors.map((each) => each[1]),
        arrayminus: errors.map((each) => each[0]),
        color: colour("soft"),
        thickness: 1,
        width: 2,
      },
    };
  });
  const short = (label) => clipped(main.view.show === "taxa" ? label.split(main.view.separator).at(-1) : label);
  const values = labels.map((label, row) => {
    const [now, then] = series.map(({ view }) => countOf(view, label));
    const delta = then != null && now !== then ? `  (${now > then ? "+" : "−"}${count(Math.abs(now - then))})` : "";
    const text = `${count(now)}${isSample && now < FEW ? "*" : ""}${delta}`;
    return { xref: "paper", x: 1, xanchor: "left", xshift: 6, y: row, text, showarrow: false };
  });
  plot(node, traces, {
    height: 70 + labels.length * (series.length > 1 ? 29 : 27),
    margin: { l: 10, r: series.length > 1 ? 110 : 64, t: 10, b: 10 },
    bargap: 0.28,
    annotations: values,
    xaxis: { rangemode: "tozero" },
    yaxis: { tickvals: labels.map((_, row) => row), ticktext: labels.map(short), ticksuffix: " ", ticklabelstandoff: 6, range: [labels.length - 0.5, -0.5], showgrid: false, zeroline: false, fixedrange: true },
  });
}

const countOf = (view, label) => (Object.hasOwn(view.tally, label) ? view.tally[label] : 0);

function sunburst(node, { tally, separator }) {
  const nodes = new Map();
  for (const [label, value] of Object.entries(tally)) {
    let parent = "";
    for (const rank of label.split(separator).map((each) => each.trim()).filter(Boolean)) {
      const id = `${parent}/${rank}`;
      if (!nodes.has(id)) nodes.set(id, { parent, rank, value: 0 });
      nodes.get(id).value += value;
      parent = id;
    }
  }
  // Colours start at the first level that branches, and follow names, so that they stay put from run to run.
  const depth = (id) => (nodes.get(id).parent ? 1 + depth(nodes.get(id).parent) : 0);
  const level = [...nodes.keys()].filter((id) => depth(id) === 0).length > 3 ? 0 : 1;
  const branches = [...nodes.keys()].filter((id) => depth(id) === level).sort();
  const tint = (id) => (depth(id) > level ? tint(nodes.get(id).parent) : (PALETTE[branches.indexOf(id) % PALETTE.length] ?? "#64777d"));
  const all = [...nodes.values()];
  const trace = {
    type: "sunburst",
    ids: [...nodes.keys()],
    parents: all.map((each) => each.parent),
    labels: all.map((each) => plain(each.rank).replace(" ", "<br>")),
    values: all.map((each) => each.value),
    branchvalues: "total",
    insidetextorientation: "auto",
    marker: { colors: [...nodes.keys()].map(tint), line: { color: colour("card"), width: 1 } },
    hovertemplate: "%{label}<br>%{value:,} (%{percentRoot:.1%})<extra></extra>",
  };
  plot(node, [trace], { height: 580 });
}

function histogram(node, series) {
  const isQuality = series[0].view.show === "variants";
  const traces = series.map(({ view, name }, place) => ({
    type: "histogram",
    name: plain(name),
    x: Object.keys(view.tally).map(Number),
    y: Object.values(view.tally),
    histfunc: "sum",
    nbinsx: 50,
    bingroup: "all",
    marker: { color: colour(place ? "second" : "accent"), opacity: place ? 0.6 : 1, cornerradius: 2 },
  }));
  const title = isQuality ? "QUAL" : series[0].view.show === "lengths" ? "length" : "value";
  plot(node, traces, {
    barmode: "group",
    bargap: 0.08,
    xaxis: { title: { text: title }, rangemode: isQuality ? "tozero" : "normal" },
    yaxis: { title: { text: isQuality ? "variants" : "records" } },
  });
}

/** The first of `views` against the others, with notes beneath. */
export function chart(views, { isSample = false, rings = false, notes = [] } = {}) {
  const { view } = views[0];
  const series = views.filter((each) => each?.view.show === view.show);
  const drawing = (draw) => plotted([view, series[1]?.view, series[1]?.name, rings], draw);
  const noted = (body, ...more) => el("div", body, el("p.soft.small", [...more, view.note, ...notes].filter(Boolean).join(" ")));
  if (view.rows.length) return noted(el("div.scroll", table(null, view.rows)));
  if (series.every((each) => !Object.keys(each.view.tally).length)) return noted(empty(view.figures.bytes ? "The last stage's output is not text, so it cannot be shown." : "The last stage left nothing to show."));
  if (view.show === "taxa" && rings) return noted(drawing((node) => sunburst(node, view)), "Click a ring to go into it, and the centre to come back.");
  if (!["counts", "taxa"].includes(view.show)) return noted(drawing((node) => histogram(node, series)));
  const all = labelsOf(series);
  const labels = all.slice(0, MOST_BARS);
  return noted(
    drawing((node) => bars(node, series, labels, isSample)),
    all.length > labels.length && `The ${labels.length} largest are shown.`,
    isSample && "Whiskers: 95% intervals for the sample.",
    isSample && labels.some((label) => countOf(view, label) < FEW) && `* Fewer than ${FEW} records back this count.`,
  );
}
