// Values as people read them.

/** @type {[string, number][]} */
const UNITS = [
  ["years", 31_557_600_000],
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];
const JSON_CHARACTERS_MAX = 100_000;

/** To the second. @param {string} time */
export function moment(time) {
  return time.replace(/\.\d+/, "").replace("T", " ").replace("Z", "");
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const [unit, size] = UNITS.find(([, size]) => milliseconds >= size) ?? ["ms", 1];
  const amount = Math.max(0, milliseconds) / size;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${unit}`;
}

/** @param {string} start @param {string | null} [end] By default, now. */
export function between(start, end) {
  return duration((end ? Date.parse(end) : Date.now()) - Date.parse(start));
}

/** @param {string} time */
export function relative(time) {
  const age = Date.now() - Date.parse(time);
  if (Math.abs(age) < 1000) return "just now";
  return age > 0 ? `${duration(age)} ago` : `in ${duration(-age)}`;
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/** @param {string} name A name in JSON, such as `timed_out`. */
export function words(name) {
  return name.replaceAll("_", " ");
}

/** @param {unknown} value */
export function pretty(value) {
  const text = JSON.stringify(value ?? null, null, 2);
  if (text.length <= JSON_CHARACTERS_MAX) return text;
  const rest = count(text.length - JSON_CHARACTERS_MAX);
  return `${text.slice(0, JSON_CHARACTERS_MAX)}\n… and ${rest} more characters, which the command line shows`;
}

/** @param {unknown} error */
export function messageOf(error) {
  const message = error instanceof Error ? error.message : String(error);
  return message.charAt(0).toUpperCase() + message.slice(1);
}

/** What a date or time field holds, taken as UTC. @param {string} text */
export function timeOf(text) {
  if (!text) return undefined;
  const time = new Date(/^\d{4}-\d\d-\d\d(T[\d:.]+)?$/.test(text) ? `${text}Z` : Number.NaN);
  if (Number.isNaN(time.getTime()))
    throw new RangeError(`\`${text}\` is not a date like 2021-03-07T08:00.`);
  return time.toISOString();
}
