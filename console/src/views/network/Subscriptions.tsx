// The subscriptions whose home is the selected broker.

import type { SubscriptionStatus } from "bfsiena";
import { Fragment, type ReactNode, useCallback } from "react";

import { useSession } from "../../session";
import { UNKNOWN } from "../../ui/Facts";
import { bytes, count, duration } from "../../ui/format";
import { Loading, Problem } from "../../ui/states";
import { usePoll } from "../../ui/usePoll";
import type { Broker } from "./topology";

const MOST_ROWS = 200;

export function Subscriptions({ broker }: { broker: Broker }): ReactNode {
  const { client } = useSession();
  const ask = useCallback(() => client.api.subscriptions(), [client]);
  const { value, error } = usePoll(ask, 1000);
  const rows = value?.subscriptions.filter((each) => each.broker === broker.name) ?? [];

  const content = (): ReactNode => {
    if (!broker.status || value?.unanswered.includes(broker.name)) {
      return <p className="empty muted">They are unknown until it answers.</p>;
    }
    if (!value) return error ? <Problem error={error} /> : <Loading what="the subscriptions" />;
    if (rows.length > 0) return <Table rows={rows} />;
    return (
      <p className="empty muted">
        <span>
          Nobody subscribes here. Try a filter under <a href="#/events">Events</a>.
        </span>
      </p>
    );
  };
  return (
    <section className="panel network-subscriptions" aria-label="Subscriptions">
      <h3 className="clipped">
        Subscriptions at <span>{broker.name}</span>
      </h3>
      <div tabIndex={0}>{content()}</div>
    </section>
  );
}

function Table({ rows }: { rows: SubscriptionStatus[] }): ReactNode {
  // A short list keeps its order, so that rows do not jump while they are being read.
  const isCut = rows.length > MOST_ROWS;
  const behind = (row: SubscriptionStatus) => row.backlog + row.lag_events;
  const shown = isCut ? rows.toSorted((a, b) => behind(b) - behind(a)) : rows;
  return (
    <table>
      {isCut && (
        <caption className="muted">
          The {MOST_ROWS} of {count(rows.length)} that are furthest behind
        </caption>
      )}
      <thead>
        <tr>
          <th>Client</th>
          <th>Filter</th>
          <th>If slow</th>
          <th className="number" title="Matching events that are not sent, or not acknowledged">
            Backlog
          </th>
          <th className="number">Oldest</th>
          <th className="number">Unread</th>
          <th className="number">Gaps</th>
        </tr>
      </thead>
      <tbody>
        {shown.slice(0, MOST_ROWS).map((row, index) => (
          <Row key={index} row={row} />
        ))}
      </tbody>
    </table>
  );
}

/** Its clients, each with the jobs that it holds. */
function clientsOf({ clients, members }: SubscriptionStatus): string {
  const holdings = members.map(({ client, holds, held_seconds }) =>
    holds > 0 ? `${client} holds ${count(holds)} for ${duration(held_seconds)}` : client,
  );
  return (members.length > 0 ? holdings : clients).join(", ");
}

function badgesOf(row: SubscriptionStatus): [text: string, tone: string][] {
  const isDeserted = row.clients.length === 0;
  const all: [applies: boolean, text: string, tone: string][] = [
    [isDeserted, "no members", ""],
    [!isDeserted && !row.reading, "not reading", "warn"],
    [row.is_pacing, "pacing", "warn"],
    [row.is_backlog_full, "backlog full", "bad"],
    [row.lag_events > 0, `${count(row.lag_events)} behind in the journals`, "warn"],
    [row.retrying > 0, `${count(row.retrying)} retrying`, "warn"],
    [row.dead_letters > 0, `${count(row.dead_letters)} dead`, "bad"],
  ];
  return all.filter(([applies]) => applies).map(([, text, tone]) => [text, tone]);
}

function Row({ row }: { row: SubscriptionStatus }): ReactNode {
  return (
    <tr>
      <td>
        {clientsOf(row)}{" "}
        {row.group !== null && (
          <span className="badge">
            {row.durable ? "durable" : "group"} {row.group}
          </span>
        )}{" "}
        {badgesOf(row).map(([text, tone]) => (
          <Fragment key={text}>
            <span className={`badge ${tone}`}>{text}</span>{" "}
          </Fragment>
        ))}
      </td>
      <td>{row.filter === null ? `${count(row.filters)} filters` : <code>{row.filter}</code>}</td>
      <td className="muted">{row.on_slow}</td>
      <td className="number">{count(row.backlog)}</td>
      <td className="number">{row.backlog > 0 ? duration(row.backlog_age_seconds) : UNKNOWN}</td>
      <td className="number">{bytes(row.unread_bytes)}</td>
      <td className="number">
        <span className={row.gaps > 0 ? "badge bad" : undefined}>{count(row.gaps)}</span>
      </td>
    </tr>
  );
}
