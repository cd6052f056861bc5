// The shop's wall clock. The API reads a time without an offset as the shop's, whatever zone the browser is in.

const DAY = 86_400_000;

const asNumber = (time) => Date.parse(`${time.slice(0, 16)}:00Z`);

export const daysBetween = (earlier, later) => (asNumber(later) - asNumber(earlier)) / DAY;

// A minute more, so that the order itself counts even with no days added.
export const daysAfter = (time, days) => new Date(asNumber(time) + days * DAY + 60_000).toISOString().slice(0, 16);

export function inWords(time, parts = { day: "numeric", month: "short", year: "numeric" }) {
  return new Date(asNumber(time)).toLocaleString("en-GB", { ...parts, timeZone: "UTC" });
}

export function usualGap(orders) {
  const gaps = orders.slice(1).map((order, i) => daysBetween(order.placed_at, orders[i].placed_at));
  return Math.max(Math.round(gaps.sort((a, b) => a - b)[gaps.length >> 1] ?? 7), 1);
}
