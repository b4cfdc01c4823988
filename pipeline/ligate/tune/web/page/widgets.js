// Numbers as text, and the pieces that several panels use.

import { el } from "./dom.js";
import { state, update } from "./state.js";

const SHARES = new Set(["precision", "recall", "top share"]);
const MEANINGS = {
  variants: "Records with an alternate allele, filtered or not, as bcftools stats counts them",
  SNVs: "Records with a single-base allele, as bcftools stats counts them",
  indels: "Records with an insertion or a deletion, as bcftools stats counts them",
  filtered: "Variants whose FILTER is not PASS",
  "false calls": "Called alleles that pass the filters and are not in the truth set",
  missed: "Alleles of the truth set that were not called, or were filtered",
};

export const count = (number) => number.toLocaleString("en-US", Math.abs(number) < 1 ? { maximumSignificantDigits: 6 } : { maximumFractionDigits: 6 });
export const numberText = (value) => (typeof value === "number" && value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential() : String(value));
export const titleOf = (number) => `v${number} ${state.versions.find((each) => each.number === number)?.name ?? ""}`.trim();
export const scopeOf = ({ records, total, unit }) => (records === total ? "everything" : `${count(records)} of ${count(total)} ${unit}`);

export function figure(name, value) {
  if (value == null) return "–";
  if (SHARES.has(name)) return `${(100 * value).toFixed(2)}%`;
  return name === "F1" ? value.toFixed(4) : name === "Ti/Tv" ? value.toFixed(2) : count(value);
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(Math.round(seconds * 1000), 1)} ms`;
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function amountOf(progress) {
  if (!progress) return "starting";
  const { activity, done, total } = progress;
  return total ? `${count(done)} of ${count(total)}` : done ? `${activity}, ${size(done)}` : activity;
}

export const button = (text, onclick, kind = "", title = null) => el("button", { onclick, class: kind, title }, text);
export const empty = (text) => el("div.empty", text);

export function table(titles, rows) {
  const row = (tag, cells) => el("tr", cells.map((cell) => el(tag, [cell])));
  return el("div.wide", el("table", titles && el("thead", row("th", titles)), el("tbody", rows.map((cells) => row("td", cells)))));
}

export function select(label, options, value, choose, id = null) {
  const onchange = ({ target }) => choose(options[target.selectedIndex][0]);
  return el("select", { id, "aria-label": label, value, onchange }, options.map(([value, text]) => el("option", { value }, text)));
}

export function tiles(figures, other, otherName) {
  const tile = ([name, value]) => {
    const delta = value != null && other?.[name] != null ? value - other[name] : null;
    const against = delta === 0 ? `as ${otherName}` : `${delta > 0 ? "+" : "−"}${figure(name, Math.abs(delta))} vs ${otherName}`;
    return el("div.tile", { "data-figure": name, title: MEANINGS[name] }, el("span.soft.small", name), el("b", figure(name, value)), delta != null && el("span.delta", against));
  };
  return el("div.tiles", Object.entries(figures).map(tile));
}

/** Names that open the Records tab. `scope` says which results to follow them in; by default, the one that is shown. */
export function chips(names, total, scope = null) {
  const chip = (name) => button(name, () => update({ tab: "records", followed: { name, scope } }), "chip", "Follow it through the stages");
  return [el("div.chips", names.map(chip)), total > names.length && el("div.soft.small", `The first ${count(names.length)} of ${count(total)}.`)];
}

export function failure(error, id = null) {
  return el(
    "div.problem",
    { id, role: "alert" },
    el("strong", error.message),
    error.lines && el("pre", error.lines),
    error.command && [el("div.small", "Command"), el("pre", error.command)],
    error.notes?.map((note) => el("div.small", `To repeat it: ${note}`)),
  );
}

export const setDraft = (id, draft) => update({ drafts: { ...state.drafts, [id]: draft } });

/** Hands what was typed to `commit`. It stays in the field until that has returned anything but false. */
export async function finishDraft(id, commit) {
  if (!state.drafts[id] || state.drafts[id].isFinished) return;
  const draft = { ...state.drafts[id], isFinished: true };
  setDraft(id, draft);
  if ((await commit(draft.text)) !== false && state.drafts[id] === draft) setDraft(id, undefined);
}

/** A text field that shows `value`, but for what is being typed. Enter or leaving it commits that. */
export function field(id, value, commit, attributes = {}) {
  const finish = () => finishDraft(id, commit);
  const oninput = ({ target }) => setDraft(id, { text: target.value });
  const onkeydown = ({ key }) => (key === "Enter" ? void finish() : key === "Escape" ? void setDraft(id, undefined) : undefined);
  return el("input", { id, key: id, spellcheck: "false", value: state.drafts[id]?.text ?? value, oninput, onkeydown, onchange: finish, onblur: finish, ...attributes });
}
