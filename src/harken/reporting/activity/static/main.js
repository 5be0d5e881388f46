// The report's page: a choice of class, and the charts and the table that follow it.

import { Chart } from "page/chart.js";
import { fillTable, markChosen } from "page/classes.js";
import { ALL_CLASSES, duration, unpack } from "page/counts.js";
import { HeatMap } from "page/heat.js";
import { byId, data, element } from "shared/page.js";
import { counted } from "shared/text.js";

const ALL_LABEL = "All sounds";
// A model may have hundreds of classes, of which few are heard.
const MOST_UNHEARD_NAMES = 60;

const classes = data.classes.map((sound, index) => ({ ...sound, index }));
const heard = classes.filter((sound) => sound.events).sort((a, b) => b.events - a.events);
const unheard = classes.filter((sound) => !sound.events).map((sound) => sound.label);

const tallies = await unpack(data.tallies);
const charts = [new Chart(tallies.chart)];
if (data.span) charts.push(new HeatMap(tallies.hours ?? tallies.chart));

function summary() {
  const events = heard.reduce((sum, sound) => sum + sound.events, 0);
  const audio = `${counted(data.recordings, "recording")} (${duration(data.recordedSeconds)})`;
  const sentences = [`${counted(events, "event")} in ${audio}, ${data.source}.`];
  if (data.span) {
    const { start, end, zones } = data.span;
    const clocks = zones.map((zone) => zone || "the recorder's clock").join(" and ");
    sentences.push(`From ${start.slice(0, 16)} to ${end.slice(0, 16)}, by ${clocks}.`);
  }
  return sentences.join(" ");
}

function unheardText() {
  if (!unheard.length) return "";
  if (unheard.length > MOST_UNHEARD_NAMES) return `${unheard.length} other sounds were not heard.`;
  return `Not heard: ${unheard.join(", ")}.`;
}

function show() {
  const classIndex = Number(byId("class").value);
  const label = classIndex === ALL_CLASSES ? ALL_LABEL : classes[classIndex].label;
  for (const chart of charts) chart.show(label, classIndex, byId("measure").value);
  markChosen(classIndex);
}

function choose(classIndex) {
  byId("class").value = classIndex;
  show();
  scrollTo({ top: 0 });
}

byId("title").textContent = data.title;
byId("summary").textContent = summary();
byId("unheard").textContent = unheardText();
byId("heat-section").hidden = !data.span;
if (heard.length !== 1) byId("class").append(element("option", { value: ALL_CLASSES }, ALL_LABEL));
for (const { index, label } of heard) {
  byId("class").append(element("option", { value: index }, label));
}
fillTable(heard, choose);
byId("class").addEventListener("change", show);
byId("measure").addEventListener("change", show);
addEventListener("resize", show);
show();
document.body.dataset.ready = "true";
