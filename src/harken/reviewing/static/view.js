// What is on the stage: a candidate, a stretch of its recording, and the box to be judged.

import { clamp } from "shared/drawing.js";
import { data } from "shared/page.js";

// Context on each side: five times a short sound's length, up to this many seconds,
const USUAL_CONTEXT = 1.5;
// and at least this share of a long one's.
const LEAST_CONTEXT_SHARE = 0.2;
const SHORTEST_SPAN = 0.02;

export const view = {
  candidate: null,
  // Null where the recording could not be read.
  excerpt: null,
  // The candidate's onset and offset, as they have been moved.
  edges: null,
  // The onset and offset of a missed sound, until it is added or discarded.
  draft: null,
  // Other candidates and marks nearby.
  neighbours: [],
};

/** The box that keys and answers apply to. */
export function activeBox() {
  return view.draft ?? view.edges;
}

/** The stretch that a candidate is first shown in. */
export function stretchAround({ onset, offset }) {
  const length = offset - onset;
  const context = Math.max(Math.min(5 * length, USUAL_CONTEXT), LEAST_CONTEXT_SHARE * length);
  const span = clamp(length + 2 * context, SHORTEST_SPAN, data.longestSeconds);
  // Of a sound that is too long to be shown whole, the start is shown.
  const before = length < span ? (span - length) / 2 : USUAL_CONTEXT;
  const start = Math.max(0, onset - before);
  return { start, end: start + span };
}

/** The present stretch, made `factor` times as long around the box, or its own middle. */
export function stretchZoomed(factor) {
  const { start, end } = view.excerpt;
  const { onset, offset } = activeBox();
  const boxMiddle = (onset + offset) / 2;
  const middle = start < boxMiddle && boxMiddle < end ? boxMiddle : (start + end) / 2;
  const span = clamp((end - start) * factor, SHORTEST_SPAN, data.longestSeconds);
  const newStart = Math.max(0, middle - span / 2);
  return { start: newStart, end: newStart + span };
}

/** The present stretch, half its length later or with -1 earlier. It stays near the candidate. */
export function stretchMoved(direction) {
  const { start, end } = view.excerpt;
  const span = end - start;
  const earliest = Math.max(0, view.candidate.onset - data.longestSeconds);
  const latest = view.candidate.offset + data.longestSeconds - span;
  const newStart = clamp(start + (direction * span) / 2, earliest, latest);
  return { start: newStart, end: newStart + span };
}

/** Move the "onset" or the "offset" of the box. It stays in sight, and short of the other edge. */
export function moveEdge(edge, time) {
  const box = activeBox();
  const { start, end } = view.excerpt;
  const shortest = (end - start) / 500;
  const inSight = clamp(time, start, end);
  if (edge === "onset") box.onset = Math.max(0, Math.min(inSight, box.offset - shortest));
  else box.offset = Math.max(inSight, box.onset + shortest);
}
