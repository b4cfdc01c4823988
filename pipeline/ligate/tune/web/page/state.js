// The one store of state, and its line to the server. The address holds the configuration, so Back and bookmarks work.

const token = new URLSearchParams(location.search).get("token");
const JOBS = ["run", "baseline", "sweep", "full"];
const RETRY_MS = 1000;

// The server sends pipeline, config, shown, versions, stored and the jobs. The rest is this tab's own.
export const state = { revision: 0, offline: null, problem: null, pending: 0, tab: "result", drafts: {}, answers: {} };

let redraw = () => {};
let isDue = false;
let actions = Promise.resolve();

export function update(changes) {
  Object.assign(state, changes);
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    if (state.config && !state.pending && location.hash !== toAddress(state.config)) history.replaceState(history.state, "", toAddress(state.config));
    redraw();
  });
}

/** Resolves to { answer } or { error }, once the state's changes that came with it are in the store. */
async function call(name, body = {}) {
  let message = "The server does not answer. Start `ligate tune serve` again, and this page will go on.";
  try {
    const request = { method: "POST", headers: { Authorization: `Bearer ${token}` }, body: JSON.stringify({ ...body, since: state.revision }) };
    const response = await fetch(`/api/${name}`, request);
    if (response.ok) {
      const { revision, changes, ...reply } = await response.json();
      if (revision > state.revision) update({ ...changes, revision });
      return reply;
    }
    message = await response.text();
  } catch {}
  return { error: { message, isOffline: true } };
}

/** Actions reach the server in the order in which they were taken. A refusal is shown until the next one. */
export function act(name, body, then = () => {}) {
  update({ pending: state.pending + 1, problem: null });
  return (actions = actions.then(async () => {
    const reply = await call(name, typeof body === "function" ? body() : body);
    if (!reply.error) then(reply.answer);
    update({ pending: state.pending - 1, problem: reply.error?.isOffline ? null : reply.error });
    return !reply.error;
  }));
}

/** The reply to a question about stored results, or {} until it has come. `slot` holds one question at a time. */
export function query(slot, name, body) {
  const id = JSON.stringify(body);
  if (state.answers[slot]?.id !== id) {
    state.answers[slot] = { id };
    call(name, body).then((reply) => state.answers[slot]?.id === id && update({ answers: { ...state.answers, [slot]: { id, ...reply } } }));
  }
  return state.answers[slot];
}

export async function saveExport(result, kind, name) {
  const { answer, error } = await call("export", { ...handleOf(result), kind });
  update({ problem: error });
  if (error) return;
  const href = URL.createObjectURL(new Blob([answer]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

export const handleOf = ({ version, sample, seed, key }) => ({ version, sample, seed, key });
export const outputLink = (result) => `/output?${new URLSearchParams({ token, result: JSON.stringify(handleOf(result)) })}`;
export const parameters = () => state.pipeline.stages.flatMap((stage) => stage.parameters);
/** The outcome of the settings on the left, or null while an older one is shown. */
export const current = () => (state.run.phase === "done" ? state.shown : null);

export function toAddress({ settings, sample, seed, base, version }) {
  const fields = Object.entries({ sample: sample ?? "all", seed, base, version }).filter(([, value]) => value != null);
  return `#${new URLSearchParams([...fields, ...Object.entries(settings).sort()])}`;
}

function fromAddress() {
  if (!location.hash) return null;
  const { sample, seed, base, version, ...settings } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const number = (text) => (Number.isSafeInteger(Number(text)) && Number(text)) || null;
  return { settings, sample: number(sample), seed: number(seed) ?? 0, base: number(base), version: number(version) };
}

/** Run a configuration that `edit` makes of the latest one. Back then returns to the one before. */
export function change(edit, options = { asked: true }) {
  const remember = () => toAddress(state.config) !== location.hash && history.pushState({ depth: (history.state?.depth ?? 0) + 1 }, "", toAddress(state.config));
  return act("run", () => ({ config: { ...state.config, version: null, ...edit(state.config) }, ...options }), remember);
}

export const set = (settings) => change((config) => ({ settings: { ...config.settings, ...settings } }));
export const openAddress = () => act("run", { config: fromAddress() });

/** Follows the server's state for as long as the page is open. A hidden tab holds no connection. */
export async function connect(draw) {
  redraw = draw;
  for (openAddress(); ; ) {
    while (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const { error } = await call("state");
    if (error) {
      const halted = JOBS.filter((job) => state[job]?.phase === "running").map((job) => [job, { ...state[job], phase: "stopped" }]);
      update({ offline: error, revision: 0, ...Object.fromEntries(halted) });
      await new Promise((wake) => setTimeout(wake, RETRY_MS));
    } else if (state.offline || (state.run.phase === "none" && !state.pending)) {
      update({ offline: null, answers: {} });
      await act("run", {});
    }
  }
}
