// Drawing the spectrogram with its boxes, and dragging on it.

import { AXIS_HEIGHT, clamp, drawSpectrogram, drawTimeAxis } from "shared/drawing.js";
import { freshPen, Scale } from "shared/drawing.js";
import { byId, themeColour } from "shared/page.js";
import { activeBox, moveEdge, view } from "page/view.js";

// Below the spectrogram, for other candidates and marks.
const STRIP_HEIGHT = 24;
// How far from an edge, in pixels, a mouse or a finger still takes hold of it.
const MOUSE_REACH = 9;
const FINGER_REACH = 20;
// A pointer that moves fewer pixels than this has clicked.
const SHORTEST_DRAG = 5;
const DRAFT_COLOUR = "#5ef2c4";
const NEIGHBOUR_COLOURS = { kept: "good", rejected: "bad", waiting: "muted" };

const canvas = byId("spectrogram");
let drag = null;

export function currentScale() {
  const { start, end } = view.excerpt;
  return new Scale(start, end - start, canvas.clientWidth);
}

export function draw() {
  const pen = freshPen(canvas);
  if (!view.excerpt) return;
  const scale = currentScale();
  const height = canvas.clientHeight - AXIS_HEIGHT - STRIP_HEIGHT;
  const { image, start, columnSeconds, highestFrequency } = view.excerpt;
  const tile = { image, start, end: start + image.naturalWidth * columnSeconds };
  drawTimeAxis(pen, scale);
  drawSpectrogram(pen, scale, [tile], highestFrequency, height);
  drawNeighbours(pen, scale, AXIS_HEIGHT + height);
  if (view.draft) drawEdges(pen, scale, view.edges, height, "#ffffff70");
  drawActiveBox(pen, scale, height);
}

function drawActiveBox(pen, scale, height) {
  const box = activeBox();
  const left = scale.x(box.onset);
  const right = scale.x(box.offset);
  pen.fillStyle = "#0d102130";
  pen.fillRect(0, AXIS_HEIGHT, clamp(left, 0, scale.width), height);
  pen.fillRect(Math.max(right, 0), AXIS_HEIGHT, scale.width, height);
  drawEdges(pen, scale, box, height, view.draft ? DRAFT_COLOUR : "#fff");
  // Grips, outside the box so that they hide nothing of the sound.
  pen.beginPath();
  pen.roundRect(left - 8, AXIS_HEIGHT + height / 2 - 16, 8, 32, [4, 0, 0, 4]);
  pen.roundRect(right, AXIS_HEIGHT + height / 2 - 16, 8, 32, [0, 4, 4, 0]);
  pen.fill();
}

function drawEdges(pen, scale, { onset, offset }, height, colour) {
  const left = scale.x(onset) - 2;
  const width = scale.x(offset) - left + 2;
  pen.fillStyle = colour;
  pen.fillRect(left, AXIS_HEIGHT, 2, height);
  pen.fillRect(left + width - 2, AXIS_HEIGHT, 2, height);
  pen.fillRect(left, AXIS_HEIGHT, width, 2);
  pen.fillRect(left, AXIS_HEIGHT + height - 2, width, 2);
}

function drawNeighbours(pen, scale, top) {
  let freeFrom = 0;
  for (const { onset, offset, label, status } of view.neighbours) {
    if (offset < scale.start || onset > scale.end) continue;
    const left = Math.max(scale.x(onset), 0);
    pen.fillStyle = themeColour(NEIGHBOUR_COLOURS[status]);
    pen.fillRect(left, top + 3, Math.max(scale.x(offset) - left, 2), status === "waiting" ? 2 : 4);
    if (left < freeFrom) continue;
    const text = { kept: `${label} ✓`, rejected: `not ${label}`, waiting: `${label}?` }[status];
    pen.fillText(text, left, top + 20);
    freeFrom = left + pen.measureText(text).width + 6;
  }
}

function xOf(pointer) {
  return pointer.clientX - canvas.getBoundingClientRect().left;
}

/** The nearer edge of the box, if it is within reach. */
function edgeAt(pointer) {
  const distance = (edge) => Math.abs(currentScale().x(activeBox()[edge]) - xOf(pointer));
  const nearer = distance("onset") < distance("offset") ? "onset" : "offset";
  const reach = pointer.pointerType === "touch" ? FINGER_REACH : MOUSE_REACH;
  return distance(nearer) <= reach ? nearer : null;
}

function continueDrag(pointer) {
  const scale = currentScale();
  const moved = xOf(pointer) - drag.x;
  drag.hasMoved ||= Math.abs(moved) >= (drag.edge ? 1 : SHORTEST_DRAG);
  if (!drag.hasMoved) return;
  if (drag.edge) {
    moveEdge(drag.edge, scale.time(scale.x(drag.edgeTime) + moved));
  } else if (Math.abs(moved) >= SHORTEST_DRAG) {
    const times = [drag.x, clamp(xOf(pointer), 0, scale.width)].map((x) => scale.time(x));
    view.draft = { onset: Math.min(...times), offset: Math.max(...times) };
  }
}

/** Let go without effect, as when another candidate comes. */
export function cancelDrag() {
  drag = null;
}

/** `changed` follows each move of a box, `dropped` the end of a drag, and `clicked` gets a time. */
export function startStage({ changed, dropped, clicked }) {
  canvas.onpointerdown = (pointer) => {
    if (pointer.button !== 0 || !view.excerpt) return;
    const edge = edgeAt(pointer);
    drag = { x: xOf(pointer), edge, edgeTime: activeBox()[edge], hasMoved: false };
    canvas.setPointerCapture(pointer.pointerId);
  };
  canvas.onpointermove = (pointer) => {
    if (!view.excerpt) return;
    if (!drag) {
      canvas.style.cursor = edgeAt(pointer) ? "ew-resize" : "";
      return;
    }
    continueDrag(pointer);
    changed();
  };
  canvas.onpointerup = () => {
    if (drag?.hasMoved) dropped();
    else if (drag) clicked(currentScale().time(drag.x));
    drag = null;
  };
  canvas.onpointercancel = cancelDrag;
  new ResizeObserver(draw).observe(canvas);
}
