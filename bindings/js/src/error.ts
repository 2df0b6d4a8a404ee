import type { FilterId } from "./types.js";

/** A place in a filter or query, in bytes of UTF-8. */
export interface Span {
  start: number;
  end: number;
}

/** @internal */
export interface Failure {
  code: string;
  message: string;
  span?: Span;
  hint?: string;
  line?: number;
  rejected?: Rejection[];
}

/** @internal The filters that were not taken for one reason. */
export interface Rejection {
  message: string;
  filters: FilterId[];
}

/** A refusal by the broker, or the lack of one. */
export class BfsienaError extends Error {
  override readonly name = "BfsienaError";
  /** One of the HTTP API's codes, or `disconnected` or `closed`. */
  readonly code: string;
  readonly span?: Span;
  readonly hint?: string;
  readonly line?: number;
  /** The filters of a set that were not taken, with the reasons. */
  readonly rejected?: Map<FilterId, string>;

  /** @internal */
  constructor({ code, message, span, hint, line, rejected }: Failure) {
    super(message);
    [this.code, this.span, this.hint, this.line] = [code, span, hint, line];
    this.rejected = rejected && reasonsById(rejected);
  }
}

/** @internal */
export function reasonsById(rejections: Rejection[]): Map<FilterId, string> {
  return new Map(
    rejections.flatMap(({ message, filters }) => filters.map((id) => [id, message] as const)),
  );
}

/** @internal */
export function disconnected(message: string): BfsienaError {
  return new BfsienaError({ code: "disconnected", message });
}

/** @internal */
export function hasCode(error: unknown, ...codes: string[]): error is BfsienaError {
  return error instanceof BfsienaError && codes.includes(error.code);
}
