import { useState } from "preact/hooks";
import { get } from "../api/client";
import type { Stream } from "../api/types";
import { count } from "../format";
import { useLoad } from "../load";
import type { PageProps } from "../page";
import { linkWith } from "../route";
import { Empty, Failure, Tabs, When } from "../ui/parts";
import { ActionDialog, type Intent } from "./actions";
import { Group } from "./group";
import { loadCleared, merged } from "./history";
import { originOf } from "./origin";
import { Shelves } from "./shelves";
import { grouped, isActive, isShelved } from "./state";

const GROUPS = 20;

const FILTERS = [
  { name: "recent", title: "Active and recent", has: () => true, none: "No alerts" },
  { name: "active", title: "Active", has: isActive, none: "No active alerts" },
  { name: "shelved", title: "Shelved", has: isShelved, none: null },
] as const;

function Alerts({ about, views, active, route: { params } }: PageProps) {
  const rule = params.rule || undefined;
  const filter = FILTERS.find(({ name }) => name === params.show) ?? FILTERS[0];
  const history = useLoad((signal) => loadCleared(rule, signal), [rule], { every: 5000 });
  const streams = useLoad((signal) => get<Stream[]>("streams", signal), []);
  const [intent, setIntent] = useState<Intent>();
  const [outcome, setOutcome] = useState<string>();
  const [shown, setShown] = useState(GROUPS);
  const close = (outcome?: string) => {
    setIntent(undefined);
    setOutcome(outcome);
    active.reload();
    history.reload();
  };
  const onChoose = about.operator ? setIntent : undefined;
  const all = merged(active.data ?? [], history.data ?? []);
  const groups = grouped(all.filter((alert) => filter.has(alert) && (!rule || alert.rule === rule)));

  return (
    <div class="alerts">
      <div class="bar">
        <Tabs
          label="Show"
          current={filter.name}
          tabs={FILTERS.map((each) => ({ ...each, href: linkWith({ show: each.name }) }))}
        />
        {rule && (
          <span>
            Only the rule <b>{rule}</b> · <a href={linkWith({ rule: undefined })}>All rules</a>
          </span>
        )}
        <span role="status">{outcome}</span>
        {!about.operator && (
          <span class="note">Your token may read alerts, but not acknowledge, shelve or clear them.</span>
        )}
      </div>
      <div class="stack">
        <Failure error={history.error} />
        {filter.name === "shelved" && <Shelves {...{ rule, onChoose }} refresh={intent} />}
        {groups.slice(0, shown).map(([name, alerts]) => (
          <Group
            key={name}
            {...{ name, alerts, rule, onChoose }}
            linkOf={(alert) => originOf(alert, views, streams.data ?? [])}
          />
        ))}
        {groups.length > shown && (
          <button onClick={() => setShown(shown * 3)}>Show more groups ({count(groups.length - shown)} left)</button>
        )}
        {groups.length === 0 && history.data && filter.none && (
          <Empty title={filter.none}>
            <p>
              Alerts are raised by <code>[rules.NAME]</code> sections and by anomaly views.
            </p>
          </Empty>
        )}
      </div>
      {intent && <ActionDialog intent={intent} onClose={close} />}
    </div>
  );
}

export function AlertsPage(page: PageProps) {
  return (
    <When loaded={page.active}>
      {(active) => (active ? <Alerts {...page} /> : <Empty title="Your token may not read alerts" />)}
    </When>
  );
}
