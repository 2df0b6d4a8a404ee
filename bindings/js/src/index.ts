export type { Api } from "./api.js";
export { Client, type State } from "./client.js";
export { BfsienaError, type Span } from "./error.js";
export type { Filters } from "./filters.js";
export { type Event, parse, stringify, type Value } from "./json.js";
export type { Item, Message } from "./message.js";
export type * from "./status.js";
export type { Subscription } from "./subscription.js";
export type * from "./types.js";
