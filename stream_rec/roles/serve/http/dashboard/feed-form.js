// The form of a feed's definition. The server judges it, and its error is shown at the field that it names.

import { el } from "./dom.js";
import { plural } from "./format.js";
import { ItemPicker, PLAIN, bound, checkbox, choice } from "./pickers.js";

export const SOURCES = {
  personal: "Personal picks",
  trending: "Trending",
  because: "Like one that the user liked",
  newest: "Newest",
  continue: "Begun and not finished",
  again: "Due again",
  similar: "Similar to an item",
  together: "Taken together with an item",
};
export const SEEDED = ["similar", "together"];

const GOALS = [
  ["", "Default"],
  ["next", "The next item"],
  ["taste", "Long-term taste"],
];
const NUMBER = { type: "number", step: "any" };

/** For each kind of rule: what it does, a new one, and its fields as `[name, label, props]`. */
const RULES = {
  boost: {
    about: "Raises or lowers the items that meet a condition.",
    blank: { when: "", factor: 1.5 },
    fields: [
      ["when", "When"],
      ["factor", "Score times", NUMBER],
    ],
  },
  pin: {
    about: "Puts one item in a fixed place.",
    blank: { item_id: "", place: 1 },
    fields: [
      ["item_id", "Item"],
      ["place", "Place", NUMBER],
      ["until", "Until (UTC)", { placeholder: "yyyy-mm-dd" }],
    ],
  },
  quota: {
    about: "Keeps a share of the places for some items.",
    blank: { when: "", share: 0.2 },
    fields: [
      ["when", "When"],
      ["share", "Share, 0 to 1", NUMBER],
    ],
  },
  cap: {
    about: "Limits the items with one value of an attribute, within so many places in a row.",
    blank: { by: "", at_most: 2 },
    fields: [
      ["by", "Attribute", {}],
      ["at_most", "At most", NUMBER],
      ["within", "Within", NUMBER],
    ],
  },
};

export const rulesInWords = (feed) => [
  ...(feed.filter ? [feed.filter] : []),
  ...Object.keys(RULES)
    .filter((kind) => feed[kind]?.length)
    .map((kind) => plural(feed[kind].length, kind)),
];

const NUMBERS = ["factor", "place", "share", "at_most", "within", "diversity"];

/** A draft holds what was typed. In a definition, blanks are left out and numbers are numbers. */
export function definitionOf(draft) {
  const typed = (name, value) =>
    value === "" || value === null ? undefined : NUMBERS.includes(name) ? Number(value) : value;
  return JSON.parse(JSON.stringify(draft, typed));
}

/** Fields of the draft that the form does not show are kept as they are. */
export function feedForm(draft, edit, error) {
  const set = (name) => (value) => edit({ ...draft, [name]: value });

  /** With no `props`, it is a condition. */
  function field(path, label, props, value, setValue) {
    const fault = error?.field === path && error;
    const input = { ...PLAIN, ...bound(value, setValue), "aria-invalid": Boolean(fault) };
    const control = path.endsWith(".item_id")
      ? el(ItemPicker, { label, value, onPick: setValue })
      : el("label", label, props ? el("input", { ...input, ...props }) : el("textarea", { ...input, rows: 1 }));
    return el("div", { class: (!props || fault) && "whole" }, control, fault && faultIn(value, fault));
  }

  function rules([kind, { about, blank, fields }]) {
    const all = draft[kind] ?? [];
    const rule = (one, at) => {
      const input = ([name, label, props]) =>
        field(`${kind}.${at}.${name}`, label, props, one[name], (value) =>
          set(kind)(all.with(at, { ...one, [name]: value })),
        );
      const remove = (event) => {
        event.target.closest("fieldset").querySelector("button").focus();
        set(kind)(all.toSpliced(at, 1));
      };
      const props = { type: "button", onClick: remove, "aria-label": `Remove ${kind} ${at + 1}` };
      return el("div.rule", fields.map(input), el("button.small", props, "Remove"));
    };
    const add = el("button.small", { type: "button", onClick: () => set(kind)([...all, blank]) }, `Add a ${kind}`);
    return el(
      "fieldset",
      { "aria-label": kind },
      el("div.heading", el("div", el("h3", kind), el("p.note", about)), add),
      all.map(rule),
    );
  }

  const setDiversity = (diversity) => set("ranking")({ ...draft.ranking, diversity });
  return [
    el(
      "div.rule",
      el("div.whole", choice("Source", Object.entries(SOURCES), draft.source ?? "personal", set("source"))),
      el("div", choice("Goal", GOALS, draft.goal, set("goal"))),
      field("ranking", "Diversity, 0 to 1", NUMBER, draft.ranking?.diversity, setDiversity),
      field("filter", "Filter", null, draft.filter, set("filter")),
      el("p.note.whole", "A condition, such as ", el("code", "price < 5 AND user.country IN countries")),
    ),
    Object.entries(RULES).map(rules),
    checkbox("Keep it ready in Redis", Boolean(draft.cached), set("cached")),
  ];
}

/** The message, and the condition with the character at fault marked. `place` counts from 1. */
function faultIn(text, { message, place }) {
  const cause = message.replace(/^`[^`]*`: /, "").replace(/, at character \d+.*/s, "."); // without where it is
  const letters = [...String(text ?? "")];
  const marked = [
    letters.slice(0, place - 1).join(""),
    el("mark", letters[place - 1] ?? " "),
    letters.slice(place).join(""),
  ];
  return el("div.banner.bad", { role: "alert" }, el("span", cause), place && el("pre", marked));
}
