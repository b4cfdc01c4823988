// The tree of versions. The last child stays in its parent's column, so only real forks are indented.

import { el } from "./dom.js";
import { act, change, current, state, update } from "./state.js";
import { button, count, field, size, titleOf } from "./widgets.js";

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
  const isCurrent = number === current()?.result.version;
  const here = runs.find((run) => run.sample === state.config.sample && (run.seed === state.config.seed || !run.sample));
  const run = here ?? runs[0];
  const annotate = (fields) => act("annotate", { version: number, ...fields });
  const text = (name, placeholder) => field(`${name} ${number}`, version[name], (typed) => annotate({ [name]: typed }), { placeholder, "aria-label": placeholder });
  const restore = () => change(() => ({ settings: version.values, base: version.same_file ? null : number, version: number }), {});
  const reveal = (marker) => (marker.closest("#history").scrollTop = marker.closest(".version").offsetTop - marker.closest("#history").clientHeight / 2);
  return el(
    "div.version.card",
    { key: number, "data-version": number, class: isCurrent && "current" },
    el(
      "button",
      { onclick: restore, "aria-current": isCurrent && "true", title: "Go back to this version" },
      el("div.row.spread", el("strong", titleOf(number)), el("span.small.soft", [pinned && "pinned", isCurrent && "current"].filter(Boolean).join(" · "))),
      el("div.small", version.label),
      el("div.small.soft", run.headline, !here && ` (on ${run.sample ? count(run.sample) : "everything"})`),
      version.note && el("em.small", version.note),
    ),
    isCurrent &&
      el(
        "div.actions.row",
        button(pinned ? "Unpin" : "Pin as baseline", () => annotate({ pinned: !pinned }), "link", "Keep its outputs, and show results against it"),
        version.parent != null && button("Compare", () => update({ tab: "compare" }), "link"),
        el("details", el("summary", "Name and note"), el("div.row", text("name", "Name"), text("note", "Note"))),
        el("i", { draw: reveal, of: [number] }),
      ),
  );
}

export function historyColumn() {
  const collect = () => confirm("Free all stored outputs but those of pinned versions?") && act("gc", {});
  return el(
    "section",
    { "aria-label": "History" },
    el("h2", "History", el("span.hint", "Ctrl+Z goes back")),
    el("div", { id: "history" }, chains(state.versions.filter((each) => each.parent == null))),
    el("div", { id: "storage" }, el("span.soft.small", `${size(state.stored)} stored · `), button("Clean up", collect, "link", "Free all stored outputs but those of pinned versions. The history stays.")),
  );
}
