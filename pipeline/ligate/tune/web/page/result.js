// The Result tab. The last chart stays, dimmed and labelled, until the new run has something to show.

import { draw } from "./charts.js";
import { $, count, duration, el, fill, save, size, tiles } from "./dom.js";
import { ask, call, on, outputLink, state, titleOf } from "./state.js";

const [status, actions, figures, chart, notes] = ["div", "div.row", "div", "div.chart", "p.soft.small"].map((name) => el(name));
const body = el("div", figures, chart, notes);
status.id = "status";
status.setAttribute("role", "status");
fill($("result"), el("div.row.spread", status, actions), body);

let shown = null; // { view, name, isSample, notes }
let baseline = null; // { view, name, of }
let rings = false;

function render() {
  if (!shown || $("result").hidden) return;
  const other = baseline?.of === state.latest && state.latest ? baseline : null;
  fill(figures, tiles(shown.view.figures, other?.view.figures, other?.name));
  const drawn = draw(chart, other ? [shown, other] : [shown], { isSample: shown.isSample, rings });
  fill(notes, [...drawn, shown.view.note, ...shown.notes].filter(Boolean).join(" "));
  const toggle = (title, value) => el("button", { "aria-pressed": String(rings === value), onclick: () => ((rings = value), render()) }, title);
  const krona = async () => {
    const answer = await ask("export", { ...state.config, kind: "krona" });
    if (answer) save("krona.txt", answer.text);
  };
  fill(
    actions,
    shown.view.show === "taxa" && [toggle("Bars", false), toggle("Rings", true), el("button", { onclick: krona }, "Krona text")],
    state.latest && el("a.button", { href: outputLink(state.config) }, "Download"),
  );
}

function show(next) {
  shown = next;
  body.classList.remove("stale");
  render();
}

function waiting(text) {
  const isOld = shown && body.classList.contains("stale");
  fill(status, el("strong", text), isOld && el("span.soft", ` · below, dimmed: ${shown.name}`));
}

on("started", () => {
  body.classList.add("stale");
  waiting("Running…");
});
on("progress", ({ activity, done, total, view }) => {
  if (view) show({ view, name: "an unfinished run", isSample: true, notes: [] });
  const amount = total ? `: ${count(done)} of ${count(total)}` : done ? `: ${size(done)}` : "…";
  waiting(view ? `So far${amount}` : activity[0].toUpperCase() + activity.slice(1) + amount);
});
on("failed", () => {
  body.classList.add("stale");
  waiting("No result");
});
on("result", ({ result, view }) => {
  const isSample = result.records !== result.total;
  const scope = isSample ? `${count(result.records)} of ${count(result.total)} ${result.unit}` : "everything";
  const how = result.reused ? `from the history in ${duration(result.seconds)}` : `in ${duration(result.seconds)}`;
  fill(status, el("strong", `v${result.version}`), ` on ${scope} `, el("span.soft", `· ${how}`));
  show({ view, name: `v${result.version}`, isSample, notes: result.notes });
});
on("versions", async () => {
  const latest = state.latest;
  const pinned = state.versions.findLast((each) => each.pinned && each.number !== latest?.result.version);
  const view = latest && pinned && (await call("baseline", { ...state.config, version: pinned.number }));
  if (latest !== state.latest || !(view || baseline)) return;
  baseline = view?.event === "done" ? { view, name: titleOf(pinned), of: latest } : null;
  render();
});
on("shown result", render);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
