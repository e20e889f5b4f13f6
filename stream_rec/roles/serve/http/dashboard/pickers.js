// Choosing a user, an item or one of a few options. What is being typed is never overwritten by an answer.

import { SELDOM, useData } from "./api.js";
import { el, useLayoutEffect, useRef, useState } from "./dom.js";
import { nameOf } from "./format.js";

export const PAUSE_SECONDS = 0.15; // in typing, before the server is asked
export const PLAIN = { autocomplete: "off", autocapitalize: "off", spellcheck: false };

/** Props that tie an input to a value. */
export const bound = (value, set) => ({ value: value ?? "", onInput: (event) => set(event.target.value) });

/** `options` are `[value, text]` pairs. */
export const choice = (label, options, value, set) =>
  el(
    "label",
    label,
    el(
      "select",
      bound(value, set),
      options.map(([value, text]) => el("option", { value }, text)),
    ),
  );

export const checkbox = (label, checked, set) =>
  el("label.check", el("input", { type: "checkbox", checked, onChange: () => set(!checked) }), label);

const chips = (all) =>
  el(
    "div.chips",
    all.map(([text, onClick]) => el("button", { type: "button", onClick }, text)),
  );

/** They change all the time on a busy system, so they are read seldom, to hold still under the pointer. */
export const useRecentUsers = (k, every = SELDOM) => useData("v1/users/recent", { k }, { every });

/** With `offered`, that many recent users can be picked with one press. */
export function UserPicker({ value, onPick, offered = 0 }) {
  const [text, setText] = useState(value);
  useLayoutEffect(() => setText(value), [value]);
  const onSubmit = (event) => {
    event.preventDefault();
    onPick(text);
  };
  const input = { ...PLAIN, ...bound(text, setText), "aria-label": "User id", placeholder: "User id", required: true };
  return el(
    "div.picker",
    el("form.field", { onSubmit }, el("input", input), el("button.primary", "Show")),
    offered > 0 && el(RecentChips, { offered, onPick }),
  );
}

function RecentChips({ offered, onPick }) {
  const { data } = useRecentUsers(offered);
  return data && !data.pseudonyms && chips(data.users.map(({ user_id }) => [user_id, () => onPick(user_id)]));
}

/** The chosen item is named above a search box. Enter takes the first match, or else the text as an id. */
export function ItemPicker({ label, value, onPick }) {
  const [text, setText] = useState("");
  const input = useRef();
  const chosen = useData(value && "v1/items", { item_id: value }, { every: SELDOM }).data?.items[0];
  const found = useData(text && "v1/items/search", { q: text, k: 5 }, { delay: PAUSE_SECONDS, every: SELDOM }).data;
  const pick = (id) => {
    onPick(id);
    setText("");
    input.current.focus();
  };
  const onKeyDown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (found) pick(found.items[0]?.item_id ?? text);
  };
  const props = { ...PLAIN, ...bound(text, setText), ref: input, onKeyDown, type: "search", maxLength: 100 };
  return el(
    "div.picker",
    el(
      "label",
      el("span", label, value && [": ", el("strong", chosen?.title || value)]),
      el("input", { ...props, placeholder: value ? "Search for another" : "Search by title or id" }),
    ),
    found && chips(found.items.map((item) => [nameOf(item), () => pick(item.item_id)])),
    found?.items.length === 0 && el("p.note", "No title has these words. Enter takes them as an id."),
  );
}
