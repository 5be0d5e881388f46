// What both charts draw with, and how they follow the pointer and the arrow keys.

import { element, themeColour } from "shared/page.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** A fill for what was not recorded. */
export function hatching(pen) {
  const tile = element("canvas", { width: 6, height: 6 });
  const tilePen = tile.getContext("2d");
  tilePen.fillStyle = themeColour("unrecorded");
  for (let step = 0; step < 6; step++) tilePen.fillRect(step, 5 - step, 1, 1);
  return pen.createPattern(tile, "repeat");
}

/** Call `chart.pointAt(x, y)` for the pointer, and `chart.move(across, down)` for the arrows. */
export function follow(canvas, chart) {
  for (const kind of ["pointermove", "pointerdown"]) {
    canvas.addEventListener(kind, (event) => chart.pointAt(event.offsetX, event.offsetY));
  }
  canvas.addEventListener("keydown", (press) => {
    if (!(press.key in ARROWS)) return;
    press.preventDefault();
    chart.move(...ARROWS[press.key]);
  });
}
