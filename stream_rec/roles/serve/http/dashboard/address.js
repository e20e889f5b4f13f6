// Each view and all that it shows is named after the #, as in #/users?id=ana, so ids stay out of proxies' logs.

/** Query parameters, without the empty ones. */
export const queryOf = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null && value !== ""));

export const link = (view, fields = {}) => `#/${view}?${queryOf(fields)}`.replace(/\?$/, "");

/** The view's name, and its `fields`. */
export function address() {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash);
  return { view, fields: Object.fromEntries(new URLSearchParams(query)) };
}

export const go = (view, fields) => location.assign(link(view, fields));

/** Change some fields of the address, with no new step for the Back button. */
export function amend(changes) {
  const { view, fields } = address();
  location.replace(link(view, { ...fields, ...changes }));
}
