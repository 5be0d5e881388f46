// What the timeline shows. Each change is announced, and the parts of the page follow.

import { clamp, Scale } from "shared/drawing.js";
import { bytesOf, data } from "shared/page.js";

// At this step of the slider, each class has its own threshold. Step n is n hundredths.
export const OWN_STEP = 0;
const SHORTEST_SPAN = Math.min(25 * data.frameSeconds, data.duration);

async function unpack(base64) {
  const packed = new Blob([bytesOf(base64)]).stream();
  return new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
}

function openLane(packed) {
  const lane = { ...packed, events: [], misses: [] };
  let frame = 0;
  lane.times = packed.framesApart.map((frames) => (frame += frames) * data.frameSeconds);
  lane.reference = packed.reference.map(([onset, offset]) => ({ onset, offset }));
  lane.spans = packed.spans.map(([onset, offset, confidence, outcome, firstStep, lastStep]) => {
    return { lane, onset, offset, confidence, outcome, firstStep, lastStep };
  });
  return lane;
}

export const lanes = (await unpack(data.lanes)).map(openLane);
export const state = { start: 0, span: data.duration, step: OWN_STEP, selected: null };
const changes = new EventTarget();

/** Listen for changes of the "view", the "events" or the "selection". */
export function onChange(kind, listener) {
  changes.addEventListener(kind, listener);
}

function announce(kind) {
  changes.dispatchEvent(new Event(kind));
}

export function setStep(step) {
  state.step = step;
  for (const lane of lanes) {
    const present = lane.spans.filter((span) => span.firstStep <= step && step <= span.lastStep);
    lane.events = present.filter((span) => span.outcome !== "miss");
    lane.misses = present.filter((span) => span.outcome === "miss");
  }
  const { selected } = state;
  if (selected && (step < selected.firstStep || step > selected.lastStep)) state.selected = null;
  announce("events");
}

export function thresholdOf(lane) {
  return state.step === OWN_STEP ? lane.threshold : state.step / 100;
}

/** The order of `harken detect`'s rows. */
export function inTimeOrder(one, other) {
  const byTime = one.onset - other.onset || one.offset - other.offset;
  return byTime || one.lane.alphabetical - other.lane.alphabetical;
}

export function select(event) {
  state.selected = event;
  announce("selection");
}

export function scaleFor(canvas) {
  return new Scale(state.start, state.span, canvas.clientWidth);
}

export function isInView(time) {
  return state.start <= time && time <= state.start + state.span;
}

export function show(start, span = state.span) {
  state.span = clamp(span, SHORTEST_SPAN, data.duration);
  state.start = clamp(start, 0, data.duration - state.span);
  announce("view");
}

/** Multiply the span by a factor, while one time keeps its place on the screen. */
export function zoom(factor, time) {
  const span = clamp(state.span * factor, SHORTEST_SPAN, data.duration);
  const share = (time - state.start) / state.span;
  show(time - share * span, span);
}

/** Bring an event into view, wide enough to be seen. */
export function reveal({ onset, offset }) {
  const length = offset - onset;
  const span = clamp(state.span, 1.5 * length, 30 * length);
  if (span === state.span && isInView(onset) && isInView(offset)) return;
  show(onset + length / 2 - span / 2, span);
}
