// The page is described anew from the state, with `el`, and `render` makes the document equal to the description.
// Elements that stay keep their focus and their scroll position. No string is parsed as HTML in this document.

const PROPERTIES = new Set(["value", "checked"]);

/** el("button.primary", { onclick }, "Run"). A `key` tells two elements apart; `draw` fills one whenever `of` changes. */
export function el(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const attributes = rest[0]?.constructor === Object && !rest[0].isElement ? rest.shift() : {};
  const className = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return { isElement: true, tag, attributes: { ...attributes, class: className }, children: rest };
}

export function render(parent, children) {
  const focused = document.activeElement;
  const selection = focused.selectionStart;
  patchChildren(parent, children);
  const successor = !focused.isConnected && focused.id && document.getElementById(focused.id);
  if (successor) successor.focus();
  if (successor && selection != null) successor.setSelectionRange(selection, selection);
}

function patchChildren(parent, children) {
  // What is left out keeps its place as an empty text, so that its neighbours stay the same elements.
  const wanted = children.flat(Infinity).map((child) => (child?.isElement ? child : String(child === false ? "" : (child ?? ""))));
  const nodes = [...parent.childNodes];
  wanted.forEach((child, place) => {
    let node = nodes[place];
    const old = node?.described;
    if (child.isElement ? old?.tag !== child.tag || old.attributes.key !== child.attributes.key : !(node instanceof Text)) {
      const made = child.isElement ? document.createElement(child.tag) : new Text();
      parent.insertBefore(made, node ?? null);
      if (node) remove(node);
      node = made;
    }
    if (child.isElement) patch(node, child);
    else if (node.data !== child) node.data = child;
  });
  nodes.slice(wanted.length).forEach(remove);
}

function patch(node, described) {
  const before = node.described?.attributes ?? {};
  const { key, draw, of, ...attributes } = described.attributes;
  node.described = described;
  for (const name of new Set([...Object.keys(before), ...Object.keys(attributes)])) {
    const value = attributes[name];
    if (name.startsWith("on")) node[name] = value ?? null;
    else if (PROPERTIES.has(name) || value === before[name]) continue;
    else if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!draw) patchChildren(node, described.children);
  else if (of.some((each, place) => each !== before.of?.[place])) queueMicrotask(() => node.isConnected && draw(node));
  for (const name of PROPERTIES) {
    if (name in attributes && String(node[name]) !== String(attributes[name])) node[name] = attributes[name];
  }
}

function remove(node) {
  if (node instanceof Element) [node, ...node.querySelectorAll(".js-plotly-plot")].forEach((each) => each.layout && Plotly.purge(each));
  node.remove();
}
