// The URL is the console's state: `#/PAGE/SUBJECT?NAME=VALUE`.
import { useLayoutEffect, useState } from "preact/hooks";
import { queryString } from "./api/client";

type Params = Record<string, string | undefined>;

export interface Route {
  /** Undefined at the bare address. */
  page?: string;
  subject?: string;
  params: Params;
}

/** Browsers refuse frequent changes of the address, as from a dragged slider. */
const WRITE_EVERY_MS = 150;

let home = "";
let current = parse();
let unwritten: number | undefined;
let notify: (route: Route) => void = () => {};

function parse(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  const [, page, subject] = path.split("/");
  return {
    page: page || undefined,
    subject: subject || undefined,
    params: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

/** Names the page that the bare address shows. */
export function setHome(page: string) {
  home = page;
}

export function link(page: string, subject?: string, params: Params = {}): string {
  return `#/${page}${subject ? `/${subject}` : ""}${queryString(params)}`;
}

/** The present address, with some parameters changed. */
export function linkWith(changes: Params): string {
  return link(current.page ?? home, current.subject, { ...current.params, ...changes });
}

/** Changes parameters as a step that Back undoes. */
export function go(changes: Params) {
  location.hash = linkWith(changes);
  // The address may have been this one still, and then no event follows.
  followAddress();
}

function followAddress() {
  clearTimeout(unwritten);
  unwritten = undefined;
  notify((current = parse()));
}

/** Changes parameters without a step in the history. */
export function adjust(changes: Params) {
  current = { ...current, params: { ...current.params, ...changes } };
  notify(current);
  const before = location.hash;
  unwritten ??= window.setTimeout(() => {
    unwritten = undefined;
    if (location.hash === before) history.replaceState(null, "", linkWith({}));
  }, WRITE_EVERY_MS);
}

/** For the root component alone. */
export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useLayoutEffect(() => {
    notify = setRoute;
    addEventListener("hashchange", followAddress);
  }, []);
  return route;
}
