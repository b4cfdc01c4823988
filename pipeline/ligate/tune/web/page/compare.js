// Two versions on the same records: what was changed, both charts, and the records that it touched.

import { draw } from "./charts.js";
import { $, count, el, fill, select, tiles } from "./dom.js";
import { call, describeFailure, on, state, tell, titleOf, versionOf } from "./state.js";

const [choices, body] = [el("div.row"), el("div")];
fill($("compare"), choices, body);
let chosen = {};
let newest = 0;

async function render() {
  if ($("compare").hidden) return;
  const mine = ++newest;
  const after = chosen.after ?? state.latest?.result.version ?? state.versions.at(-1)?.number;
  const others = state.versions.filter((each) => each.number !== after);
  if (!others.length || !versionOf(after)) {
    fill(choices);
    return fill(body, el("div.empty", "Change a parameter, and there will be two versions to compare."));
  }
  const before = chosen.before ?? others.findLast((each) => each.pinned)?.number ?? versionOf(after).parent ?? others.at(-1).number;
  const options = state.versions.map((each) => [each.number, titleOf(each)]);
  const pick = (side, value) => select(side, options, value, ({ target }) => ((chosen = { before, after, [side]: Number(target.value) }), render()));
  fill(choices, "From", pick("before", before), "to", pick("after", after));
  body.classList.add("stale");
  const found = await call("compare", { before, after });
  if (mine !== newest) return;
  body.classList.remove("stale");
  if (found.event !== "done") return fill(body, el("p", describeFailure(found)));
  const [old, now] = found.views;
  const chart = el("div.chart");
  choices.append(el("span.soft", found.sample ? `on the same sample of ${count(found.sample)}` : "on everything"));
  fill(
    body,
    el("p.row", found.changes.map((text) => el("span.badge.ran", text))),
    tiles(now.figures, old.figures, `v${before}`),
    el("h3", "Records, stage by stage"),
    found.stages.map(stage),
    chart,
  );
  draw(chart, [{ view: now, name: `v${after}` }, { view: old, name: `v${before}` }]);
}

function stage(found) {
  const kinds = ["lost", "gained", "changed"].filter((kind) => found[kind].count);
  if (!kinds.length) return el("div.soft.small", `${found.name}: the same`);
  const chip = (name) => el("button.chip", { title: "Follow this record", onclick: () => tell("follow", name) }, name);
  return el(
    "details",
    { "data-stage": found.name },
    el("summary", el("strong", found.name), `: ${kinds.map((kind) => `${count(found[kind].count)} ${kind}`).join(", ")}`),
    kinds.map((kind) => [el("div.small", kind), el("div.chips", found[kind].names.map(chip))]),
  );
}

on("result", () => (chosen = {}));
on("versions", render);
on("shown compare", render);
