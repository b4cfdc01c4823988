// The Result tab. The last finished result stays, dimmed and labelled, whenever there is no newer one to show.

import { chart } from "./charts.js";
import { el } from "./dom.js";
import { act, change, current, outputLink, saveExport, state, update } from "./state.js";
import { amountOf, button, chips, count, duration, scopeOf, tiles, titleOf } from "./widgets.js";

export const download = (result) => el("a.button", { href: outputLink(result), target: "_blank" }, "Download");

function status(partial) {
  const { run, shown } = state;
  if (current()) {
    const { result } = shown;
    const how = shown.changed.length ? "as it was stored" : `${result.reused ? "from the history " : ""}in ${duration(result.seconds)}`;
    return [el("strong", `v${result.version}`), ` on ${scopeOf(result)} `, el("span.soft", `· ${how}`)];
  }
  const texts = { running: `${partial ? "So far" : "Running"}: ${amountOf(run.progress)}`, stopped: "Not run yet", failed: "No result", none: "Starting" };
  return [el("strong", texts[run.phase]), shown && !partial && el("span.soft", ` · below, dimmed: v${shown.result.version}`)];
}

function actions() {
  const { phase } = state.run;
  if (phase === "running") return button("Stop", () => act("stop", { job: "run" }));
  if (!current()) return button(state.config.sample ? "Run" : "Run on all records", () => change(() => ({})), "primary");
  const { result, view } = state.shown;
  const toggle = (title, rings) => el("button", { "aria-pressed": String(Boolean(state.rings) === rings), onclick: () => update({ rings }) }, title);
  return [view.show === "taxa" && [toggle("Bars", false), toggle("Rings", true), button("Krona text", () => saveExport(result, "krona", "krona.txt"))], download(result)];
}

/** A view's missed and false variants. */
export function examples({ examples, figures }, scope) {
  const list = ([name, names]) => names.length > 0 && el("details", { "data-examples": name }, el("summary", `${name}: ${count(figures[name])} alleles`), chips(names, figures[name], scope));
  return Object.entries(examples).map(list);
}

function finished({ result, view, changed }) {
  const { baseline } = state;
  const other = baseline.of === result.key && baseline.view ? { view: baseline.view, name: titleOf(baseline.version) } : null;
  const notes = [...result.notes, baseline.of === result.key && baseline.error && `No baseline: ${baseline.error.message}.`];
  return el(
    "div",
    { class: !current() && "stale" },
    changed.length > 0 && el("div.notice", `Since v${result.version} ran, ${changed.join("; ")}. A change of any setting runs today's tools and files.`),
    tiles(view.figures, other?.view.figures, other?.name),
    el("div", examples(view)),
    chart([{ view, name: `v${result.version}` }, other], { isSample: result.records !== result.total, rings: state.rings, notes }),
  );
}

export function resultPanel() {
  const partial = state.run.phase === "running" && state.run.progress?.view;
  return [
    el("div.row.spread", el("div", { id: "status", role: "status" }, status(partial)), el("div.row", actions())),
    partial ? el("div", false, tiles(partial.figures), false, chart([{ view: partial, name: "so far" }], { isSample: true })) : state.shown && finished(state.shown),
  ];
}
