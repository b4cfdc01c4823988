// What exactly made the result, and ways to take it away.

import { $, count, el, fill, save, table } from "./dom.js";
import { ask, on, state, versionOf } from "./state.js";

const EXPORTS = [
  ["script", "sh", "Shell script"],
  ["toml", "toml", "Pipeline file"],
  ["json", "json", "Provenance as JSON"],
];

function render() {
  const result = state.latest?.result;
  const version = result && versionOf(result.version);
  if (!version) return fill($("provenance"), el("div.empty", "There is no result yet."));
  const { input, digest, stages } = version.provenance;
  const exporter = ([kind, extension, title]) => {
    const onclick = async () => {
      const answer = await ask("export", { version: version.number, kind });
      if (answer) save(`v${version.number}.${extension}`, answer.text);
    };
    return el("button", { onclick }, title);
  };
  const verdicts = el("span.row");
  const check = async () => {
    fill(verdicts, "Checking…");
    const found = Object.entries((await ask("check", state.config))?.verdicts ?? {});
    fill(verdicts, found.map(([name, same]) => el(same ? "span.badge.good" : "span.badge.failed", `${name}: ${same ? "✓ the same" : "✕ differs"}`)));
  };
  const files = (entries) => table(null, entries.map(([name, value]) => [name, el("code", value)]));
  const scope = result.sample ? `A sample of ${count(result.records)} ${result.unit}, seed ${result.seed}.` : "All records.";
  fill(
    $("provenance"),
    el("div.row", "Export", EXPORTS.map(exporter)),
    el("h3", "Input"),
    files([[input.join(" + "), digest]]),
    el("p.soft.small", `${scope} First run ${new Date(1000 * version.created).toLocaleString()}.`),
    stages.map((stage) => [el("h3", stage.name), el("pre", stage.command), stage.version && el("pre.soft", stage.version), files(Object.entries(stage.files))]),
    state.pipeline.stages.some((stage) => stage.split !== "none") && [
      el("h3", "Is splitting safe?"),
      el("p.row", el("button", { onclick: check }, "Run a sample whole and in batches"), verdicts),
    ],
  );
}

on("started", render);
on("versions", render);
