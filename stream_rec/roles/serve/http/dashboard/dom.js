// Building elements and writing numbers. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

/** `el("li.row.new", child, "text")`. Children that are null, false or empty are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Replace a node's children, unless they look the same: a redraw would drop the reader's selection. */
export function fill(node, children, whenEmpty) {
  const placeholder = whenEmpty && el(node.matches("ol") ? "li.empty" : "p.empty", whenEmpty);
  const fresh = node.cloneNode();
  fresh.append(...(children.length ? children : [placeholder]).filter(Boolean));
  if (!fresh.isEqualNode(node)) node.replaceChildren(...fresh.childNodes);
}

export function styled(node, properties) {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(name, value);
  return node;
}

export const colour = (index) => `--series-${index % 6}`;
export const swatch = (index) => styled(el("i.swatch"), { background: `var(${colour(index)})` });

const orDash = (format) => (value) => (value == null ? "–" : format(value));
const formatter = (options) => orDash(new Intl.NumberFormat("en", options).format);

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
export const shortPercent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const signed = formatter({ maximumFractionDigits: 1, signDisplay: "exceptZero" });
export const megabytes = orDash((bytes) => `${count(bytes / 1e6)} MB`);
export const millis = orDash((ms) => (ms < 1000 ? `${count(ms)} ms` : `${compact(ms / 1000)} s`));

export const duration = orDash((seconds) => {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${count(Math.max(seconds, 0) / size)} ${unit}`;
});

/** Lists that are the same for everyone are counted under a name that no variant can have. */
export const SHARED = "~shared";
