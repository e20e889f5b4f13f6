// Building the page with Preact. Strings only ever become text nodes, never markup.

export const { render } = preact;
export const { useLayoutEffect, useRef, useState } = preactHooks;

/** `el("li.row", { title }, child, "text")`, or with a component in place of the tag. Props are optional. */
export function el(type, ...rest) {
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  if (typeof type !== "string") return preact.h(type, props, ...rest);
  const [tag, ...classes] = type.split(".");
  return preact.h(tag, { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null }, ...rest);
}

export const colour = (index) => `--series-${index % 6}`;
export const swatch = (index) => el("i.swatch", { style: { background: `var(${colour(index)})` } });
