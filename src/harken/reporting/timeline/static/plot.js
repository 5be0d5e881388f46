// Drawing the spectrogram and the lanes.

import { AXIS_HEIGHT, drawSpectrogram, drawTimeAxis, freshPen, loadImage } from "shared/drawing.js";
import { byId, data, element, themeColour } from "shared/page.js";
import { lanes, onChange, scaleFor, show, state, thresholdOf } from "page/state.js";

// In pixels from a lane's top: a score of 1, a score of 0, and the reference's bars.
const CEILING = 4;
const FLOOR = 38;
const BAR_TOP = 41;
const BAR_HEIGHT = 5;

// From fine to coarse.
let layers = [];
// Only the lanes on screen are drawn, as there may be hundreds.
const onScreen = new Set();
let drawingIsDue = false;

function redraw() {
  if (!drawingIsDue) requestAnimationFrame(draw);
  drawingIsDue = true;
}

function draw() {
  drawingIsDue = false;
  drawOverview();
  for (const lane of lanes) {
    if (onScreen.has(lane.row)) drawLane(lane);
  }
}

function drawOverview() {
  const canvas = byId("spectrogram");
  const pen = freshPen(canvas);
  const scale = scaleFor(canvas);
  const height = canvas.clientHeight - AXIS_HEIGHT;
  drawTimeAxis(pen, scale);
  const pixelSeconds = scale.span / canvas.width;
  const { tiles } = layers.findLast((each) => each.columnSeconds < 2 * pixelSeconds) ?? layers[0];
  drawSpectrogram(pen, scale, tiles, data.highestFrequency, height);
  pen.strokeStyle = "#fff";
  outlineSelected(pen, scale, AXIS_HEIGHT, height);
}

function drawLane(lane) {
  const pen = freshPen(lane.canvas);
  const scale = scaleFor(lane.canvas);
  pen.fillStyle = themeColour("wash");
  for (const { x } of scale.ticks()) pen.fillRect(x, 0, 1, lane.canvas.clientHeight);

  pen.fillStyle = `${lane.colour}40`;
  fillSpans(pen, scale, lane.events, CEILING, FLOOR - CEILING);
  // A solid edge, as the shade of a short event is hard to see.
  pen.fillStyle = lane.colour;
  fillSpans(pen, scale, lane.events, FLOOR - 3, 3);
  if (lane.threshold !== null) {
    drawScores(pen, scale, lane);
    drawThreshold(pen, scale, thresholdOf(lane));
  }

  pen.fillStyle = themeColour("ink");
  fillSpans(pen, scale, lane.reference, BAR_TOP, BAR_HEIGHT);
  pen.fillStyle = themeColour("bad");
  fillSpans(pen, scale, lane.misses, BAR_TOP, BAR_HEIGHT);
  drawFalseAlarms(pen, scale, lane.events);

  pen.strokeStyle = themeColour("ink");
  if (state.selected?.lane === lane) outlineSelected(pen, scale, 1, lane.canvas.clientHeight - 2);
}

function heightOf(score) {
  return FLOOR - score * (FLOOR - CEILING);
}

/** The spans are in order of onset. Each is at least two pixels wide. */
function fillSpans(pen, scale, spans, top, height) {
  pen.beginPath();
  let filledTo = -Infinity;
  for (const { onset, offset } of spans) {
    if (offset < scale.start || onset > scale.end) continue;
    const left = Math.max(scale.x(onset), -1);
    const right = Math.min(Math.max(scale.x(offset), left + 2), scale.width + 1);
    if (right < filledTo + 0.5) continue; // Thousands of events can share a pixel.
    pen.rect(left, top, right - left, height);
    filledTo = right;
  }
  pen.fill();
}

/** The highest score under each pixel. */
function drawScores(pen, scale, { levels, times, colour }) {
  let index = Math.max(times.findLastIndex((time) => time <= scale.start), 0);
  pen.beginPath();
  for (let x = 0; x <= scale.width; x++) {
    const end = scale.time(x + 1);
    let peak = levels[index];
    while (times[index + 1] < end) peak = Math.max(peak, levels[++index]);
    pen.lineTo(x, heightOf(peak / 255));
  }
  pen.strokeStyle = colour;
  pen.lineWidth = 1.3;
  pen.lineJoin = "round";
  pen.stroke();
}

function drawThreshold(pen, scale, threshold) {
  pen.fillStyle = "#8a93a680";
  for (let x = 0; x < scale.width; x += 8) pen.fillRect(x, heightOf(threshold), 4, 1);
}

/** A cross in the middle of each. */
function drawFalseAlarms(pen, scale, events) {
  const arm = 3;
  const y = (CEILING + FLOOR) / 2;
  pen.beginPath();
  for (const { onset, offset, outcome } of events) {
    if (outcome !== "false alarm" || offset < scale.start || onset > scale.end) continue;
    const x = scale.x((Math.max(onset, scale.start) + Math.min(offset, scale.end)) / 2);
    pen.moveTo(x - arm, y - arm);
    pen.lineTo(x + arm, y + arm);
    pen.moveTo(x - arm, y + arm);
    pen.lineTo(x + arm, y - arm);
  }
  pen.strokeStyle = themeColour("bad");
  pen.lineWidth = 1.5;
  pen.stroke();
}

function outlineSelected(pen, scale, top, height) {
  if (!state.selected) return;
  const left = scale.x(state.selected.onset);
  pen.lineWidth = 1;
  pen.strokeRect(left, top + 0.5, scale.x(state.selected.offset) - left, height - 1);
}

function addLane(lane) {
  const name = element("div", { className: "name" }, lane.label);
  name.style.color = lane.colour;
  lane.canvas = element("canvas", { role: "img", ariaLabel: `Scores of ${lane.label}` });
  const playhead = element("div", { className: "playhead" });
  const drawing = element("div", { className: "drawing" }, lane.canvas, playhead);
  lane.row = element("div", { className: "track" }, name, drawing);
  byId("lanes").append(lane.row);
}

function showLanesWithEvents() {
  for (const lane of lanes) lane.row.hidden = !lane.alwaysShown && lane.events.length === 0;
  redraw();
}

function noteOnScreen(entries) {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) onScreen.add(target);
    else onScreen.delete(target);
  }
  redraw();
}

async function loadLayer({ tiles: urls, columnSeconds }) {
  const tiles = [];
  let start = 0;
  for (const image of await Promise.all(urls.map(loadImage))) {
    const end = start + image.naturalWidth * columnSeconds;
    tiles.push({ image, start, end });
    start = end;
  }
  return { tiles, columnSeconds };
}

export async function startPlot() {
  layers = await Promise.all(data.layers.map(loadLayer));
  byId("lanes").classList.toggle("with-reference", data.hasReference);
  const watcher = new IntersectionObserver(noteOnScreen, { root: byId("plot") });
  for (const lane of lanes) {
    addLane(lane);
    watcher.observe(lane.row);
  }
  new ResizeObserver(() => show(state.start)).observe(byId("spectrogram"));
  onChange("view", redraw);
  onChange("selection", redraw);
  onChange("events", showLanesWithEvents);
}
