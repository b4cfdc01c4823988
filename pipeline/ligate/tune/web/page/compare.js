// Two versions on the same records: what was changed, both charts, and the records that it touched.

import { chart } from "./charts.js";
import { el } from "./dom.js";
import { query, state, update } from "./state.js";
import { chips, count, empty, failure, select, tiles, titleOf } from "./widgets.js";

/** The samples on which two versions can be compared. Everything is among them only if both have run on it. */
function scopesOf(pair) {
  const scope = ({ sample, seed }) => ({ sample, seed: sample ? seed : 0 });
  const isRun = pair.every((version) => version.runs.some((run) => !run.sample));
  const all = [state.config, ...pair.flatMap((version) => version.runs)].map(scope).filter(({ sample }) => sample || isRun);
  return [...new Set(all.map((each) => JSON.stringify(each)))];
}

function stage(found, scope) {
  const kinds = ["lost", "gained", "changed"].filter((kind) => found[kind].count);
  if (!kinds.length) return el("div.soft.small", `${found.name}: the same records${found.reordered ? ", in another order" : ""}`);
  return el(
    "details",
    { "data-stage": found.name },
    el("summary", el("strong", found.name), `: ${kinds.map((kind) => `${count(found[kind].count)} ${kind}`).join(", ")}`),
    kinds.map((kind) => [el("div.small", kind), chips(found[kind].names, found[kind].count, scope)]),
  );
}

function comparison({ before, after, sample, seed, changes, views, stages }) {
  return [
    el("p.row", changes.map((text) => el("span.badge.ran", text))),
    tiles(views[1].figures, views[0].figures, `v${before}`),
    el("h3", "Records, stage by stage"),
    el("div", stages.map((found) => stage(found, { version: after, beside: before, sample, seed }))),
    chart([{ view: views[1], name: `v${after}` }, { view: views[0], name: `v${before}` }]),
  ];
}

export function comparePanel() {
  const { versions, shown } = state;
  const find = (number) => versions.find((each) => each.number === number);
  // A choice holds for as long as the same result is shown.
  const chosen = state.compared?.of === shown?.result.key ? state.compared : null;
  const after = find(chosen?.after ?? shown?.result.version) ?? versions.at(-1);
  const others = versions.filter((each) => each !== after);
  if (!others.length) return empty("Change a parameter, and there will be two versions to compare.");
  const before = find(chosen?.before) ?? others.findLast((each) => each.pinned) ?? find(after.parent) ?? others.at(-1);
  const scopes = scopesOf([after, before]);
  const scope = scopes.includes(chosen?.scope) ? chosen.scope : scopes[0];
  const pair = { before: before.number, after: after.number };
  const choose = (name) => (value) => update({ compared: { ...pair, scope, of: shown?.result.key, [name]: value } });
  const pick = (side) => select(side, versions.map(({ number }) => [number, titleOf(number)]), pair[side], choose(side));
  const describe = ({ sample, seed }) => (sample ? `a sample of ${count(sample)}, seed ${seed}` : "everything");
  const { answer, error } = query("compare", "compare", { ...pair, ...JSON.parse(scope) });
  return [
    el("div.row", "From", pick("before"), "to", pick("after"), "on", select("records", scopes.map((each) => [each, describe(JSON.parse(each))]), scope, choose("scope"))),
    error ? failure(error) : answer ? el("div", comparison(answer)) : empty("Comparing…"),
  ];
}
