// The frame: the header, the key, and the view that the address names.

import { address, link } from "./address.js";
import { storeKey, useData } from "./api.js";
import { Data } from "./data.js";
import { KeyForm, askForKey } from "./dialogs.js";
import { el, render, useLayoutEffect, useRef } from "./dom.js";
import { Feeds } from "./feeds.js";
import { clock, plural } from "./format.js";
import { Items } from "./items.js";
import { Models } from "./models.js";
import { Overview } from "./overview.js";
import { card } from "./parts.js";
import { Users } from "./users.js";

const VIEWS = [
  ["", "Overview", Overview],
  ["feeds", "Feeds", Feeds],
  ["users", "Users", Users],
  ["items", "Items", Items],
  ["data", "Data", Data],
  ["models", "Models", Models],
];

function App() {
  const status = useData("v1/status");
  const access = useData("v1/access");
  const { view, fields } = address();
  const [name, title, View] = VIEWS.find(([name]) => name === view) ?? VIEWS[0];
  const main = useRef();

  // All that a view holds, its buttons too, is thrown away when it turns to another user, item or feed.
  const shown = JSON.stringify([name, fields.id, fields.name]);
  useLayoutEffect(() => {
    document.title = `${title} · stream-rec`;
    scrollTo(0, 0);
    if (document.activeElement === document.body) main.current.focus({ preventScroll: true });
  }, [shown]);

  const locked = access.error?.locked;
  const tab = ([to, text]) => el("a", { href: link(to), "aria-current": to === name && "page" }, text);
  return [
    el(
      "header",
      el("h1", el("img", { src: "assets/icon.svg", alt: "", width: 26, height: 26 }), el("span", "stream-rec")),
      el("nav", VIEWS.map(tab)),
      el("div.buttons", access.data?.keys && keyButtons(access.data), health(status, locked)),
      !locked && outage(status),
    ),
    status.data?.label && el("p.label", status.data.label),
    el(
      "main",
      { ref: main, tabIndex: -1, class: status.stale && "stale" },
      locked
        ? el("div.narrow", card({ title: "This server needs a key" }, el(KeyForm)))
        : el(View, { key: shown, fields, status }),
    ),
  ];
}

const keyButtons = ({ write }) => [
  el("button.small", { onClick: () => askForKey(false), title: "Change the key" }, write ? "Write key" : "Read key"),
  el("button.small", { onClick: () => storeKey(null), title: "Forget the key" }, "Lock"),
];

function health({ data, error, stale }, locked) {
  const show = (text, tone) => el("a.pill.health", { href: link(""), class: tone }, text);
  if (locked) return show("Locked", "warn");
  if (error || stale) return show("No contact", "bad");
  if (!data) return show("Connecting");
  if (!data.alerts.length) return show("No alerts", "good");
  return show(
    plural(data.alerts.length, "alert"),
    data.alerts.some((one) => one.severity === "critical") ? "bad" : "warn",
  );
}

function outage({ error, stale, at }) {
  const cause = error?.message ?? "The server does not answer.";
  return (error || stale) && el("p.banner.bad", { role: "alert" }, cause, at && ` Last contact was at ${clock(at)}.`);
}

const draw = () => render(el(App), document.getElementById("app"));
addEventListener("hashchange", draw);
setInterval(draw, 1000); // ages go on, and figures go stale, even while no answer comes
draw();
