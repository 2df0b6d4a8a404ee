/** The open designs and their histories, and the form in which a browser keeps them. */

import { type Design, newId, type Point } from "./plan/design";
import { fromToml, toToml } from "./plan/file";

export const MAX_TABS = 20;
const MAX_UNDO = 200;

export interface Tab {
  id: string;
  design: Design;
  /** JSON Lines to try it on. */
  sample: string;
  /** Those of the import that gave the design. */
  warnings: string[];
  past: Design[];
  future: Design[];
  /** What the last edit changed. Edits in a row of one subject are undone together. */
  subject?: string;
  /** Counts undos and redos, after which forms must drop what was typed into them. */
  revision: number;
}

export interface Workspace {
  tabs: Tab[];
  active: number;
}

export function newTab(design: Design, sample = "", warnings: string[] = []): Tab {
  return { id: newId(), design, sample, warnings, past: [], future: [], revision: 0 };
}

export const blankTab = (name = "untitled") =>
  newTab({ settings: { version: 1n, name }, nodes: [] });

export function edited(tab: Tab, design: Design, subject?: string): Tab {
  const goesOn = subject !== undefined && subject === tab.subject;
  const past = goesOn ? tab.past : [...tab.past, tab.design].slice(-MAX_UNDO);
  return { ...tab, design, past, future: [], subject };
}

function travelled(tab: Tab, design: Design | undefined, past: Design[], future: Design[]): Tab {
  return design
    ? { ...tab, design, past, future, subject: undefined, revision: tab.revision + 1 }
    : tab;
}

export const undone = (tab: Tab) =>
  travelled(tab, tab.past.at(-1), tab.past.slice(0, -1), [tab.design, ...tab.future]);

export const redone = (tab: Tab) =>
  travelled(tab, tab.future[0], [...tab.past, tab.design], tab.future.slice(1));

export function closed({ tabs, active }: Workspace, index: number): Workspace {
  const rest = tabs.filter((_, i) => i !== index);
  if (rest.length === 0) return { tabs: [blankTab()], active: 0 };
  return { tabs: rest, active: Math.min(index < active ? active - 1 : active, rest.length - 1) };
}

/**
 * Each user has a key. Another format gets other keys, so that no version overwrites what it
 * cannot read.
 */
export const storageKey = (user: User) => `bfsiena.designer.v1${user === null ? "" : `/${user}`}`;

/** A user's name, or null for a visitor who has not signed in. */
export type User = string | null;

interface Stored {
  active: number;
  /** `from` is kept beside the file, which cannot say that only a second input is connected. */
  tabs: {
    plan: string;
    /** The sample, if anyone could have had its events without signing in. */
    publicSample?: string;
    warnings?: string[];
    nodes: { position: Point; from: string[] }[];
  }[];
}

/** A user's samples may hold live events, so they are left out: storage has no login. */
export function encode({ tabs, active }: Workspace, user: User): string {
  const stored: Stored = {
    active,
    tabs: tabs.map(({ design, sample, warnings }) => ({
      plan: toToml(design),
      publicSample: user === null ? sample : undefined,
      warnings,
      nodes: design.nodes.map(({ position, from }) => ({ position, from })),
    })),
  };
  return JSON.stringify(stored);
}

/** Throws if the text is not what `encode` gives. */
export function decode(text: string): Workspace {
  const stored = JSON.parse(text) as Stored;
  const tabs = stored.tabs.map(({ plan, publicSample, warnings, nodes }) => {
    const design = fromToml(plan);
    return newTab(
      { ...design, nodes: design.nodes.map((node, i) => ({ ...node, ...nodes[i] })) },
      publicSample,
      warnings,
    );
  });
  if (!tabs[stored.active]) throw new Error("the active tab is missing");
  return { tabs, active: stored.active };
}
