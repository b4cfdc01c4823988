// The page's state and its line to the server. The address holds the configuration, so Back and bookmarks work.

import { $, el, fill } from "./dom.js";

const token = new URLSearchParams(location.search).get("token");
const tab = crypto.randomUUID();
let serial = 0;

export const state = {
  config: { settings: {}, sample: null, seed: 0, base: null },
  pipeline: null,
  latest: null, // the result of `config`, once there is one
  versions: [],
};

const bus = new EventTarget();
export const on = (name, handle) => bus.addEventListener(name, (event) => handle(event.detail));
export const tell = (name, detail) => bus.dispatchEvent(new CustomEvent(name, { detail }));

/** Resolves to the last event of the answer: done, error or stopped. Earlier ones go to `listen`. */
export async function call(name, body = {}, listen = () => {}) {
  try {
    const response = await fetch(`/api/${name}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: JSON.stringify({ ...body, tab, serial: ++serial }),
    });
    if (!response.ok) return { event: "error", message: await response.text() };
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read; !(read = await reader.read()).done; ) {
      const lines = (rest + read.value).split("\n");
      rest = lines.pop();
      for (const event of lines.map((line) => JSON.parse(line))) {
        if (["done", "error", "stopped"].includes(event.event)) return event;
        listen(event);
      }
    }
  } catch (error) {
    console.warn(error);
  }
  return { event: "error", message: "The server does not answer. Is `ligate tune serve` still running?" };
}

/** As `call`, but shows a failure and then gives null. */
export async function ask(name, body, listen) {
  const answer = await call(name, body, listen);
  if (answer.event === "error") showProblem(answer);
  return answer.event === "done" ? answer : null;
}

export function describeFailure(error) {
  return [
    el("strong", error.message),
    error.lines && el("pre", error.lines),
    error.command && [el("div.small", "Command"), el("pre", error.command)],
    error.notes?.map((note) => el("div.small", `To repeat it: ${note}`)),
  ];
}

export function showProblem(error) {
  $("problem").hidden = !error;
  fill($("problem"), error && describeFailure(error));
}

export const parameters = () => state.pipeline.stages.flatMap((stage) => stage.parameters);
export const valueOf = (parameter) => state.config.settings[parameter.name] ?? parameter.default;
export const versionOf = (number) => state.versions.find((version) => version.number === number);
export const titleOf = (version) => `v${version.number}${version.name ? ` ${version.name}` : ""}`;
export const outputLink = (config) => `/output?${new URLSearchParams({ token, run: JSON.stringify(config) })}`;

export function toAddress({ settings, sample, seed, base }) {
  const fields = new URLSearchParams({ sample: sample ?? "all", seed });
  if (base) fields.set("base", base);
  for (const name of Object.keys(settings).sort()) fields.set(name, settings[name]);
  return `#${fields}`;
}

export function fromAddress() {
  if (!location.hash) return null;
  const { sample, seed, base, ...settings } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { settings, sample: Number(sample) || null, seed: Number(seed) || 0, base: Number(base) || null };
}

/** Change the configuration, which runs it. */
export const change = (changes) => tell("change", { ...state.config, ...changes });
export const set = (settings) => change({ settings: { ...state.config.settings, ...settings } });
