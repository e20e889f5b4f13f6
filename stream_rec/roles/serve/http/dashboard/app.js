// Polls the server while the page is in view, and asks for the key when one is needed.

import { get, hasKey, setKey } from "./api.js";
import { showCharts } from "./charts.js";
import { byId } from "./dom.js";
import { showExperiment } from "./experiment.js";
import { exploreIfBlank } from "./explorer.js";
import { showAlerts, showHealth, showStatus, showTrending } from "./panels.js";

const POLL_MS = 2000;
const KEPT_RECORDS = 150;
const STALE_SECONDS = 30;

let records = [];

async function refresh() {
  const [status, fresh, experiment] = await Promise.allSettled([
    get("v1/status"),
    get("v1/metrics", { since: records.at(-1)?.at ?? 0 }),
    get("v1/experiment"),
  ]);
  if ([401, 403].includes(status.reason?.status)) return askForKey();
  byId("sign-in").hidden = true;
  document.querySelector("main").hidden = false;

  records = [...records, ...(fresh.value ?? [])].slice(-KEPT_RECORDS);
  const last = records.at(-1);
  showCharts(records, !status.value || status.value.at - last?.at > STALE_SECONDS);
  showTrending(last?.trending ?? []);
  if (experiment.value) showExperiment(experiment.value);
  if (status.value) {
    showStatus(status.value);
    showAlerts(status.value.alerts, status.value.at);
    await exploreIfBlank(status.value);
  } else {
    showAlerts([{ alert: "no_status", severity: "critical", message: status.reason.message }]);
  }
}

function askForKey() {
  if (hasKey()) byId("key-note").textContent = "That key was refused.";
  byId("sign-in").hidden = false;
  document.querySelector("main").hidden = true;
  showHealth("Locked", "warn");
  byId("key").focus();
  return new Promise((resolve) => {
    byId("sign-in").onsubmit = (event) => {
      event.preventDefault();
      setKey(byId("key").value.trim());
      byId("key").value = "";
      resolve();
    };
  }).then(refresh);
}

for (;;) {
  if (!document.hidden) await refresh().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? POLL_MS / 4 : POLL_MS));
}
