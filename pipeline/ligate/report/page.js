"use strict";
// Draws the report. Names from the run reach the page only as text nodes, or escaped for Plotly.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const COLOURS = ["#2a6fbb", "#e08a1e", "#2f9e6e", "#8e5bb5", "#c9475b", "#6b7785"];
const SHARES = { computing: COLOURS[2], waiting: COLOURS[1], starting: COLOURS[3], idle: "#c4cad2" };
const COUNTS = {
  reads: "records, with secondary and supplementary ones",
  bases: "bases (an estimate)",
  duplicates: "primary duplicates",
  variants: "records with a variant",
  snvs: "records with an SNV",
  indels: "records with an indel",
};
const MOST_CONTIGS = 30;
const BOUNDS = { computing: "CPU", waiting: "waiting", starting: "start-up", idle: "too few tasks" };

const count = (value) => value.toLocaleString("en");
const rounded = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const money = (value) => `${value > 0 && value < 1e-6 ? "< 0.000001" : rounded(value)} ${report.prices.currency}`;
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const labelOf = (key) => ({ snvs: "SNVs", ti_tv: "Ti/Tv", het_hom: "het/hom" })[key] ?? key.replaceAll("_", " ");
const column = (rows, key) => rows.map((row) => row[key]);

function duration(seconds) {
  if (seconds < 120) return `${rounded(seconds)} s`;
  return seconds < 7200 ? `${rounded(seconds / 60)} min` : `${rounded(seconds / 3600)} h`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${rounded(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function table(id, titles, rows) {
  const line = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  byId(id).append(line("th", titles), ...rows.map((cells) => line("td", cells)));
}

function chart(id, traces, xTitle, yTitle, { xaxis, yaxis, height = 260, ...layout } = {}) {
  byId(id).textContent = "";
  const axis = (text, more) => ({ title: { text, standoff: 6 }, automargin: true, gridcolor: "#eceef1", ...more });
  // Where it is narrow, a legend's entries wrap, and each row needs room.
  const names = traces.reduce((sum, trace) => sum + (trace.name?.length ?? 0) * 7 + 50, 0);
  const rows = traces.length > 1 && names > byId(id).clientWidth - 20 ? Math.ceil(traces.length / 2) : 0;
  const base = {
    height: height + 20 * rows,
    margin: { t: 30 + 20 * rows, r: 10, b: 40, l: 50 },
    font: { family: "system-ui, sans-serif" },
    colorway: COLOURS,
    legend: { orientation: "h", xref: "container", x: 0, yref: "container", y: 1, yanchor: "top", traceorder: "normal" },
    xaxis: axis(xTitle, xaxis),
    yaxis: axis(yTitle, yaxis),
  };
  Plotly.newPlot(id, traces, { ...base, ...layout }, { responsive: true, displayModeBar: false });
}

const bars = (name, y, x, more) => ({ type: "bar", orientation: "h", name, x, y, ...more });
const DOWNWARDS = { type: "category", autorange: "reversed", ticksuffix: " " };

function drawHeadline() {
  const { counts, results, driver } = report;
  document.title = byId("title").textContent = `ligate ${report.command}`;
  byId("subtitle").textContent =
    `Started ${report.started} · engine: ${report.engine} · workers: ${report.workers} · ligate ${report.ligate}`;
  const quality = results.qualities?.overall;
  const figures = [
    ["Time", report.seconds, duration],
    ["Cost", report.cost.total, (value) => money(Number(value.toPrecision(2)))],
    ["Records", counts.reads, count],
    ["Duplicates", results.duplicate_rate, (rate) => `${rounded(100 * rate)}%`, "of the mapped reads"],
    ["Base quality", quality, ({ before, after }) => `${before.toFixed(1)} → ${after.toFixed(1)}`, "of the mean error rate"],
    ["Variants", counts.variants, count, "records"],
    ["Ti/Tv", results.ti_tv, (ratio) => ratio.toFixed(2)],
    ["Through the driver", driver.bytes_read + driver.bytes_written, size],
  ];
  for (const [name, value, format, meaning] of figures.filter(([, value]) => value != null)) {
    const figure = element("div", name, element("b", format(value)), element("small", meaning ?? ""));
    figure.className = "figure";
    byId("figures").append(figure);
  }
}

/** A series without its long tail: the last `share` of its counts. */
function withoutTail([xs, ys], share) {
  let left = ys.reduce((sum, y) => sum + y, 0) * (1 - share);
  const end = ys.findIndex((y) => (left -= y) <= 0) + 1 || ys.length;
  return { x: xs.slice(0, end), y: ys.slice(0, end) };
}

function drawQc() {
  const { qc } = report.results;
  if (!qc) return byId("qc").remove();
  const draw = (id, traces, ...rest) => (traces.some((trace) => trace.x.length) ? chart(id, traces, ...rest) : byId(id).remove());
  byId("sex").textContent = `Sex: ${qc.summary.sex ?? "unknown"}, since ${qc.sex_evidence}.`;
  const [depths, bases] = qc.bases_by_depth;
  const covered = depths[0] === 0 ? [depths.slice(1), bases.slice(1)] : [depths, bases];
  const bare = depths[0] === 0 ? ` (${count(bases[0])} bases have no read)` : "";
  draw("depths", [{ type: "bar", ...withoutTail(covered, 0.001) }], `depth${bare}`, `bases of the ${qc.coverage_of}`);
  const [names, means] = qc.mean_depth_by_contig.map((values) => values.slice(0, MOST_CONTIGS));
  const title = qc.mean_depth_by_contig[0].length > MOST_CONTIGS ? `the first ${MOST_CONTIGS} contigs` : "contig";
  draw("contigs", [{ type: "bar", x: names.map(plain), y: means }], title, "mean depth", { xaxis: { type: "category" } });
  const inserts = Object.entries(qc.pairs_by_insert_size).map(([name, series]) => ({ name, mode: "lines", ...withoutTail(series, 0.001) }));
  draw("inserts", inserts, "insert size", "pairs", { yaxis: { rangemode: "tozero" } });
  draw("substitutions", [{ type: "bar", x: Object.keys(qc.substitutions), y: Object.values(qc.substitutions) }], "substitution", "alleles");
  draw("indel_lengths", [{ type: "bar", x: qc.indels_by_length[0], y: qc.indels_by_length[1] }], "indel length; deletions are negative", "alleles");
  const shown = (value) => (typeof value === "number" ? value.toLocaleString("en", { maximumFractionDigits: 2 }) : (value ?? "–"));
  table("qc_figures", ["Figure", ""], Object.entries(qc.summary).map(([name, value]) => [labelOf(name), shown(value)]));
}

function drawTimeline() {
  const processes = [...new Set(report.stages.flatMap((stage) => column(stage.tasks, "process")))].sort();
  const traces = report.stages.map((stage) => {
    const spans = [{ ...stage, process: "stages" }, ...stage.tasks];
    return bars(plain(stage.name), column(spans, "process").map(plain), column(spans, "seconds"), {
      base: column(spans, "start"),
      customdata: spans.map((span) => `${duration(span.seconds)}, of which CPU ${duration(span.cpu_seconds)}`),
      hovertemplate: "%{customdata}",
      marker: { line: { color: "white", width: spans.length < 300 ? 1 : 0 } },
    });
  });
  chart("timeline", traces, "seconds", "", {
    barmode: "overlay",
    showlegend: true,
    height: Math.min(700, 130 + 26 * processes.length),
    xaxis: { range: [0, report.seconds] },
    yaxis: { ...DOWNWARDS, categoryarray: ["stages", ...processes.map(plain)] },
  });
}

function drawStages() {
  const { stages, driver } = report;
  const moved = (row) => [row.bytes_read, row.bytes_exchanged ?? 0, row.bytes_written, row.bytes_copied].map(size);
  const peak = (tasks) => size(tasks.reduce((most, task) => Math.max(most, task.peak_memory), 0));
  const tasks = (stage) => count(stage.tasks.length) + (stage.resumed_tasks ? ` (${stage.resumed_tasks} resumed)` : "");
  const times = (row) => [duration(row.seconds), duration(row.cpu_seconds)];
  table(
    "stages",
    ["Stage", "Tasks", "Time", "CPU", "Peak memory", "Read", "Exchanged", "Written", "Copied in store", "Bound by"],
    [
      ...stages.map((one) => [one.name, tasks(one), ...times(one), peak(one.tasks), ...moved(one), BOUNDS[one.bound_by] ?? ""]),
      ["driver", "", ...times(driver), peak([driver]), ...moved(driver), ""],
    ],
  );
  const names = stages.map((stage, index) => `${index + 1}. ${plain(stage.name)}`);
  const layout = { height: 110 + 36 * stages.length, barmode: "stack", yaxis: DOWNWARDS };
  const shares = Object.entries(SHARES).map(([name, color]) =>
    bars(name, names, stages.map((stage) => stage.shares[name]), { marker: { color } }));
  chart("shares", shares, "workers' time", "", { ...layout, xaxis: { tickformat: ".0%" } });
  const bytes = ["read", "exchanged", "written"].map((kind) => bars(kind, names, column(stages, `bytes_${kind}`)));
  chart("bytes", bytes, "bytes", "", { ...layout, xaxis: { tickformat: "~s" } });
}

function drawResources() {
  if (!report.samples.length) return byId("resources").remove();
  const titles = {
    busy_cores: "busy cores",
    memory: "memory, bytes",
    disk_bytes_per_second: "disk, bytes/s",
    network_bytes_per_second: "network, bytes/s",
  };
  for (const [key, title] of Object.entries(titles)) {
    const trace = { x: column(report.samples, "time"), y: column(report.samples, key), fill: "tozeroy" };
    chart(key, [trace], "seconds", title, {
      height: 170,
      margin: { t: 8, r: 10, b: 36, l: 60 },
      xaxis: { range: [0, report.seconds] },
      yaxis: { rangemode: "nonnegative", tickformat: key === "busy_cores" ? "" : "~s" },
    });
  }
}

function drawQualities() {
  const { qualities } = report.results;
  if (!qualities) return byId("qualities").remove();
  const points = (rows, x, y, name, mode, color) =>
    ({ x: column(rows, x), y: column(rows, y), name, mode, marker: { color, size: rows.length > 99 ? 4 : 8 } });
  const rows = qualities.by_reported_quality;
  const top = Math.max(...column(rows, "before"), ...column(rows, "after")) + 2;
  const exact = { x: [0, top], y: [0, top], name: "exact", mode: "lines", line: { color: SHARES.idle, dash: "dot" } };
  const stated = ["before", "after"].map((when, at) => points(rows, when, "observed", when, "markers", COLOURS[1 - at]));
  chart("by_quality", [...stated, exact], "stated quality", "observed quality");
  const cycles = [["observed", "markers", COLOURS[5]], ["before", "lines", COLOURS[1]], ["after", "lines", COLOURS[0]]];
  const traces = cycles.map(([key, mode, color]) => points(qualities.by_cycle, "cycle", key, key, mode, color));
  chart("by_cycle", traces, "cycle", "mean quality");
}

function drawCost() {
  const { cost, prices, traffic } = report;
  const [operations, counts] = [Object.keys(traffic.requests), Object.values(traffic.requests)];
  if (operations.length) {
    const layout = { height: 70 + 24 * operations.length, margin: { t: 4, r: 10, b: 40 }, yaxis: DOWNWARDS };
    chart("requests", [bars("requests", operations, counts, { text: counts.map(count) })], "requests", "", layout);
  }
  const requests = `${prices.write_requests_per_1000} per 1,000 writes, ${prices.read_requests_per_1000} reads`;
  table("cost", ["Item", `Price, ${prices.currency}`, "Cost"], [
    ["Machines", `${prices.machine_per_hour} an hour for ${prices.machine_cores} cores`, money(cost.machines)],
    ["Disks", `${prices.disk_per_gigabyte_month} a GB-month, ${prices.disk_gigabytes} GB each`, money(cost.disks)],
    ["Storage", `${prices.storage_per_gigabyte_month} a GB-month, during the run`, money(cost.storage)],
    ["Requests", requests, money(cost.requests)],
    ["Total", "", money(cost.total)],
  ]);
}

function drawProjection() {
  const { projection, prices } = report;
  if (!projection) return;
  byId("assumptions").textContent = [
    `This run's work times ${rounded(projection.scale)} is ${rounded(projection.core_hours)} core-hours.`,
    `Nodes have ${prices.machine_cores} cores as fast as this run's, take ${prices.machine_startup_seconds} s to start,`,
    "and meet reads no harder than these. The store is taken never to throttle.",
    ...projection.caveats,
  ].join(" ");
  const rows = projection.by_nodes;
  const x = column(rows, "nodes");
  const traces = [
    { x, y: rows.map((row) => row.seconds / 60), name: "minutes", line: { dash: "dash" } },
    { x, y: column(rows, "cost"), name: plain(prices.currency), line: { dash: "dash" } },
  ];
  const layout = { height: 330, xaxis: { type: "log", tickvals: x }, yaxis: { type: "log", dtick: 1 } };
  chart("scaling", traces, "nodes", `minutes, and ${plain(prices.currency)}`, layout);
  table("nodes", ["Nodes", "Time", "Cost"], rows.map((row) => [count(row.nodes), duration(row.seconds), money(row.cost)]));
}

function drawFiles() {
  const inputs = Object.entries(report.inputs).map(([url, bytes]) => [url, `input, ${size(bytes)}`]);
  table("files", ["File", ""], [...inputs, ...report.outputs.map((url) => [url, "output"])]);
  const counts = Object.entries(report.counts).map(([name, value]) => [COUNTS[name] ?? labelOf(name), count(value)]);
  table("counts", ["Count", ""], counts);
}

for (const draw of [drawHeadline, drawQc, drawTimeline, drawStages, drawResources, drawQualities, drawCost, drawProjection, drawFiles]) {
  draw();
}
