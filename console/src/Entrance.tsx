/** Connects, asks for a login if the broker wants one, and then shows the shell. */

import { BfsienaError, Client, type ConnectOptions } from "bfsiena";
import { type ReactNode, useEffect, useMemo, useState } from "react";

import { Login } from "./Login";
import { SessionContext } from "./session";
import { Shell } from "./Shell";
import { Empty, Loading } from "./ui/states";
import { openWorkspace } from "./views/designer/store";

const RETRY_MS = 1_000;

type Stage =
  | { kind: "connecting" }
  | { kind: "unreachable"; reason: string }
  | { kind: "login"; reason?: string }
  | { kind: "in"; client: Client; connected: boolean };

export function Entrance(): ReactNode {
  // Credentials stay in this page's memory. With none, the user has signed out.
  const [login, setLogin] = useState<ConnectOptions | null>({});
  const stage = useConnection(login);
  const session = useMemo(() => {
    if (stage.kind !== "in") return null;
    const { client, connected } = stage;
    return { client, connected, grant: client.grant, broker: client.broker };
  }, [stage]);

  const switchUser = (): void => {
    openWorkspace(null);
    setLogin(null);
  };

  switch (stage.kind) {
    case "connecting":
      return <Loading what="the broker" />;
    case "unreachable":
      return <Empty title="The broker does not answer">{stage.reason}. Trying again…</Empty>;
    case "login":
      return <Login reason={stage.reason} onSubmit={setLogin} />;
    case "in":
      return (
        <SessionContext value={session}>
          <Shell key={session?.grant.user} onSwitchUser={switchUser} />
        </SessionContext>
      );
  }
}

function useConnection(login: ConnectOptions | null): Stage {
  const [stage, setStage] = useState<Stage>({ kind: "connecting" });
  useEffect(() => {
    if (!login) return setStage({ kind: "login" });
    let [isCurrent, stop] = [true, (): void => undefined];
    const enter = (client: Client): void => {
      const show = (): void => {
        openWorkspace(client.state === "closed" ? null : (client.grant.user ?? null));
        setStage(
          client.state === "closed"
            ? { kind: "login", reason: client.error?.message }
            : { kind: "in", client, connected: client.state === "connected" },
        );
      };
      const unwatch = client.watch(show);
      stop = () => {
        unwatch();
        client.close();
      };
      (isCurrent ? show : stop)();
    };
    const fail = (error: Error): void => {
      if (!isCurrent) return;
      if (error instanceof BfsienaError && error.code === "unauthorized") {
        const hasTried = Object.keys(login).length > 0;
        return setStage({ kind: "login", reason: hasTried ? error.message : undefined });
      }
      setStage({ kind: "unreachable", reason: error.message });
      setTimeout(attempt, RETRY_MS);
    };
    const attempt = (): void => {
      const base = new URL(".", location.href).href;
      if (isCurrent) Client.connect(base, { ...login, name: "console" }).then(enter, fail);
    };
    attempt();
    return () => {
      isCurrent = false;
      stop();
    };
  }, [login]);
  return stage;
}
