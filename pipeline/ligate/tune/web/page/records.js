// One record or variant, followed through the stages of one version, or of two side by side.

import { el } from "./dom.js";
import { query, state, update } from "./state.js";
import { button, chips, count, empty, failure, field, finishDraft, select, titleOf } from "./widgets.js";

function step({ stage, count: found, records, dropped }) {
  const badge = found ? el("span.badge.good", `${count(found)} ${found === 1 ? "record" : "records"}`) : dropped ? el("span.badge.failed", "✕ the name ends here") : el("span.badge", "none");
  return el("div", { "data-stage": stage }, el("h3.row", stage, badge), records.map((text) => el("pre", text)));
}

const explanation = (srcdoc) => [el("h3", "What the caller saw"), el("iframe", { sandbox: "", srcdoc, title: "What the caller saw" })];

function story(slot, version, name, scope) {
  const { answer, error } = query(slot, "follow", { version, sample: scope.sample, seed: scope.seed, name });
  if (!answer) return error ? failure(error) : empty("Looking…");
  if (answer.site || answer.stages.some((stage) => stage.count)) return [answer.site && el("p.verdict", answer.site.verdict), answer.stages.map(step), answer.site?.page && explanation(answer.site.page)];
  const lead = !name ? "Pick a record, or type a name." : answer.similar.length ? "Names that contain it" : "No record of this run has such a name.";
  return [el("p.soft", lead), chips(answer.similar, 0, scope)];
}

export function recordsPanel() {
  if (!state.shown) return empty("There is no result yet.");
  const { version, sample, seed, key } = state.shown.result;
  // A choice of versions holds for as long as the same result is shown.
  if (state.followed) state.followed.of ??= key;
  const name = state.followed?.name ?? "";
  const scope = (state.followed?.of === key && state.followed.scope) || { version, sample, seed, beside: 0 };
  const follow = (changes) => update({ followed: { name, scope, ...changes } });
  const commit = (text) => follow({ name: text });
  const others = state.versions.filter(({ number }) => number !== scope.version).map(({ number }) => [number, `beside ${titleOf(number)}`]);
  const column = (number, place) => el("div", { "data-version": number }, el("h2", titleOf(number), el("span.hint", scope.sample ? `a sample of ${count(scope.sample)}` : "everything")), story(`follow ${place}`, number, name, scope));
  return [
    el(
      "p.row",
      field("record", name, commit, { size: 36, placeholder: "A record's name, part of one, or CHROM:POS", "aria-label": "Record name" }),
      button("Follow", () => finishDraft("record", commit)),
      others.length > 0 && select("beside", [[0, "this version alone"], ...others], scope.beside ?? 0, (beside) => follow({ scope: { ...scope, beside } })),
    ),
    el("div.columns", [name && scope.beside, scope.version].filter(Boolean).map(column)),
  ];
}
