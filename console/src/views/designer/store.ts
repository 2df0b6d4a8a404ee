/** The workspace of one user. It outlives the view, and is written to localStorage at each change. */

import type { Import } from "bfsiena";
import { useSyncExternalStore } from "react";
import { freeName, nameOf } from "./plan/design";
import { fromToml, reordered } from "./plan/file";
import { arrange } from "./plan/placement";
import {
  blankTab,
  decode,
  encode,
  MAX_TABS,
  newTab,
  storageKey,
  type Tab,
  type User,
  type Workspace,
} from "./tabs";

interface State extends Workspace {
  /** Why the last action was refused, or what it could not do. */
  notice?: string;
}

const watchers = new Set<() => void>();
let user: User = null;
let state = load();

function load(): State {
  const fresh = { tabs: [blankTab()], active: 0 };
  try {
    const text = localStorage.getItem(storageKey(user));
    if (text === null) return fresh;
    const workspace = decode(text);
    // The first release stored every user's samples under this name.
    if (text.includes('"sample":')) localStorage.setItem(storageKey(user), encode(workspace, user));
    return workspace;
  } catch {
    return { ...fresh, notice: "The tabs that this browser had kept could not be read." };
  }
}

function show(next: State): void {
  state = next;
  watchers.forEach((watcher) => watcher());
}

// Without this, two windows would overwrite each other's tabs.
addEventListener("storage", ({ key }) => {
  if (key !== storageKey(user)) return;
  const next = load();
  const stored = (tab: Tab) => encode({ tabs: [tab], active: 0 }, user);
  const same = (tab: Tab, old?: Tab) => {
    if (old && stored(old) === stored(tab)) return old;
    // A user's samples are not stored, so each window keeps its own.
    const namesake = state.tabs.find(({ design }) => nameOf(design) === nameOf(tab.design));
    return user !== null && namesake ? { ...tab, sample: namesake.sample } : tab;
  };
  const tabs = next.tabs.map((tab, index) => same(tab, state.tabs[index]));
  show({ ...next, tabs, active: Math.min(state.active, tabs.length - 1) });
});

function watch(watcher: () => void): () => void {
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}

export const useWorkspace = () => useSyncExternalStore(watch, () => state);

export const tell = (notice?: string) => show({ ...state, notice });

export function change(how: (workspace: Workspace) => Workspace): void {
  const { tabs, active } = how(state);
  try {
    localStorage.setItem(storageKey(user), encode({ tabs, active }, user));
    show({ tabs, active });
  } catch {
    show({
      tabs,
      active,
      notice:
        "This browser has no room for these tabs, so a reload would lose changes. Save them as files.",
    });
  }
}

export function changeTab(id: string, how: (tab: Tab) => Tab): void {
  change(({ tabs, active }) => ({
    tabs: tabs.map((tab) => (tab.id === id ? how(tab) : tab)),
    active,
  }));
}

function addTab(tab: Tab): void {
  if (state.tabs.length >= MAX_TABS) return tell(`${MAX_TABS} tabs are open. Close one first.`);
  change(({ tabs }) => ({ tabs: [...tabs, tab], active: tabs.length }));
}

export function addBlankTab(): void {
  addTab(
    blankTab(
      freeName(
        "untitled",
        state.tabs.map((tab) => nameOf(tab.design)),
      ),
    ),
  );
}

/** Opens a pipeline file in a new tab, or in the active one if nothing has been done there. */
export function openPlan(text: string, origin: string, sample = "", warnings: string[] = []): void {
  let tab: Tab;
  try {
    tab = newTab(arrange(fromToml(text)), sample, warnings);
  } catch (error) {
    return tell(`Cannot open ${origin}: ${(error as Error).message}.`);
  }
  const old = state.tabs[state.active];
  if (
    old &&
    old.design.nodes.length + old.past.length + old.future.length + old.sample.length === 0
  ) {
    changeTab(old.id, () => tab);
  } else addTab(tab);
  const doubtful = reordered(tab.design).join(", ");
  if (doubtful)
    tell(
      `Check the order of the columns in ${doubtful}: names that are numbers were moved to the front.`,
    );
}

/** Opens each job in a tab, as far as there is room. */
export function openJobs({ jobs, warnings }: Import): void {
  for (const [index, { plan, name }] of jobs.entries()) {
    if (index > 0 && state.tabs.length >= MAX_TABS)
      return tell(`Opened ${index} of ${jobs.length} jobs: at most ${MAX_TABS} tabs can be open.`);
    const before = state.tabs;
    openPlan(plan, name, "", warnings);
    if (state.tabs === before) return;
  }
}

/** Shows this user's tabs, and forgets all that the page held for another. */
export function openWorkspace(owner: User): void {
  if (owner === user) return;
  user = owner;
  show(load());
}
