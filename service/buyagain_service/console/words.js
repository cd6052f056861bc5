// Numbers and names as a reader sees them.

export const nameOf = (item) => item.name || item.product_id;
export const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const signedPercent = (share) => `${share < 0 ? "−" : "+"}${number(100 * Math.abs(share), 1)}%`;

// A prediction is never certain, so it is not rounded up to 100%.
export function percent(share) {
  if (share >= 0.995 && share < 1) return ">99%";
  return `${number(100 * share, share < 0.1 ? 1 : 0)}%`;
}
