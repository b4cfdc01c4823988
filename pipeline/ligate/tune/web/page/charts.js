// Views drawn with Plotly. Plotly reads some HTML in labels, so tools' text is escaped on the way in.

import { count, el, fill, table } from "./dom.js";

const MOST_BARS = 24;
const FEW = 10;
const PALETTE = ["#0f8a7e", "#e08a2b", "#5b7fc7", "#c4588a", "#7fa33c", "#8b6bc1", "#3aa6c9", "#b8734f"];

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const plain = (text) => String(text).replace(/[&<>]/g, (char) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[char]);
const clipped = (text) => plain(text.length > 40 ? `${text.slice(0, 39)}…` : text);

export function plot(node, traces, { xaxis, yaxis, ...layout }) {
  const axis = { automargin: true, gridcolor: colour("line"), zerolinecolor: colour("line") };
  if (!node.classList.contains("js-plotly-plot")) fill(node);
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

export function clear(node, ...content) {
  Plotly.purge(node);
  node.classList.remove("js-plotly-plot");
  node.style.height = "";
  fill(node, content);
}

/** Wilson's 95% interval for a count, on the scale of the count. */
function interval(hits, total) {
  const centre = (hits + 1.92) / (total + 3.84);
  const half = (1.96 / (total + 3.84)) * Math.sqrt((hits * (total - hits)) / total + 0.96);
  return [Math.max(hits - (centre - half) * total, 0), Math.max((centre + half) * total - hits, 0)];
}

function bars(node, series, isSample) {
  const [main] = series;
  const best = (label) => Math.max(...series.map(({ view }) => countOf(view, label)));
  const all = [...new Set(series.flatMap(({ view }) => Object.keys(view.tally)))];
  const labels = all.sort((a, b) => countOf(main.view, b) - countOf(main.view, a) || best(b) - best(a)).slice(0, MOST_BARS);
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
  const notes = [all.length > labels.length && `The ${labels.length} largest are shown.`, isSample && "Whiskers: 95% intervals for the sample."];
  return [...notes, isSample && labels.some((label) => countOf(main.view, label) < FEW) && `* Fewer than ${FEW} records back this count.`];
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
  return ["Click a ring to go into it, and the centre to come back."];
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
  return [];
}

/** Draws the first of `series` against the others, and returns notes for beneath it. */
export function draw(node, series, { isSample = false, rings = false } = {}) {
  const { view } = series[0];
  series = series.filter((each) => each.view.show === view.show);
  if (view.show === "table" && view.rows.length) {
    clear(node, el("div.scroll", table(null, view.rows)));
    return [view.rows.length >= 100 && "The first 100 rows."];
  }
  if (series.every((each) => !Object.keys(each.view.tally).length)) {
    clear(node, el("div.empty", "The last stage left nothing to show."));
    return [];
  }
  if (view.show === "taxa" && rings) return sunburst(node, view);
  return ["counts", "taxa"].includes(view.show) ? bars(node, series, isSample) : histogram(node, series);
}
