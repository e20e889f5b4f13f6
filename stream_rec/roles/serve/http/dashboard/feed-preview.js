// One user's list under a feed's live version, beside the same under the version that is being edited.

import { amend } from "./address.js";
import { SELDOM, useData, useList } from "./api.js";
import { el, useRef, useState } from "./dom.js";
import { SEEDED } from "./feed-form.js";
import { card, empty, pill, ranked, stack } from "./parts.js";
import { ItemPicker, PAUSE_SECONDS, UserPicker, checkbox, useRecentUsers } from "./pickers.js";

const LISTED = 10;

/**
 * Gives the `view`, and the server's `error` on the draft.
 * `live` and `draft` are definitions. `user` and `seed` are the reader's choices, if any.
 */
export function usePreview({ name, live, draft, edited, user, seed }) {
  const [explain, setExplain] = useState(false);

  // Until the reader chooses, take the first user and item on offer, and hold on to them.
  const first = useRef({}).current;
  const recent = useRecentUsers(1).data;
  if (!recent?.pseudonyms) first.user ??= recent?.users[0]?.user_id;
  const popular = useData("v1/items/search", { k: 1 }, { every: SELDOM }).data;
  first.seed ??= popular?.items[0]?.item_id;
  const [user_id, item_id] = [user ?? first.user ?? "guest", seed ?? first.seed];

  const seeded = (feed) => SEEDED.includes(feed?.source);
  const seeds = (feed) => (seeded(feed) && item_id ? [item_id] : []);
  const shown = { user_id, k: LISTED, explain, details: true };
  const keep = JSON.stringify([user_id, item_id]);
  const before = useList(live && "v1/recommendations", { ...shown, feed: name, item_id: seeds(live)[0] }, { keep });
  const body = { ...shown, feed: draft, item_id: seeds(draft) };
  const after = useData("v1/feeds/preview", {}, { body, keep, delay: edited ? PAUSE_SECONDS : 0 });

  const beside = edited && before.data && movement(before.data.items);
  const view = stack(
    card(
      { title: `Preview for ${user_id}`, tools: checkbox("Reasons in place of attributes", explain, setExplain) },
      el(UserPicker, { value: user_id, onPick: (user) => amend({ user }), offered: 5 }),
      [live, draft].some(seeded) &&
        el(ItemPicker, { label: "Seed item", value: item_id, onPick: (seed) => amend({ seed }) }),
    ),
    el(
      "div.pair",
      card({ title: "Live", from: before }, live ? ({ items }) => ranked(items) : empty("Not saved yet.")),
      card({ title: "With these rules", from: after }, ({ items }) => ranked(items, { beside })),
    ),
  );
  return { view, error: after.error };
}

/** For a row of the preview, how its item has moved against the live list. */
const movement = (before) => (item, index) => {
  const was = before.findIndex((one) => one.item_id === item.item_id);
  if (was < 0) return pill("new", "good");
  return was !== index && pill(was > index ? `↑ ${was - index}` : `↓ ${index - was}`);
};
