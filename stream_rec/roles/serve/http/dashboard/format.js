// Writing numbers, times and attributes. A missing value is a dash.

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
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${count(Math.max(seconds, 0) / size)} ${unit}`;
});

export const decimal = formatter({ minimumFractionDigits: 3 });
export const plural = (number, word) => `${count(number)} ${word}${number === 1 ? "" : "s"}`;

// Times are epoch seconds, and are shown in the browser's time zone.
export const ago = orDash((at) => `${duration(Date.now() / 1000 - at)} ago`);
export const clock = (at) => new Date(at * 1000).toLocaleTimeString("en-GB");
export const moment = orDash((at) =>
  new Date(at * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" }),
);

export const nameOf = (item) => item.title || item.item_id;
export const attribute = (value) => [value].flat().join(", ");
