// The feeds with their click-through, and one feed's editor beside a preview of the change.

import { change, useAction } from "./actions.js";
import { amend, go, link } from "./address.js";
import { WORKER_SECONDS, reload, useData } from "./api.js";
import { confirmed } from "./dialogs.js";
import { el, useState } from "./dom.js";
import { SOURCES, definitionOf, feedForm, rulesInWords } from "./feed-form.js";
import { usePreview } from "./feed-preview.js";
import { count, percent } from "./format.js";
import { card, empty, loaded, pill, subject, table, tags } from "./parts.js";
import { PLAIN, bound } from "./pickers.js";

const HEADINGS = ["Feed", "CTR", "Completion", "Skips", "Impressions"];
const BUILT_IN = ["personal", "trending", "similar"];
const NEW = "+"; // in the address, in place of a name: no feed can be called that

export function Feeds({ fields, status }) {
  const feeds = useData("v1/feeds");
  if (!fields.name) return allFeeds(feeds, status.data?.feeds ?? {});
  return loaded(feeds, ({ feeds }) => el(Editor, { ...fields, feeds }));
}

function allFeeds(feeds, results) {
  const row = (name, ...about) => {
    const { ctr, completion_rate, skip_rate, impressions } = results[name] ?? {};
    return [name, about, percent(ctr), percent(completion_rate), percent(skip_rate), count(impressions ?? 0)];
  };
  const named = ([name, feed]) =>
    row(
      name,
      el("a.title", { href: link("feeds", { name }) }, name),
      feed.cached && tags(["cached"]),
      el("small", [SOURCES[feed.source], ...rulesInWords(feed)].join(" · ")),
    );
  const builtIn = (source) => row(`~${source}`, SOURCES[source], el("small", "Built in: asked for without a feed"));
  const note = "Click-through counts the events that carry a list's list_id.";
  const tools = el("a.button.primary", { href: link("feeds", { name: NEW }) }, "New feed");
  return card({ title: "Feeds", note, tools, from: feeds }, ({ feeds }) => [
    !Object.keys(feeds).length &&
      empty("No feeds yet. A feed is a named list with rules of its own, such as a row of a home page."),
    table(HEADINGS, [...Object.entries(feeds).map(named), ...BUILT_IN.map(builtIn)]),
  ]);
}

const drafts = new Map(); // unsaved edits by feed, so that a look at an item or a user does not lose them

function Editor({ name, user, seed, feeds }) {
  const live = Object.hasOwn(feeds, name) ? feeds[name] : null;
  const [edited, setEdited] = useState(drafts.get(name));
  const [newName, setNewName] = useState(name === NEW ? "" : name);
  const edit = (draft) => {
    draft ? drafts.set(name, draft) : drafts.delete(name);
    setEdited(draft);
  };
  const draft = edited ?? live ?? {};
  const action = useAction();

  const definition = definitionOf(draft);
  const preview = usePreview({ name, live, draft: definition, edited, user, seed });

  async function save() {
    const target = live ? name : newName;
    const consequence = "Its users get the new version at once, and the old one is not kept.";
    const replaces = Object.hasOwn(feeds, target);
    if (replaces && !(await confirmed(`Replace the feed ${target}?`, consequence, "Replace"))) return;
    await change("PUT", "v1/feeds", { name: target }, { body: definition, seconds: WORKER_SECONDS });
    await reload(); // so that the form goes from the draft to the new version, and not by way of the old
    edit(null);
    if (!live) amend({ name: target });
    return "Saved. This version is live.";
  }
  async function remove() {
    if (!(await confirmed(`Delete the feed ${name}?`, "Apps that still ask for it will get an error.", "Delete")))
      return;
    await change("DELETE", "v1/feeds", { name }, { seconds: WORKER_SECONDS });
    edit(null);
    go("feeds");
  }

  const naming = { ...PLAIN, ...bound(newName, setNewName), required: true, pattern: "[A-Za-z0-9_\\-]{1,40}" };
  return [
    subject(
      "feeds",
      "All feeds",
      [live ? name : "New feed", " ", edited ? pill("unsaved", "warn") : live && pill("live", "good")],
      live && action.button("button", "Delete…", remove),
    ),
    el(
      "div.editor",
      card(
        { title: "Rules" },
        el(
          "form.stack",
          { onSubmit: action.handler(save) },
          !live && el("label", "Name: letters, digits, - and _", el("input", naming)),
          feedForm(draft, edit, preview.error),
          el(
            "div.buttons",
            el("button", { type: "button", onClick: () => edit(null), "aria-disabled": !edited }, "Discard"),
            el("button.primary", "Save"),
          ),
          action.outcome,
        ),
      ),
      preview.view,
    ),
  ];
}
