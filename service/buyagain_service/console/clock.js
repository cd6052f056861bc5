// The shop's wall clock. The API reads a time without an offset as the shop's, whatever zone the browser is in.

import { counted } from "./words.js";

const MINUTE = 60_000;
const DAY = 86_400_000;
const STALE_DAYS = 30; // The commands too call the orders old after this long.

export const wallTime = (time) => time.slice(0, 16);
const asNumber = (time) => Date.parse(time.length === 10 ? time : `${wallTime(time)}:00Z`);
export const isTime = (text) => /^\d{4}-\d\d-\d\d(T\d\d:\d\d)?$/.test(text ?? "") && !Number.isNaN(asNumber(text));

export const daysBetween = (earlier, later) => (asNumber(later) - asNumber(earlier)) / DAY;
export const calendarDaysBetween = (earlier, later) => daysBetween(earlier.slice(0, 10), later.slice(0, 10));

// It adds a minute, so that the order itself counts even with no days added.
export const daysAfter = (time, days) => wallTime(new Date(asNumber(time) + days * DAY + MINUTE).toISOString());

export function inWords(time, parts = { day: "numeric", month: "short", year: "numeric" }) {
  return new Date(asNumber(time)).toLocaleString("en-GB", { ...parts, timeZone: "UTC" });
}

// Both times have offsets.
export function ago(time, now) {
  const minutes = Math.floor((Date.parse(now) - Date.parse(time)) / MINUTE);
  if (minutes < 1) return "just now";
  if (minutes < 120) return `${counted(minutes, "minute")} ago`;
  if (minutes < 48 * 60) return `${counted(Math.floor(minutes / 60), "hour")} ago`;
  return `${counted(Math.floor(minutes / (24 * 60)), "day")} ago`;
}

// The time to predict for, given the URL's `at`. Null means now. Where the orders ended long ago, every customer would
// seem to have left, so the default is then the day after the last order.
export function timeToPredict(at, { last_order_at, now }) {
  if (isTime(at)) return at;
  const isStale = last_order_at && daysBetween(last_order_at, now) > STALE_DAYS;
  return isStale && at !== "now" ? daysAfter(last_order_at, 1) : null;
}
