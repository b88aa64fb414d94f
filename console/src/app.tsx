import { useEffect } from "preact/hooks";
import { AlertCount } from "./alerts/count";
import { AlertsPage } from "./alerts/page";
import { ApiError, get, unlessRefused } from "./api/client";
import { forgetToken, token } from "./api/token";
import type { About, Alert, View } from "./api/types";
import { CorrelationsPage } from "./correlations/page";
import { useLoad } from "./load";
import { MapPage } from "./map/page";
import { OperationsPage } from "./operations/page";
import { link, setHome, useRoute } from "./route";
import { SignIn } from "./sign-in";
import { SignalsPage } from "./signals/page";
import { SqlPage } from "./sql/page";
import { setZone } from "./time";
import { Empty, Tabs } from "./ui/parts";
import { pageOf } from "./views";

/** A new page needs only an entry here. */
const PAGES = [
  { name: "map", title: "Map", Page: MapPage },
  { name: "signals", title: "Signals", Page: SignalsPage },
  { name: "alerts", title: "Alerts", Page: AlertsPage },
  { name: "correlations", title: "Correlations", Page: CorrelationsPage },
  { name: "sql", title: "SQL", Page: SqlPage },
  { name: "operations", title: "Operations", Page: OperationsPage },
];

/** Null if the server wants a token, or another one. */
async function loadServer(signal: AbortSignal) {
  try {
    const [about, views] = await Promise.all([get<About>("about", signal), get<View[]>("views", signal)]);
    setZone(about.timezone);
    const pages = views.map(pageOf);
    const home = pages.includes("signals") && !pages.includes("map") ? "signals" : "map";
    setHome(home);
    return { about, views, home };
  } catch (error) {
    if (error instanceof ApiError && [401, 403].includes(error.status)) return null;
    throw error;
  }
}

export function App() {
  const route = useRoute();
  const { data: server, error, loading, reload } = useLoad(loadServer, [], { every: 5000 });
  const active = useLoad(
    async (signal) => (server ? unlessRefused(get<Alert[]>("alerts", signal)) : undefined),
    [Boolean(server)],
    { every: 2000 },
  );
  const page = PAGES.find(({ name }) => name === (route.page ?? server?.home));
  const tabs = PAGES.map(({ name, title }) => ({
    name,
    title,
    href: link(name),
    badge: name === "alerts" && <AlertCount active={active.data ?? []} />,
  }));
  useEffect(() => {
    document.title = [route.subject, page?.title, "Weir"].filter(Boolean).join(" · ");
  }, [route.subject, page]);
  const signOut = () => {
    forgetToken();
    location.reload();
  };

  return (
    <>
      <header class="top">
        <a class="brand" href="#/">
          <svg viewBox="2 5 28 24" aria-hidden="true">
            <path d="M5 10h8c6 0 3 7 9 7h5M5 17h6c6 0 3 7 9 7h7" />
          </svg>
          <span>Weir</span>
        </a>
        {server && <Tabs label="Pages" current={page?.name} tabs={tabs} />}
        {server && (
          <div class="about">
            <span>Times in {server.about.timezone}</span>
            <a href="docs/">API</a>
            <a href="console/licences.txt" title="Licences of the console's libraries">
              v{server.about.version}
            </a>
            {token() && <button onClick={signOut}>Sign out</button>}
          </div>
        )}
      </header>
      {error && (
        <p class="outage" role="alert">
          {error.message} What you see may be out of date. Trying again…
        </p>
      )}
      <main>
        {server === null && <SignIn refused={!loading && token() !== null} onToken={reload} />}
        {server &&
          (page ? (
            <page.Page {...server} active={active} route={route} />
          ) : (
            <Empty title="There is no such page">
              <a href="#/">Go to the start</a>
            </Empty>
          ))}
      </main>
    </>
  );
}
