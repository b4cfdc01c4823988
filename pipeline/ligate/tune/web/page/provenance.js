// What exactly made the result that is shown, and ways to take it away.

import { el } from "./dom.js";
import { current, query, saveExport, state, update } from "./state.js";
import { button, empty, failure, scopeOf, table } from "./widgets.js";

const EXPORTS = [
  ["script", "sh", "Shell script"],
  ["toml", "toml", "Pipeline file"],
  ["json", "json", "Provenance as JSON"],
];

function splitCheck({ key, version }) {
  if (state.checked !== key) return button("Run a sample whole and in batches", () => update({ checked: key }));
  const { answer, error } = query("check", "check", { version });
  const verdict = ([name, same]) => el(same ? "span.badge.good" : "span.badge.failed", `${name}: ${same ? "✓ the same" : "✕ differs"}`);
  return error ? failure(error) : answer ? Object.entries(answer).map(verdict) : "Checking…";
}

export function provenancePanel() {
  if (!current()) return empty("These settings have no result yet.");
  const { result, provenance, regions } = state.shown;
  const digests = (entries) => table(null, entries.map(([name, value]) => [name, el("code", value)]));
  const exporter = ([kind, extension, title]) => button(title, () => saveExport(result, kind, `v${result.version}.${extension}`));
  const stage = ({ name, command, version, files }) => [el("h3", name), el("pre", command), version && el("pre.soft", version), digests(Object.entries(files))];
  return [
    el("div.row", `Export v${result.version} on ${scopeOf(result)}`, EXPORTS.map(exporter)),
    el("h3", "Input"),
    digests([[provenance.input.join(" + "), provenance.digest]]),
    el("p.soft.small", result.records !== result.total && `The sample's seed is ${result.seed}. `, `First run ${new Date(1000 * provenance.created).toLocaleString()}.`),
    regions.length > 0 && [el("h3", "Sampled regions"), el("pre", regions.join("\n"))],
    provenance.stages.map(stage),
    state.pipeline.stages.some((each) => each.split !== "none") && [el("h3", "Is splitting safe?"), el("div.row", splitCheck(result))],
  ];
}
