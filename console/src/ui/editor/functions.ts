/** The functions of filters and queries, each as it is inserted, with its arguments. */
export const FUNCTIONS: ReadonlyMap<string, string> = new Map([
  ["abs(", "number"],
  ["round(", "number, digits"],
  ["lower(", "text"],
  ["upper(", "text"],
  ["length(", "value"],
  ["coalesce(", "value, ..."],
  ["in_cidr(", "address, '10.0.0.0/8'"],
  ["has_words(", "text, 'some words'"],
  ["has_phrase(", "text, 'some words'"],
  ["distance(", "lat, lon, lat2, lon2"],
  ["in_polygon(", "lat, lon, 'POLYGON((lon lat, ...))'"],
  ["CAST(", "value AS type"],
]);
