// The page's text and buttons, as they follow from the server's state and from the stage.

import { byId, data, element } from "shared/page.js";
import { clock, counted } from "shared/text.js";
import { showClasses } from "page/classes.js";
import { draw } from "page/stage.js";
import { activeBox, view } from "page/view.js";

// Nobody can judge a sound that could not be read.
const NEED_AUDIO = "#tools button, #accept, #reject, #relabel";

export function say(text, isProblem = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("problem", isProblem);
}

/** The tab's own choices, which every request carries. */
export function choices() {
  return { order: byId("order").value, only: byId("only").value || null };
}

export function showState(state) {
  const { total, done, skipped } = state.progress;
  byId("progress").value = total ? done / total : 1;
  const about = data.learns ? "about " : "";
  const parts = [`${done.toLocaleString("en")} of ${about}${total.toLocaleString("en")} checked`];
  if (skipped) parts.push(`${skipped} skipped`);
  byId("progress-text").value = parts.join(", ");
  byId("undo").disabled = !state.canUndo;
  showClasses(state.classes, state.candidate?.label);
  if (byId("only").length === 0) listClassesToChoose(state.classes);

  byId("candidate").hidden = !state.candidate;
  byId("finished").hidden = Boolean(state.candidate);
  const { only } = choices();
  const kind = only ? `candidates for ${only}` : "candidates";
  byId("finished-title").textContent = `There are no more ${kind}.`;
  byId("folder").textContent = data.folder;
  byId("unskip").hidden = skipped === 0;
  byId("unskip").textContent = `Go back to the ${counted(skipped, "skipped one")}`;
}

function listClassesToChoose(classes) {
  byId("only").append(element("option", { value: "" }, "All"));
  for (const { label, hasCandidates } of classes) {
    if (hasCandidates) byId("only").append(element("option", { value: label }, label));
  }
}

export function showCandidate() {
  const { candidate, draft, excerpt } = view;
  if (!candidate) return;
  const name = element("strong", {}, candidate.label);
  byId("question").replaceChildren(draft ? "Add this missed sound as " : "Is this ", name, "?");
  byId("confidence-value").textContent = candidate.confidence.toFixed(2);
  byId("confidence").hidden = Boolean(draft);
  byId("place").textContent = `${candidate.recording} · ${describeBox()}`;

  byId("accept-text").textContent = draft ? "Add" : "Accept";
  byId("reject-text").textContent = draft ? "Discard" : "Reject";
  for (const button of document.querySelectorAll(NEED_AUDIO)) button.disabled = !excerpt;
  byId("skip").disabled = Boolean(draft);
  const slowed = excerpt?.slowed ?? 1;
  byId("slow").ariaPressed = String(slowed > 1);
  byId("slow-text").textContent = slowed > 1 ? `Slowed ${slowed}×` : "Slow";
  draw();
}

function describeBox() {
  const { onset, offset } = activeBox();
  const decimals = offset - onset < 1 ? 3 : 2;
  const length = `${(offset - onset).toFixed(decimals)} s`;
  const times = `${clock(onset, decimals)} to ${clock(offset, decimals)} (${length})`;
  const { excerpt } = view;
  const fits = !excerpt || (onset >= excerpt.start && offset <= excerpt.end + 0.1);
  return fits ? times : `${times}, of which only a part is in sight`;
}
