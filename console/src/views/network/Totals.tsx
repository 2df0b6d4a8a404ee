// The whole network in a few figures.

import type { Status } from "bfsiena";
import type { ReactNode } from "react";

import { count } from "../../ui/format";
import { rateText } from "../../ui/Facts";
import { type Topology, TREND_SECONDS } from "./topology";

export function Totals({ topology: { brokers, links, trend } }: { topology: Topology }): ReactNode {
  const statuses = brokers.flatMap(({ status }) => status ?? []);
  const sum = (of: (status: Status) => number) =>
    count(statuses.reduce((total, status) => total + of(status), 0));
  const linksThatAre = (state: string) => links.filter((link) => link.state === state).length;
  const lost = brokers.filter(({ status }) => !status).map(({ name }) => name);
  const down = linksThatAre("down");
  return (
    <section className="panel network-totals" aria-label="Totals">
      <Total name="Brokers" value={`${statuses.length} up`}>
        {lost.length > 0 && (
          <span className="badge bad" title={lost.join(", ")}>
            {lost.length} lost
          </span>
        )}
      </Total>
      <Total name="Links" value={`${linksThatAre("active")} active`}>
        {down > 0 ? (
          <span className="badge bad">{down} down</span>
        ) : (
          <span className="muted">{linksThatAre("standby")} standby</span>
        )}
      </Total>
      <Total name="Published" value={rateText(trend.at(-1)?.published ?? null)}>
        <Spark trend={trend} of="published" />
      </Total>
      <Total name="Delivered" value={rateText(trend.at(-1)?.delivered ?? null)}>
        <Spark trend={trend} of="delivered" />
      </Total>
      <Total name="Clients" value={sum(({ clients }) => clients)} />
      <Total name="Subscriptions" value={sum(({ subscriptions }) => subscriptions)} />
      <Total name="Backlog" value={sum(({ backlog }) => backlog.events)} />
      <Total name="Gaps" value={sum(({ gaps }) => gaps)} />
    </section>
  );
}

function Total(props: { name: string; value: string; children?: ReactNode }): ReactNode {
  return (
    <div role="group" aria-label={props.name}>
      <span className="muted">{props.name}</span>
      <p>
        <b>{props.value}</b> {props.children}
      </p>
    </div>
  );
}

/** Up to the last minute of a rate, from zero to its peak. */
function Spark(props: { trend: Topology["trend"]; of: "published" | "delivered" }): ReactNode {
  const { trend, of } = props;
  const [start, end] = [trend[0]?.seconds ?? 0, trend.at(-1)?.seconds ?? 0];
  const peak = Math.max(1, ...trend.map((totals) => totals[of]));
  const span = Math.min(end - start, TREND_SECONDS) || 1;
  const points = trend.map((at) => `${(at.seconds - start) / span},${1 - at[of] / peak}`).join(" ");
  return (
    <svg className="spark" viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden>
      {trend.length > 1 && <polygon points={`0,1 ${points} 1,1`} />}
      <polyline points={points} />
    </svg>
  );
}
