// Changes: one at a time, each made once, with the write key, and with the outcome in words.

import { call, reload } from "./api.js";
import { askForKey } from "./dialogs.js";
import { el, useLayoutEffect, useRef, useState } from "./dom.js";
import { clock } from "./format.js";

const DOUBLE_TAP_MS = 400;

// A key that is held down must not press a button again and again.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());

/** `call`, which asks for the write key if the server wants it. */
export const change = (...request) =>
  call(...request).catch(async (error) => {
    if (!error.locked) throw error;
    if (await askForKey(true)) return call(...request);
    throw new Error("Nothing was changed: that needs the write key.");
  });

/**
 * `handler(work)` and `button(...)` run an async function, which gives a sentence if it changed something.
 * `outcome` shows that sentence, or the error.
 */
export function useAction() {
  const [shown, setShown] = useState({});
  const last = useRef({}).current;
  const node = useRef();

  const handler = (work) => async (event) => {
    event.preventDefault();
    const again = event.target === last.target && event.timeStamp - last.at < DOUBLE_TAP_MS;
    if (last.busy || again || event.detail > 1) return;
    Object.assign(last, { busy: true, target: event.target, at: event.timeStamp });
    setShown({ busy: true });
    const result = await work().then(
      (text) => ({ text }),
      (error) => ({ text: error.message, error }),
    );
    if (!result.error) await reload();
    last.busy = false;
    setShown({ ...result, at: Date.now() / 1000 });
  };

  // If the change took its own button away, the keyboard carries on from the outcome.
  useLayoutEffect(() => {
    if (shown.text && document.activeElement === document.body) node.current?.focus();
  }, [shown]);

  // A button that is really disabled would lose the focus.
  const button = (selector, label, work, props) =>
    el(selector, { type: "button", "aria-disabled": shown.busy, onClick: handler(work), ...props }, label);
  const outcome = el(
    "p.outcome",
    { role: "status", tabIndex: -1, ref: node, class: shown.text && (shown.error ? "banner bad" : "banner good") },
    shown.busy ? el("span.note", "Working…") : shown.text && [el("span", shown.text), el("small", clock(shown.at))],
  );
  return { handler, button, outcome, error: shown.error };
}
