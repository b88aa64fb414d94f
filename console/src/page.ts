import type { About, Alert, View } from "./api/types";
import type { Loaded } from "./load";
import type { Route } from "./route";

/** What every page is given. `views` and `active` are kept up to date. */
export interface PageProps {
  about: About;
  views: View[];
  /** The active alerts, or null if the token may not read them. */
  active: Loaded<Alert[] | null | undefined>;
  route: Route;
}
