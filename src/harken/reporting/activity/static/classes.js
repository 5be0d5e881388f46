// The table of classes, with their surest events to play.

import { duration } from "page/counts.js";
import { byId, element } from "shared/page.js";
import { clock } from "shared/text.js";

const player = byId("player");
let playingButton = null;
player.addEventListener("ended", stop);

/** `heard` are the classes that have events, each with its `index`. */
export function fillTable(heard, choose) {
  const rows = heard.map((sound) => {
    const onclick = () => choose(sound.index);
    const row = element(
      "tr",
      {},
      element("td", {}, element("button", { className: "label name", onclick }, sound.label)),
      element("td", { className: "number" }, sound.events.toLocaleString("en")),
      element("td", { className: "number" }, duration(sound.seconds)),
      element("td", { className: "number" }, peakText(sound)),
      element("td", { className: "examples" }, ...sound.examples.map(playButton)),
    );
    row.dataset.index = sound.index;
    return row;
  });
  byId("classes").tBodies[0].append(...rows);

  let note = "The peak is the largest sample during a sound's events. 0 dBFS is full scale.";
  if (heard.some((sound) => sound.measured < sound.events)) {
    note += " With ≥, it was measured in the surest events only, and may be higher in others.";
  }
  byId("level-note").textContent = note;
}

export function markChosen(classIndex) {
  for (const row of byId("classes").tBodies[0].rows) {
    row.classList.toggle("chosen", Number(row.dataset.index) === classIndex);
  }
}

function peakText({ peak, measured, events }) {
  if (peak === null) return "–";
  const decibels = peak.toFixed(1).replace(/^-0\.0$/, "0.0");
  return measured < events ? `≥ ${decibels}` : decibels;
}

function playButton(example) {
  const place = `${example.recording} at ${clock(example.onset, 1)}`;
  const button = element(
    "button",
    { disabled: !example.sound, title: `${place}, confidence ${example.confidence.toFixed(2)}` },
    example.time ?? place,
  );
  button.ariaPressed = "false";
  button.addEventListener("click", () => toggle(button, example.sound));
  return button;
}

function toggle(button, sound) {
  const wasPlaying = button === playingButton;
  stop();
  if (wasPlaying) return;
  playingButton = button;
  button.ariaPressed = "true";
  player.src = sound;
  // A quick second click interrupts the start, which is no fault.
  player.play().catch(() => {});
}

function stop() {
  player.pause();
  if (playingButton) playingButton.ariaPressed = "false";
  playingButton = null;
}
