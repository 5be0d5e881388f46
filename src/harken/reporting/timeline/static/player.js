// The sound, and the playhead that follows it.

import { byId, bytesOf, data } from "shared/page.js";
import { clock } from "shared/text.js";
import { isInView, onChange, scaleFor, show, state } from "page/state.js";

// Where the playhead lands when the view turns to it, as a share of the width.
const MARGIN = 0.05;

const audio = byId("audio");
// False once somebody has moved the view away from the playhead, until they play again.
let following = true;

export function now() {
  return audio.currentTime / data.slowed;
}

export function playFrom(time) {
  audio.currentTime = time * data.slowed;
  play();
}

export function togglePlaying() {
  if (audio.paused) play();
  else audio.pause();
}

/** Call after the user has moved the view, so that it is not pulled back. */
export function noteMovedByHand() {
  following = isInView(now());
}

function play() {
  following = true;
  movePlayhead();
  // It is rejected if a pause comes first, which needs no handling.
  audio.play().catch(() => {});
}

function movePlayhead() {
  const x = scaleFor(byId("spectrogram")).x(now());
  byId("plot").style.setProperty("--playhead-x", `${x}px`);
  const decimals = data.duration < 3600 ? 2 : 0;
  byId("clock").value = `${clock(now(), decimals)} / ${clock(data.duration, decimals)}`;
}

function follow() {
  const time = Math.min(now(), data.duration);
  if (isInView(time)) following = true;
  else if (following) show(time - MARGIN * state.span);
  movePlayhead();
}

function followWhilePlaying() {
  if (audio.paused) return;
  follow();
  requestAnimationFrame(followWhilePlaying);
}

export function startPlayer() {
  audio.src = URL.createObjectURL(new Blob([bytesOf(data.audio)], { type: "audio/mpeg" }));
  audio.onplay = () => {
    byId("play").textContent = "Pause";
    followWhilePlaying();
  };
  audio.onpause = () => {
    byId("play").textContent = "Play";
    follow();
  };
  audio.onseeked = follow;
  byId("play").onclick = togglePlaying;
  onChange("view", movePlayhead);
}
