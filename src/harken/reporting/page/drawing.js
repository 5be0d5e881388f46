// Drawing a stretch of a recording: its time axis and its spectrogram.

import { themeColour } from "shared/page.js";
import { clock, frequency } from "shared/text.js";

export const AXIS_HEIGHT = 22;
const TICK_SECONDS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900,
  1800, 3600, 7200,
];
// Room for the longest time, such as 3:59:59.999.
const TICK_PIXELS = 76;
const FREQUENCY_MARK_PIXELS = 26;

export function clamp(value, lowest, highest) {
  return Math.max(lowest, Math.min(value, highest));
}

/** Maps `span` seconds from `start` on to `width` pixels. */
export class Scale {
  constructor(start, span, width) {
    this.start = start;
    this.span = span;
    this.width = width;
  }

  get end() {
    return this.start + this.span;
  }

  x(time) {
    return ((time - this.start) / this.span) * this.width;
  }

  time(x) {
    return this.start + (x / this.width) * this.span;
  }

  /** Round times that are far enough apart to be labelled. */
  ticks() {
    const roomy = TICK_SECONDS.find((step) => (step / this.span) * this.width >= TICK_PIXELS);
    const step = roomy ?? TICK_SECONDS.at(-1);
    const decimals = Math.max(0, -Math.floor(Math.log10(step)));
    const ticks = [];
    for (let index = Math.ceil(this.start / step); index * step < this.end; index++) {
      ticks.push({ x: Math.round(this.x(index * step)), text: clock(index * step, decimals) });
    }
    return ticks;
  }
}

/** Clear a canvas, and return a context that draws sharply in CSS pixels. */
export function freshPen(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  return pen;
}

export function drawTimeAxis(pen, scale) {
  pen.fillStyle = themeColour("muted");
  for (const { x, text } of scale.ticks()) {
    pen.fillRect(x, AXIS_HEIGHT - 8, 1, 8);
    const fits = x + 4 + pen.measureText(text).width <= scale.width;
    if (fits) pen.fillText(text, x + 4, AXIS_HEIGHT - 7);
  }
}

/** How far below a spectrogram's top a frequency lies. It rises with the square of the height. */
export function depthOf(hertz, highestFrequency, height) {
  return height * (1 - Math.sqrt(Math.min(hertz / highestFrequency, 1)));
}

/** Draw below the time axis. Each tile is an `image` that covers `start` to `end` seconds. */
export function drawSpectrogram(pen, scale, tiles, highestFrequency, height) {
  pen.imageSmoothingQuality = "high";
  for (const { image, start, end } of tiles) {
    if (end <= scale.start || start >= scale.end) continue;
    const left = scale.x(start);
    // The extra half pixel hides the seam between two tiles.
    pen.drawImage(image, left, AXIS_HEIGHT, scale.x(end) - left + 0.5, height);
  }
  drawFrequencyMarks(pen, highestFrequency, height);
}

function drawFrequencyMarks(pen, highestFrequency, height) {
  pen.save();
  pen.fillStyle = "#fff";
  pen.strokeStyle = "#0d1021b0";
  pen.lineWidth = 3;
  pen.lineJoin = "round";
  let nextFree = 8;
  // Octaves of 1 kHz, from the top down.
  const highestMark = 1000 * 2 ** Math.floor(Math.log2(highestFrequency / 1000));
  for (let hertz = highestMark; hertz >= highestFrequency / 100; hertz /= 2) {
    const depth = depthOf(hertz, highestFrequency, height);
    if (depth < nextFree) continue;
    pen.fillRect(0, AXIS_HEIGHT + depth, 4, 1);
    pen.strokeText(frequency(hertz), 6, AXIS_HEIGHT + depth + 4);
    pen.fillText(frequency(hertz), 6, AXIS_HEIGHT + depth + 4);
    nextFree = depth + FREQUENCY_MARK_PIXELS;
  }
  pen.restore();
}

export async function loadImage(url) {
  const image = new Image();
  await new Promise((resolve, reject) => {
    image.onload = resolve;
    image.onerror = reject;
    image.src = url;
  });
  return image;
}
