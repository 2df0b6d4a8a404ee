import type { Event } from "bfsiena";
import { useLayoutEffect, useMemo, useRef, useState, type KeyboardEvent } from "react";
import { MAX_COLUMNS, cellText, cells, follow, timeOfDay, type Column } from "./table/columns";
import { typeOf } from "./table/paths";
import "./EventTable.css";

export interface EventEntry {
  id: number;
  event: Event;
}

/** A row: an event, or a notice in its place among them. */
export type Entry = EventEntry | { id: number; notice: string };

const ROW_PX = 26;
/** A table that takes the height of its rows must have some before it can be measured. */
const FIRST_HEIGHT_PX = 800;
const SPARE_ROWS = 6;
const STEPS: Record<string, number | undefined> = {
  ArrowDown: 1,
  ArrowUp: -1,
  PageDown: 10,
  PageUp: -10,
  End: Infinity,
  Home: -Infinity,
};

/** A fixed list of events. */
export function EventTable({ events, label = "Events" }: { events: Event[]; label?: string }) {
  const entries = useMemo(() => events.map((event, id) => ({ id, event })), [events]);
  return <EntryTable entries={entries} label={label} />;
}

interface Props {
  entries: readonly Entry[];
  label: string;
  selected?: number | undefined;
  onSelect?: (entry: EventEntry) => void;
}

/** Events and notices. Only the rows in sight are in the document. */
export function EntryTable({ entries, label, selected, onSelect }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [height, setHeight] = useState(FIRST_HEIGHT_PX);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return;
    const observer = new ResizeObserver(() => setHeight(element.clientHeight));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);

  const first = Math.max(0, Math.min(top, entries.length - 1) - SPARE_ROWS);
  const end = Math.min(entries.length, first + Math.ceil(height / ROW_PX) + 2 * SPARE_ROWS);
  const all = useColumns(entries, first);
  const columns = all.slice(0, MAX_COLUMNS);
  const rows = entries.slice(first, end);
  const has = (name: string) => entries.some((entry) => "event" in entry && name in entry.event);
  const marks = {
    time: has("$time"),
    topic: has("$topic"),
    partial: has("$partial"),
    correction: has("$correction"),
  };
  const span = columns.length + 1 + Object.values(marks).filter(Boolean).length;

  const move = (key: KeyboardEvent<HTMLDivElement>) => {
    const step = STEPS[key.key];
    if (!onSelect || step === undefined) return;
    key.preventDefault();
    const events = entries.filter((entry) => "event" in entry);
    const at = events.findIndex((entry) => entry.id === selected);
    const next = events[Math.max(0, Math.min(events.length - 1, at + step))];
    if (!next) return;
    onSelect(next);
    const [box, y] = [key.currentTarget, entries.indexOf(next) * ROW_PX];
    box.scrollTop = Math.min(y, Math.max(box.scrollTop, y + 2 * ROW_PX - box.clientHeight));
  };

  return (
    <div
      className="event-table"
      ref={scroller}
      role="group"
      aria-label={onSelect ? `${label}; the arrow keys select` : label}
      tabIndex={0}
      onKeyDown={move}
      onScroll={({ currentTarget }) => setTop(Math.floor(currentTarget.scrollTop / ROW_PX))}
    >
      <div style={{ paddingBottom: (entries.length - end) * ROW_PX }}>
        <table aria-label={label} aria-rowcount={entries.length + 1}>
          <thead>
            <tr>
              {marks.time && <Heading path="$time" width={12} />}
              {marks.topic && <Heading path="$topic" width={16} />}
              {columns.map((column) => (
                <Heading key={column.path} {...column} />
              ))}
              {marks.partial && <Heading path="$partial" width={8} />}
              {marks.correction && <Heading path="$correction" width={11} />}
              {all.length > MAX_COLUMNS ? (
                <Heading path={`${all.length - MAX_COLUMNS} more columns`} width={18} />
              ) : (
                <td />
              )}
            </tr>
          </thead>
          <tbody>
            {first > 0 && <tr aria-hidden style={{ height: first * ROW_PX }} />}
            {rows.map((entry, index) => (
              // Keyed by place, so that a live table changes its text and keeps its elements.
              <tr
                key={index}
                aria-rowindex={first + index + 2}
                aria-selected={onSelect && entry.id === selected}
                className={"notice" in entry ? "event-notice" : undefined}
                onPointerDown={() => "event" in entry && onSelect?.(entry)}
              >
                {"event" in entry ? (
                  <Cells event={entry.event} columns={columns} marks={marks} />
                ) : (
                  <td colSpan={span} title={entry.notice}>
                    {entry.notice}
                  </td>
                )}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </div>
  );
}

/** The columns of the events from `first` on. */
function useColumns(entries: readonly Entry[], first: number): Column[] {
  const [last, setLast] = useState<{ entries?: unknown; first?: number; columns: Column[] }>({
    columns: [],
  });
  if (last.entries === entries && last.first === first) return last.columns;
  const events = entries.slice(first).flatMap((entry) => ("event" in entry ? [entry.event] : []));
  const columns = follow(last.columns, events);
  setLast({ entries, first, columns });
  return columns;
}

function Heading({ path, width, isNumeric }: { path: string; width: number; isNumeric?: boolean }) {
  return (
    <th
      scope="col"
      title={path}
      data-align={isNumeric ? "end" : undefined}
      style={{ width: `calc(${width}ch + 22px)` }}
    >
      {path}
    </th>
  );
}

interface CellsProps {
  event: Event;
  columns: Column[];
  marks: { time: boolean; topic: boolean; partial: boolean; correction: boolean };
}

function Cells({ event, columns, marks }: CellsProps) {
  const values = cells(event);
  return (
    <>
      {marks.time && <td data-type="envelope">{timeOfDay(event)}</td>}
      {marks.topic && <td data-type="envelope">{cellText(event.$topic)}</td>}
      {columns.map(({ path, width, isNumeric }) => {
        const text = cellText(values.get(path));
        return (
          <td
            key={path}
            title={text.length > width ? text : undefined}
            data-type={typeOf(values.get(path))}
            data-align={isNumeric ? "end" : undefined}
          >
            {text}
          </td>
        );
      })}
      {marks.partial && <td data-type="partial">{event.$partial === true && "partial"}</td>}
      {marks.correction && (
        <td data-type="partial">{event.$correction === true && "correction"}</td>
      )}
      <td />
    </>
  );
}
