// Everything on the page is built here, from elements and text nodes. No string is ever parsed as HTML.

export const $ = (id) => document.getElementById(id);

/** el("button.primary", { onclick }, "Run") */
export function el(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value);
  }
  return fill(node, rest);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

export function table(titles, rows) {
  const row = (tag, cells) => el("tr", cells.map((cell) => el(tag, [cell])));
  return el("table", titles && el("thead", row("th", titles)), el("tbody", rows.map((cells) => row("td", cells))));
}

export function select(label, options, chosen, onchange) {
  const choices = options.map(([value, text]) => el("option", { value, selected: String(value) === String(chosen) }, text));
  return el("select", { "aria-label": label, onchange }, choices);
}

export const count = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 2 });

const SHARES = new Set(["precision", "recall", "top share"]);

export function figure(name, value) {
  if (value == null) return "–";
  if (SHARES.has(name)) return `${(100 * value).toFixed(1)}%`;
  return name === "F1" ? value.toFixed(3) : name === "bytes" ? size(value) : count(value);
}

export function difference(name, value, other) {
  if (value == null || other == null) return "";
  return value === other ? "same" : (value > other ? "+" : "−") + figure(name, Math.abs(value - other));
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

export const numberText = (value) =>
  typeof value === "number" && value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential() : String(value);

export function tiles(figures, other, otherName) {
  const tile = ([name, value]) => {
    const delta = difference(name, value, other?.[name]);
    const against = delta && el("span.delta", delta === "same" ? `as ${otherName}` : `${delta} vs ${otherName}`);
    return el("div.tile", { "data-figure": name }, el("span.soft.small", name), el("b", figure(name, value)), against);
  };
  return el("div.tiles", Object.entries(figures).map(tile));
}

export function save(name, text) {
  const url = URL.createObjectURL(new Blob([text]));
  el("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 10000);
}
