// How views hang together, and where each is shown.
import type { View } from "./api/types";
import { KINDS } from "./map/kinds";
import { link, type Route } from "./route";
import { previewOf } from "./sql/tables";

const SIGNAL_KINDS = ["window", "join", "cluster"];

export const pageOf = ({ kind }: View) => (kind in KINDS ? "map" : SIGNAL_KINDS.includes(kind) ? "signals" : undefined);

export function viewLink(view: View, params?: Route["params"]): string {
  const page = pageOf(view);
  return page ? link(page, view.name, params) : previewOf(view.name);
}

/** At a hub, a traffic view also lists its table of partials, which only stands in for rows of its stream. */
export const inputsOf = ({ name, kind, input }: View) =>
  input.split(", ").filter((table, index) => !(kind === "traffic" && index > 0 && table === `${name}_partials`));

/** A table, and all those that it is made from. */
export function lineageOf(table: string, views: View[]): string[] {
  const view = views.find(({ name }) => name === table);
  return [table, ...(view ? inputsOf(view).flatMap((input) => lineageOf(input, views)) : [])];
}

/** The streams at the start of a view's chains of inputs. */
export function streamsOf(view: View, views: View[]): string[] {
  return lineageOf(view.name, views).filter((table) => !views.some(({ name }) => name === table));
}
