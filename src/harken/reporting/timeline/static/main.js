// The timeline's controls, and the start of its other parts.

import { byId, data, isTyping } from "shared/page.js";
import { counted } from "shared/text.js";
import { noteMovedByHand, now, startPlayer, togglePlaying } from "page/player.js";
import { startPlot } from "page/plot.js";
import { startPointer } from "page/pointer.js";
import { startSaving } from "page/saving.js";
import { isInView, lanes, onChange, OWN_STEP, setStep, show, state, zoom } from "page/state.js";
import { startTable, stepThroughRows } from "page/table.js";

const SHORTCUTS = {
  " ": togglePlaying,
  "+": () => zoomByButton(1 / 2),
  "=": () => zoomByButton(1 / 2),
  "-": () => zoomByButton(2),
  n: () => stepThroughRows(1),
  p: () => stepThroughRows(-1),
};

/** Zoom around the playhead if it is in sight and has moved, or else around the middle. */
function zoomByButton(factor) {
  const onPlayhead = now() > 0 && isInView(now());
  zoom(factor, onPlayhead ? now() : state.start + state.span / 2);
}

function showThreshold() {
  const isOwn = state.step === OWN_STEP;
  const own = lanes.map((lane) => lane.threshold).filter((threshold) => threshold !== null);
  own.sort((one, other) => one - other);
  const threshold = isOwn ? (own[own.length >> 1] ?? 0.5) : state.step / 100;
  byId("threshold").value = threshold;
  const differs = isOwn && own[0] !== own.at(-1);
  byId("threshold-value").value = differs ? "by class" : threshold.toFixed(2);
  byId("threshold-reset").disabled = isOwn;
}

function showCounts() {
  const events = lanes.flatMap((lane) => lane.events);
  const having = (outcome) => events.filter((event) => event.outcome === outcome).length;
  const misses = lanes.flatMap((lane) => lane.misses);
  byId("count").value = counted(events.length, "event");
  byId("tally").hidden = !data.hasReference;
  byId("tally").value = [
    counted(having("hit"), "hit"),
    counted(misses.length, "miss", "misses"),
    counted(having("false alarm"), "false alarm"),
  ].join(", ");
}

function showPosition() {
  const room = data.duration - state.span;
  byId("position").style.visibility = room > 0 ? "visible" : "hidden";
  byId("position").value = room > 0 ? state.start / room : 0;
}

function hint() {
  const sentences = ["Lines are scores. Shades are events."];
  if (data.hasReference) {
    sentences.push("Bars are labels, red if missed. Crosses are false alarms.");
  }
  if (data.slowed !== 1) {
    sentences.push(`The sound plays ${Number(data.slowed.toPrecision(3))} times slower than life.`);
  }
  return sentences.join(" ");
}

function startControls() {
  byId("zoom-in").onclick = () => zoomByButton(1 / 2);
  byId("zoom-out").onclick = () => zoomByButton(2);
  byId("zoom-all").onclick = () => show(0, data.duration);
  byId("position").oninput = ({ target }) => {
    show(target.value * (data.duration - state.span));
    noteMovedByHand();
  };
  byId("threshold").oninput = ({ target }) => setStep(Math.round(target.value * 100));
  byId("threshold-reset").onclick = () => setStep(OWN_STEP);
  window.onkeydown = (press) => {
    const action = SHORTCUTS[press.key.toLowerCase()];
    if (!action || isTyping(press)) return;
    press.preventDefault();
    action();
  };
  // Space always plays, and must not also press the button that has the focus. Enter does that.
  window.onkeyup = (press) => {
    if (press.key === " " && !isTyping(press)) press.preventDefault();
  };
  onChange("events", showThreshold);
  onChange("events", showCounts);
  onChange("view", showPosition);
}

byId("name").textContent = data.name;
byId("hint").textContent = hint();
await startPlot();
startPointer();
startPlayer();
startTable();
startSaving();
startControls();
setStep(OWN_STEP);
show(0);
