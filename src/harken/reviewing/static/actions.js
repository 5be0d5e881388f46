// What the keys and the buttons do.

import { byId } from "shared/page.js";
import { counted } from "shared/text.js";
import { choices, say, showCandidate, showState } from "page/panels.js";
import { call, fetchExcerpt } from "page/server.js";
import { mayPlay, play, stop } from "page/sound.js";
import { cancelDrag } from "page/stage.js";
import { activeBox, moveEdge, stretchAround, view } from "page/view.js";

// Seconds that are played on each side of the box.
const LEAD = 0.02;
// An arrow key moves an edge by this share of the stretch that is shown.
const NUDGE = 1 / 200;
const USUAL_SLOWING = 4;
// The address has the token, so another run of the server starts with no steps.
const STEPS_KEY = `steps${location.search}`;

// The numbers of this tab's steps, which it undoes before any other tab's.
const ownSteps = JSON.parse(sessionStorage.getItem(STEPS_KEY) ?? "[]");
let busy = false;
// How many times slower than life this candidate must play to be heard at all.
let neededSlowing = 1;

/** Run one thing at a time. A key that comes meanwhile would judge a sound that nobody has seen. */
async function alone(work) {
  if (busy) return;
  busy = true;
  document.body.ariaBusy = "true";
  try {
    await work();
  } catch (problem) {
    say(problem.message, true);
  } finally {
    busy = false;
    document.body.ariaBusy = "false";
  }
}

export function isBusy() {
  return busy;
}

async function send(name, body = {}) {
  const state = await call(name, { ...choices(), ...body });
  if ("step" in state) ownSteps.push(state.step);
  sessionStorage.setItem(STEPS_KEY, JSON.stringify(ownSteps));

  // After a missed sound was added, the candidate stays as the user has it.
  const stays = name === "add" && state.candidate?.id === view.candidate.id;
  if (!stays) await bringOn(state.candidate);
  view.draft = null;
  view.neighbours = state.neighbours;
  showState(state);
  showCandidate();
  if (state.message) say(state.message, state.isConflict);
  if (!stays && mayPlay()) playBox();
  if (state.upcoming) fetchExcerpt(state.upcoming, stretchAround(state.upcoming));
}

async function bringOn(candidate) {
  let excerpt = null;
  let problem = "";
  try {
    if (candidate) excerpt = await fetchExcerpt(candidate, stretchAround(candidate));
  } catch (cause) {
    problem = cause.message;
  }
  stop();
  cancelDrag();
  neededSlowing = excerpt?.slowed ?? 1;
  const edges = candidate && { onset: candidate.onset, offset: candidate.offset };
  Object.assign(view, { candidate, excerpt, edges, draft: null });
  byId("unreadable").hidden = !problem;
  byId("unreadable").textContent = problem;
}

export function refresh() {
  return alone(() => send("state"));
}

export function accept(label = view.candidate.label) {
  const body = { candidate: view.candidate.id, box: { label, ...activeBox() } };
  return alone(() => send(view.draft ? "add" : "accept", body));
}

export function reject() {
  if (view.draft) return dropChanges();
  return alone(() => send("reject", { candidate: view.candidate.id }));
}

export function skip() {
  return alone(() => send("skip", { candidate: view.candidate.id }));
}

export function undo() {
  if (view.draft) return dropChanges();
  return alone(() => send("undo", { steps: ownSteps }));
}

export function unskip() {
  return alone(() => send("unskip"));
}

export function exportFiles() {
  return alone(async () => {
    const { folder, files } = await call("export");
    say(`Wrote ${counted(files, "file")} in ${folder}`);
  });
}

/** Show another stretch of the same recording. */
export function look(stretch, slowed = view.excerpt.slowed) {
  return alone(async () => {
    const excerpt = await fetchExcerpt(view.candidate, stretch, slowed);
    stop();
    view.excerpt = excerpt;
    showCandidate();
  });
}

export async function toggleSlow() {
  const slow = neededSlowing > 1 ? neededSlowing : USUAL_SLOWING;
  await look(view.excerpt, view.excerpt.slowed > 1 ? 1 : slow);
  playBox();
}

export function playBox() {
  if (!view.excerpt) return;
  const { onset, offset } = activeBox();
  const lead = LEAD / view.excerpt.slowed;
  play(onset - lead, offset + lead);
}

export function playFrom(time) {
  play(time, view.excerpt.end);
}

export function nudge(edge, direction) {
  const { start, end } = view.excerpt;
  const time = activeBox()[edge];
  if (time < start || time > end + NUDGE * (end - start)) {
    say("That edge is out of sight. Look for it with [ and ].");
    return;
  }
  moveEdge(edge, time + direction * NUDGE * (end - start));
  showCandidate();
}

/** A box for a missed sound, for those who cannot drag. It starts beside the candidate. */
export function startDraft() {
  const { start, end } = view.excerpt;
  const length = Math.min(view.edges.offset - view.edges.onset, (end - start) / 8);
  const onset = Math.max(start, Math.min(view.edges.offset + length / 2, end - length));
  view.draft = { onset, offset: onset + length };
  showCandidate();
}

export function dropChanges() {
  const { onset, offset } = view.candidate;
  if (view.draft) view.draft = null;
  else view.edges = { onset, offset };
  showCandidate();
}
