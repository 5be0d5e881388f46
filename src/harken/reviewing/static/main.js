// The review page's keys and buttons.

import { byId, data } from "shared/page.js";
import * as actions from "page/actions.js";
import { classOfKey, pickClass } from "page/classes.js";
import { say, showCandidate } from "page/panels.js";
import { mayPlay } from "page/sound.js";
import { startStage } from "page/stage.js";
import { stretchMoved, stretchZoomed, view } from "page/view.js";

// By the id of their button. A key does nothing while its button is disabled or hidden.
const COMMANDS = {
  accept: { keys: "a", run: () => actions.accept() },
  reject: { keys: "r", run: actions.reject },
  relabel: { keys: "l", run: () => pickClass(actions.accept) },
  skip: { keys: "s", run: actions.skip },
  undo: { keys: "u", run: actions.undo },
  play: { keys: " ", run: actions.playBox },
  "play-context": { keys: "c", run: () => actions.playFrom(view.excerpt.start) },
  slow: { keys: "t", run: actions.toggleSlow },
  new: { keys: "n", run: actions.startDraft },
  earlier: { keys: "[,", run: () => actions.look(stretchMoved(-1)) },
  later: { keys: "].", run: () => actions.look(stretchMoved(1)) },
  "zoom-in": { keys: "+=", run: () => actions.look(stretchZoomed(1 / 2)) },
  "zoom-out": { keys: "-", run: () => actions.look(stretchZoomed(2)) },
  export: { keys: "e", run: actions.exportFiles },
  unskip: { keys: "", run: actions.unskip },
};
const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };

function isUsable(id) {
  return !byId(id).disabled && !byId(id).closest("[hidden]");
}

/** What a key does at present, if anything. */
function actionFor(press) {
  const key = press.key.toLowerCase();
  if (press.ctrlKey || press.metaKey || press.altKey) {
    const undoes = key === "z" && !press.altKey && !press.shiftKey;
    return undoes && isUsable("undo") ? actions.undo : null;
  }
  const id = Object.keys(COMMANDS).find((each) => [...COMMANDS[each].keys].includes(key));
  if (id) return isUsable(id) ? COMMANDS[id].run : null;
  if (!isUsable("accept")) return null;
  if (classOfKey(key) !== undefined) return () => actions.accept(classOfKey(key));
  if (press.key in ARROWS) {
    return () => actions.nudge(press.shiftKey ? "offset" : "onset", ARROWS[press.key]);
  }
  return press.key === "Escape" ? actions.dropChanges : null;
}

function onKeyDown(press) {
  // A menu keeps its arrows and Space. Its letters would change it when a decision was meant.
  const isForMenu = press.target.matches("select") && (press.key === " " || press.key in ARROWS);
  const action = byId("picker").open || isForMenu ? null : actionFor(press);
  if (!action) return;
  press.preventDefault();
  // A key that is held down must not judge one candidate after another.
  if (actions.isBusy() || (press.repeat && !(press.key in ARROWS))) return;
  action();
}

function startChoices() {
  if (!data.learns) byId("order").querySelector("[value='learning']").remove();
  const orderKey = `order${location.search}`;
  byId("order").value = sessionStorage.getItem(orderKey) ?? data.order;
  byId("order").onchange = () => {
    sessionStorage.setItem(orderKey, byId("order").value);
    actions.refresh();
  };
  byId("only").onchange = actions.refresh;
}

for (const [id, { run }] of Object.entries(COMMANDS)) {
  byId(id).onclick = () => {
    if (!actions.isBusy()) run();
  };
}
window.onkeydown = onKeyDown;
// Space plays, and must not also press the button that has the focus. Enter does that.
window.onkeyup = (press) => {
  if (press.key === " " && isUsable("play") && press.target.matches("button")) {
    press.preventDefault();
  }
};
startChoices();
startStage({ changed: showCandidate, dropped: actions.playBox, clicked: actions.playFrom });
await actions.refresh();
if (view.excerpt && !mayPlay()) say("Press Space to hear it. Each decision is saved at once.");
