// The tree of versions. The last child stays in its parent's column, so only real forks are indented.

import { $, count, el, fill, size } from "./dom.js";
import { ask, change, on, state, tell, titleOf } from "./state.js";

let newest = 0;

async function refresh() {
  const mine = ++newest;
  const answer = await ask("history");
  if (!answer || mine !== newest) return;
  state.versions = answer.versions;
  fill($("history"), chains(state.versions.filter((each) => each.parent == null)));
  const current = $("history").querySelector(".current");
  if (current) $("history").scrollTop = Math.max(0, current.offsetTop - $("history").offsetTop - $("history").clientHeight / 2);
  const clean = { title: "Free all stored outputs but those of pinned versions. The history stays.", onclick: collect };
  fill($("storage"), el("span.soft.small", `${size(answer.stored)} stored · `), el("button.link", clean, "Clean up"));
  tell("versions");
}

async function collect() {
  if (confirm("Free all stored outputs but those of pinned versions?") && (await ask("gc", { max_size: "0" }))) refresh();
}

function chains(firsts) {
  return firsts.map((first) => {
    const items = [];
    for (let version = first; version; ) {
      const forks = state.versions.filter((each) => each.parent === version.number);
      const last = forks.pop();
      items.push(el("li", node(version), chains(forks)));
      version = last;
    }
    return el("ul", items);
  });
}

function node(version) {
  const { number, runs, pinned } = version;
  const isCurrent = number === state.latest?.result.version;
  const here = runs.find((run) => run.sample === state.config.sample && (run.seed === state.config.seed || !run.sample));
  const run = here ?? runs[0];
  const annotate = async (fields) => (await ask("annotate", { version: number, ...fields })) && refresh();
  const text = (name, placeholder) =>
    el("input", { value: version[name], placeholder, "aria-label": placeholder, onchange: ({ target }) => annotate({ [name]: target.value }) });
  const restore = () => change({ settings: { ...version.provenance.values }, base: version.same_file ? null : number });
  const toToday = el("button.link", { onclick: () => change({ base: null }) }, "Back to today's pipeline file");
  return el(
    `div.version.card${isCurrent ? ".current" : ""}`,
    { "data-version": number },
    el(
      "button",
      { onclick: restore, "aria-current": isCurrent && "true", title: "Go back to this version" },
      el("div.row.spread", el("strong", titleOf(version)), el("span.small.soft", [pinned && "pinned", isCurrent && "current"].filter(Boolean).join(" · "))),
      el("div.small", version.label),
      el("div.small.soft", run.headline, !here && ` (on ${run.sample ? count(run.sample) : "everything"})`),
      !isCurrent && version.note && el("em.small", version.note),
    ),
    isCurrent &&
      el(
        "div.actions.row",
        el("button.link", { title: "Keep its outputs, and show results against it", onclick: () => annotate({ pinned: !pinned }) }, pinned ? "Unpin" : "Pin as baseline"),
        version.parent && el("button.link", { onclick: () => tell("tab", "compare") }, "Compare"),
        state.config.base && toToday,
        el("details", el("summary", "Name and note"), el("div.row", text("name", "Name"), text("note", "Note"))),
      ),
  );
}

on("result", refresh);
on("failed", () => state.versions.length || refresh());
on("history changed", refresh);
