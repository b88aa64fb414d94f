import type { Alert } from "../api/types";
import { count, duration, formatRelativeTime, moment, NOTHING } from "../format";
import { Badge, Card } from "../ui/parts";
import { type Column, Table } from "../ui/table";
import { Actions, type Intent } from "./actions";
import { Notes } from "./notes";
import { isActive, isCalling, isShelved, SEVERITIES } from "./state";

interface Props {
  name: string;
  alerts: Alert[];
  /** The only rule that is shown, if any. */
  rule?: string;
  linkOf: (alert: Alert) => string | undefined;
  /** Absent if the token may not act. */
  onChoose?: (intent: Intent) => void;
}

function State({ alert }: { alert: Alert }) {
  const { start_time, end_time, acknowledged_time, shelved_until } = alert;
  return (
    <>
      {end_time ? (
        <div>Cleared after {duration(Math.max(0, Date.parse(end_time) - Date.parse(start_time)) / 1000)}</div>
      ) : (
        <div>{isCalling(alert) ? <b>Active, unacknowledged</b> : "Active"}</div>
      )}
      {acknowledged_time && <div class="note">Acknowledged {moment(acknowledged_time)}</div>}
      {isShelved(alert) && <div class="note">Shelved until {moment(shelved_until)}</div>}
    </>
  );
}

function Message({ alert }: { alert: Alert }) {
  return (
    <details key={alert.alert}>
      <summary>
        {alert.message}
        <Notes alert={alert} />
      </summary>
      <p class="note">
        Rule {alert.rule} on {alert.input} · alert {alert.alert}
      </p>
      {alert.details && <code>{alert.details.replaceAll(',"', ', "')}</code>}
    </details>
  );
}

export function Group({ name, alerts, rule, linkOf, onChoose }: Props) {
  const active = alerts.filter(isActive).length;
  const columns: Column<Alert>[] = [
    {
      title: "Severity",
      cell: (row) => <Badge tone={isActive(row) ? SEVERITIES[row.severity].tone : "plain"}>{row.severity}</Badge>,
    },
    {
      title: "Key",
      kind: "long",
      cell: (row) => {
        const href = linkOf(row);
        return href ? <a href={href}>{row.key ?? row.input}</a> : (row.key ?? NOTHING);
      },
    },
    { title: "Message", kind: "long", cell: (row) => <Message alert={row} /> },
    {
      title: "Started",
      cell: (row) => (
        <>
          {formatRelativeTime(Date.parse(row.start_time))}
          <div class="note">{moment(row.start_time)}</div>
        </>
      ),
    },
    { title: "State", cell: (row) => <State alert={row} /> },
  ];
  if (onChoose) {
    columns.push({
      title: "",
      cell: (row) => (
        <Actions
          key={row.alert}
          alerts={[row]}
          title={row.key === null ? row.rule : `${row.rule} of ${row.key}`}
          onChoose={onChoose}
        />
      ),
    });
  }
  const title = `the group ${name}${rule ? `, for the rule ${rule}` : ""}`;
  return (
    <Card
      title={name}
      note={`${count(active)} active, ${count(alerts.length - active)} cleared`}
      tools={onChoose && <Actions {...{ alerts, title, onChoose }} group={{ group: name, rule }} />}
    >
      <Table rows={alerts} columns={columns} none="" step={10} />
    </Card>
  );
}
