// Clicking, dragging and scrolling on the spectrogram and the lanes.

import { clamp } from "shared/drawing.js";
import { byId, data } from "shared/page.js";
import { clock } from "shared/text.js";
import { noteMovedByHand, playFrom } from "page/player.js";
import { lanes, scaleFor, select, show, state, zoom } from "page/state.js";

// How far from an event, in pixels, a mouse or a finger still means it.
const MOUSE_REACH = 5;
const FINGER_REACH = 14;
// A pointer that moves fewer pixels than this has clicked.
const SHORTEST_DRAG = 5;
// Pixels of scrolling that zoom by a factor of e.
const WHEEL_PIXELS = 300;

let drag = null;

/** The lane's event or miss that is nearest to the pointer, if one is within reach. */
function eventAt(pointer, lane) {
  if (!lane) return null;
  const scale = scaleFor(lane.canvas);
  // offsetX is rounded to whole pixels, which may hold many events.
  const x = pointer.clientX - lane.canvas.getBoundingClientRect().left;
  let nearest = null;
  let shortest = pointer.pointerType === "touch" ? FINGER_REACH : MOUSE_REACH;
  for (const event of [...lane.events, ...lane.misses]) {
    const distance = Math.max(scale.x(event.onset) - x, x - scale.x(event.offset), 0);
    if (distance < shortest) {
      nearest = event;
      shortest = distance;
    }
  }
  return nearest;
}

function describe({ lane, onset, offset, confidence, outcome }) {
  const parts = [lane.label, `${clock(onset, 2)} to ${clock(offset, 2)}`];
  if (outcome !== "miss") parts.push(`confidence ${confidence.toFixed(2)}`);
  if (outcome !== "unscored") parts.push(outcome);
  return parts.join(", ");
}

function showTip(pointer, event) {
  const tip = byId("tip");
  tip.hidden = !event;
  if (!event) return;
  tip.textContent = describe(event);
  tip.style.left = "0"; // There it has the room to take its full width.
  tip.style.left = `${clamp(pointer.clientX + 12, 0, innerWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${Math.min(pointer.clientY + 16, innerHeight - tip.offsetHeight)}px`;
}

function pan(pointer, canvas) {
  const moved = pointer.clientX - drag.x;
  drag.hasMoved ||= Math.abs(moved) >= SHORTEST_DRAG;
  if (!drag.hasMoved) return;
  show(drag.start - (moved / canvas.clientWidth) * state.span);
  noteMovedByHand();
}

function click(pointer, canvas, lane) {
  const event = eventAt(pointer, lane);
  select(event);
  playFrom(event ? event.onset : clamp(scaleFor(canvas).time(pointer.offsetX), 0, data.duration));
}

function turnWheel(wheel, canvas, lane) {
  const scale = scaleFor(canvas);
  if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) {
    show(scale.time(wheel.deltaX));
  } else if (wheel.ctrlKey || !lane) {
    zoom(Math.exp(wheel.deltaY / WHEEL_PIXELS), scale.time(wheel.offsetX));
  } else {
    return; // Over the lanes, a plain wheel scrolls them.
  }
  noteMovedByHand();
  wheel.preventDefault();
}

function letGo() {
  drag = null;
  byId("tip").hidden = true;
}

/** The spectrogram's canvas has no lane. */
function listen(canvas, lane = null) {
  canvas.onpointerdown = (pointer) => {
    if (pointer.button !== 0) return;
    drag = { x: pointer.clientX, start: state.start, hasMoved: false };
    canvas.setPointerCapture(pointer.pointerId);
  };
  canvas.onpointermove = (pointer) => {
    if (drag) pan(pointer, canvas);
    showTip(pointer, eventAt(pointer, lane));
  };
  canvas.onpointerup = (pointer) => {
    if (drag && !drag.hasMoved) click(pointer, canvas, lane);
    drag = null;
  };
  canvas.onpointercancel = letGo;
  canvas.onpointerleave = letGo;
  canvas.addEventListener("wheel", (wheel) => turnWheel(wheel, canvas, lane), { passive: false });
}

export function startPointer() {
  listen(byId("spectrogram"));
  for (const lane of lanes) listen(lane.canvas, lane);
}
