// All about the selected broker, except its subscriptions.

import type { JournalStatus, Status } from "bfsiena";
import { type ReactNode, useCallback } from "react";

import { useSession } from "../../session";
import { bytes, count, duration, short } from "../../ui/format";
import { Empty, Problem } from "../../ui/states";
import { usePoll } from "../../ui/usePoll";
import { Facts, Part, percent, rateText, UNKNOWN } from "../../ui/Facts";
import { type Broker, isAddress, type Link } from "./topology";
import { troubleOf } from "./trouble";

const LINK_TONES = { active: "good", standby: "", down: "bad" };

export function Details({ broker, links }: { broker: Broker; links: Link[] }): ReactNode {
  const { name, status } = broker;
  const trouble = troubleOf(broker);
  return (
    <aside className="panel network-details" aria-label={`About ${name}`} tabIndex={0}>
      <header>
        <h2 className="clipped">{name}</h2>
        <span className={`badge ${trouble?.tone ?? "good"}`}>{trouble?.text ?? "up"}</span>
        {status && (
          <span className="muted clipped" title={`Routing: ${status.routing}`}>
            v{status.version} · network {status.network}
          </span>
        )}
      </header>
      {status ? (
        <>
          <div className="part">
            <Figures broker={broker} status={status} />
          </div>
          <Holding journal={status.journal} />
          <Journal journal={status.journal} />
          <Backlogs status={status} />
          <Links broker={broker} links={links} />
          <Clients broker={name} />
        </>
      ) : (
        <>
          <Links broker={broker} links={links} />
          <Empty title={broker.state === "silent" ? "It does not answer" : "No link reaches it"}>
            {broker.state === "silent"
              ? "Its links are up, so it may be overloaded or frozen."
              : "It has stopped, or the network is divided. It shows here again once it is back."}
          </Empty>
        </>
      )}
    </aside>
  );
}

function Figures({ broker, status }: { broker: Broker; status: Status }): ReactNode {
  const facts = {
    CPU: broker.cpu === null ? UNKNOWN : percent(broker.cpu),
    Memory: broker.memoryBytes === null ? UNKNOWN : bytes(broker.memoryBytes),
    Uptime: duration(status.uptime_seconds),
    Published: short(status.events_published),
    Delivered: short(status.events_delivered),
    Rejected: short(status.events_rejected),
    "Own filters": count(status.filters),
    "Remote filters": count(status.remote_filters),
    Gaps: count(status.gaps),
  };
  return <Facts of={facts} />;
}

function Holding({ journal: { held, held_by } }: { journal: JournalStatus }): ReactNode {
  if (held.length === 0) return null;
  return (
    <Part title="Held back">
      <p className="holding">
        <b>{held.join(", ")}</b> {held.length === 1 ? "waits" : "wait"} for{" "}
        {held_by.length > 0 ? <b>{held_by.join(", ")}</b> : "this broker"}.
      </p>
    </Part>
  );
}

function Journal({ journal }: { journal: JournalStatus }): ReactNode {
  return (
    <Part title="Journal">
      {journal.failure && <Problem error={`Publishers are refused: ${journal.failure}`} />}
      <Gauge used={journal.bytes} capacity={journal.capacity_bytes} isStored={journal.is_stored} />
      <Facts
        of={{
          Size: bytes(journal.bytes),
          Events: short(journal.events),
          Oldest: journal.events > 0 ? duration(journal.age_seconds) : UNKNOWN,
        }}
      />
    </Part>
  );
}

function Backlogs({ status: { backlog, journal } }: { status: Status }): ReactNode {
  return (
    <Part title="Backlogs">
      {backlog.failure && <Problem error={`The disk does not take them: ${backlog.failure}`} />}
      <Gauge
        used={backlog.memory_bytes}
        capacity={backlog.memory_capacity_bytes}
        isStored={false}
      />
      {journal.is_stored && (
        <Gauge used={backlog.disk_bytes} capacity={backlog.disk_capacity_bytes} isStored />
      )}
      <Facts
        of={{
          Waiting: short(backlog.events),
          "Longest wait": backlog.events > 0 ? duration(backlog.age_seconds) : UNKNOWN,
          Full: count(backlog.full),
        }}
      />
    </Part>
  );
}

function Gauge(props: { used: number; capacity: number; isStored: boolean }): ReactNode {
  const share = Math.min(props.used / (props.capacity || 1), 1);
  return (
    <>
      <p className="muted">
        {percent(share)} of {bytes(props.capacity)}, {props.isStored ? "on disk" : "in memory"}
      </p>
      <div className="gauge" aria-hidden>
        <div style={{ width: `${100 * share}%` }} />
      </div>
    </>
  );
}

function Links({ broker: { name, status }, links }: { broker: Broker; links: Link[] }): ReactNode {
  const named = links.flatMap(({ a, b, forth, back, ...link }) => [
    ...(a === name ? [{ ...link, peer: b, sent: forth, received: back }] : []),
    ...(b === name ? [{ ...link, peer: a, sent: back, received: forth }] : []),
  ]);
  const nameless = (status?.links ?? []).filter(({ peer }) => isAddress(peer));
  const rows = [...named, ...nameless.map((link) => ({ ...link, sent: null, received: null }))];
  if (rows.length === 0) return null;
  return (
    <Part title="Links">
      <table className="links">
        <thead>
          <tr>
            <th>Peer</th>
            <th>State</th>
            <th className="number">In</th>
            <th className="number">Out</th>
          </tr>
        </thead>
        <tbody>
          {rows.map(({ peer, state, reason, sent, received }) => (
            <tr key={peer}>
              <td>{peer}</td>
              <td>
                <span className={`badge ${LINK_TONES[state]}`}>{state}</span>
              </td>
              {state === "down" ? (
                <td colSpan={2} className="muted">
                  {reason}
                </td>
              ) : (
                <>
                  <td className="number">{rateText(received)}</td>
                  <td className="number">{rateText(sent)}</td>
                </>
              )}
            </tr>
          ))}
        </tbody>
      </table>
    </Part>
  );
}

function Clients({ broker }: { broker: string }): ReactNode {
  const { client } = useSession();
  const ask = useCallback(() => client.api.clients(broker), [client, broker]);
  const { value, error } = usePoll(ask, 1000);
  if (!value || value.total === 0) {
    const waiting = <p className="muted">{value ? "None is connected." : "Asking…"}</p>;
    return <Part title="Clients">{error ? <Problem error={error} /> : waiting}</Part>;
  }
  const unlisted = value.total - value.clients.length;
  return (
    <Part title="Clients">
      <table>
        <thead>
          <tr>
            <th>Name</th>
            <th>User</th>
            <th className="number">Subscriptions</th>
          </tr>
        </thead>
        <tbody>
          {value.clients.map(({ name, user, subscriptions }, index) => (
            <tr key={index}>
              <td>{name}</td>
              <td className="muted">{user ?? UNKNOWN}</td>
              <td className="number">{count(subscriptions)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {unlisted > 0 && <p className="muted">And {count(unlisted)} more.</p>}
    </Part>
  );
}
