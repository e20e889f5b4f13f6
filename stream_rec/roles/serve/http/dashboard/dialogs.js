// Asking for a key, and for confirmation.

import { call, storeKey } from "./api.js";
import { el, render, useLayoutEffect, useRef, useState } from "./dom.js";

/** Shows `content(close)` in a modal dialog. Resolves to what `close` is given, or false after Escape. */
function ask(title, content) {
  const dialog = document.body.appendChild(Object.assign(document.createElement("dialog"), { ariaLabel: title }));
  render([el("h2", title), content((yes) => dialog.close(yes ? "yes" : ""))], dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      render(null, dialog);
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

const cancel = (close) => el("button", { type: "button", onClick: () => close(false) }, "Cancel");

export const confirmed = (question, consequence, verb) =>
  ask(question, (close) => [
    el("p", consequence),
    // The second click of a double click, which opened the dialog, must not also answer it.
    el("div.buttons", cancel(close), el("button.danger", { onClick: (e) => e.detail < 2 && close(true) }, verb)),
  ]);

export const askForKey = (write) =>
  ask(write ? "This needs the write key" : "Change the key", (close) =>
    el(KeyForm, { write, onAccepted: () => close(true) }, cancel(close)),
  );

/** A key is stored only once the server has accepted it. With `write`, the read key is not enough. */
export function KeyForm({ write, onAccepted, children }) {
  const [{ refusal, tries }, setRefused] = useState({ tries: 0 });
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);
  async function onSubmit(event) {
    event.preventDefault();
    const key = input.current.value.trim();
    try {
      const access = await call("GET", "v1/access", {}, { key });
      if (write && !access.write) throw new Error("That is the read key. It cannot do this.");
      storeKey(key);
      onAccepted?.();
    } catch (error) {
      setRefused({ refusal: error.locked ? "That key was refused." : error.message, tries: tries + 1 });
      input.current.select();
    }
  }
  const props = { ref: input, type: "password", autocomplete: "off", required: true, "aria-invalid": Boolean(refusal) };
  return el(
    "form.stack",
    { onSubmit },
    el("label", "API key", el("input", props)),
    refusal && el("p.banner.bad", { role: "alert" }, refusal, tries > 1 && ` (Attempt ${tries})`),
    el("p.note", "The key is kept in this tab only."),
    el("div.buttons", children, el("button.primary", "Open")),
  );
}
