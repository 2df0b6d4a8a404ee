import type { Broker } from "./topology";

export interface Trouble {
  text: string;
  tone: "warn" | "bad";
}

/** The worst that can be said of a broker, in a word or two. */
export function troubleOf({ state, status }: Broker): Trouble | null {
  if (state === "unreachable") return { text: "unreachable", tone: "bad" };
  if (!status) return { text: "not answering", tone: "warn" };
  if (status.journal.failure || status.backlog.failure) return { text: "failing", tone: "bad" };
  if (status.backlog.full > 0) return { text: "backlog full", tone: "warn" };
  if (status.journal.held.length > 0) return { text: "held back", tone: "warn" };
  if (!status.in_step) return { text: "settling", tone: "warn" };
  return null;
}
