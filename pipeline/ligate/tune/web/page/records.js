// One record, followed through the stages.

import { $, count, el, fill } from "./dom.js";
import { ask, on, state, tell } from "./state.js";

const field = el("input", { size: 36, placeholder: "A record's name, or part of it", "aria-label": "Record name", onchange: render });
const body = el("div");
fill($("records"), el("div.row", field, el("button", { onclick: render }, "Follow")), body);
let newest = 0;

async function render() {
  if ($("records").hidden || !state.latest) return;
  const mine = ++newest;
  const found = await ask("follow", { ...state.config, name: field.value });
  if (!found || mine !== newest) return;
  body.classList.remove("stale");
  if (found.stages.some((stage) => stage.count)) return fill(body, found.stages.map(step));
  const lead = !found.name ? "Pick a record" : found.similar.length ? "Names that contain it" : "No record of this run has such a name.";
  fill(body, el("p.soft", lead), el("div.row", found.similar.map((name) => el("button.chip", { onclick: () => tell("follow", name) }, name))));
}

function step({ stage, count: found, records, dropped }) {
  const badge = found ? el("span.badge.good", `${count(found)} ${found === 1 ? "record" : "records"}`) : dropped ? el("span.badge.failed", "✕ the name ends here") : el("span.badge", "none");
  return el("div", { "data-stage": stage }, el("h3.row", stage, badge), records.map((text) => el("pre", text)));
}

on("follow", (name) => {
  field.value = name;
  tell("tab", "records");
});
on("started", () => body.classList.add("stale"));
on("result", render);
on("shown records", render);
