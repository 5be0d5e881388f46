// Playing a part of the excerpt, with a playhead.

import { clamp } from "shared/drawing.js";
import { byId, bytesOf } from "shared/page.js";
import { currentScale } from "page/stage.js";
import { view } from "page/view.js";

// Seconds. A sound that is cut off more sharply clicks.
const FADE = 0.004;

let context = null;
let playing = null;

/** Browsers allow sound only once the user has pressed or clicked something. */
export function mayPlay() {
  return navigator.userActivation?.hasBeenActive ?? true;
}

function bufferOf({ sound, playingRate }) {
  const samples = new Int16Array(bytesOf(sound).buffer);
  const buffer = context.createBuffer(1, samples.length, playingRate);
  const channel = buffer.getChannelData(0);
  for (let index = 0; index < samples.length; index++) channel[index] = samples[index] / 32768;
  return buffer;
}

export function stop() {
  playing?.source.stop();
  playing = null;
  byId("playhead").hidden = true;
}

/** Play from one time of the recording to another, as far as the excerpt has them. */
export function play(from, to) {
  stop();
  const { excerpt } = view;
  if (!excerpt) return;
  const start = clamp(from, excerpt.start, excerpt.end);
  const seconds = (clamp(to, start, excerpt.end) - start) * excerpt.slowed;
  if (seconds <= 2 * FADE) return;
  context ??= new AudioContext();
  context.resume();
  excerpt.buffer ??= bufferOf(excerpt);

  const now = context.currentTime;
  const source = new AudioBufferSourceNode(context, { buffer: excerpt.buffer });
  const fader = new GainNode(context, { gain: 0 });
  fader.gain.setValueAtTime(0, now);
  fader.gain.linearRampToValueAtTime(1, now + FADE);
  fader.gain.setValueAtTime(1, now + seconds - FADE);
  fader.gain.linearRampToValueAtTime(0, now + seconds);
  source.connect(fader).connect(context.destination);
  source.start(now, (start - excerpt.start) * excerpt.slowed, seconds);
  playing = { source, start, began: now };
  source.onended = () => {
    if (playing?.source === source) stop();
  };
  movePlayhead(source);
}

function movePlayhead(source) {
  if (playing?.source !== source) return;
  const time = playing.start + (context.currentTime - playing.began) / view.excerpt.slowed;
  byId("playhead").hidden = false;
  byId("playhead").style.left = `${currentScale().x(time)}px`;
  requestAnimationFrame(() => movePlayhead(source));
}
