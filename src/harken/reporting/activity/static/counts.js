// The counts that Python made, and their sums for one class.

import { bytesOf } from "shared/page.js";
import { counted } from "shared/text.js";

export const ALL_CLASSES = -1;

export async function unpack(base64) {
  const packed = new Blob([bytesOf(base64)]).stream();
  return new Response(packed.pipeThrough(new DecompressionStream("deflate"))).json();
}

/**
 * Sum a tally into bins. `binOf` gives a period's bin from its number. The result maps each bin
 * that was recorded to its `events`, `seconds` and `recorded` seconds.
 */
export function sums(tally, classIndex, binOf) {
  const bins = new Map();
  const periodBins = tally.numbers.map((number, period) => {
    const key = binOf(number);
    if (!bins.has(key)) bins.set(key, { events: 0, seconds: 0, recorded: 0 });
    const bin = bins.get(key);
    bin.recorded += tally.recordedSeconds[period];
    return bin;
  });
  let period = 0;
  tally.periodSteps.forEach((step, cell) => {
    period += step;
    if (classIndex !== ALL_CLASSES && tally.classIndices[cell] !== classIndex) return;
    periodBins[period].events += tally.events[cell];
    periodBins[period].seconds += tally.seconds[cell];
  });
  return bins;
}

export function largest(bins, measure) {
  let most = 0;
  for (const bin of bins.values()) most = Math.max(most, bin[measure]);
  return most;
}

/** Such as "45 s", "12 min" or "3.5 h". */
export function duration(seconds) {
  const rounded = (value) => Number(value.toPrecision(value < 10 ? 2 : 3)).toLocaleString("en");
  if (seconds < 120) return `${rounded(seconds)} s`;
  if (seconds < 7200) return `${rounded(seconds / 60)} min`;
  return `${rounded(seconds / 3600)} h`;
}

export function describe(bin) {
  if (!bin) return "not recorded";
  const heard = `heard for ${duration(bin.seconds)} of ${duration(bin.recorded)} recorded`;
  return `${counted(bin.events, "event")}, ${heard}`;
}

/** A time on the recorder's clock. It is held as UTC, so that no reader's zone shifts it. */
export function wallTime(milliseconds) {
  const text = new Date(milliseconds).toISOString();
  return { date: text.slice(0, 10), time: text.slice(11, 16) };
}

export function dayName(milliseconds) {
  const parts = { weekday: "short", day: "numeric", month: "short", timeZone: "UTC" };
  return new Date(milliseconds).toLocaleDateString("en-GB", parts).replace(",", "");
}
