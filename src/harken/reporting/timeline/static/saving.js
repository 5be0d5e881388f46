// Saving the events at the slider's threshold, in the formats of `harken detect`.
//
// A page cannot call the writers in labels/formats, so a test holds these to the same output.

import { byId, data, element } from "shared/page.js";
import { inTimeOrder, lanes } from "page/state.js";

const { formats, stem, name, channel, heardFrequency, model } = data.saving;
const { shortestCue, shortestGap } = data.saving;

const WRITERS = {
  tsv: { title: "TSV", write: (events) => table(events, "tsv", "\t") },
  csv: { title: "CSV", write: (events) => table(events, "csv", ",") },
  json: { title: "JSON", write: (events) => `[\n${events.map(jsonRow).join(",\n")}\n]\n` },
  jsonl: { title: "JSON Lines", write: (events) => lines(events.map(jsonRow)) },
  raven: { title: "Raven", write: (events) => formats.raven.empty + lines(events.map(ravenRow)) },
  audacity: { title: "Audacity", write: (events) => lines(events.flatMap(audacityRows)) },
  labelstudio: { title: "Label Studio", write: labelStudio },
  srt: { title: "SubRip", write: subRip },
  vtt: { title: "WebVTT", write: webVtt },
};

function lines(rows) {
  return rows.map((row) => `${row}\n`).join("");
}

/** Milliseconds, or microseconds where those would lose a sample. */
function seconds(time) {
  return time.toFixed(6).replace(/000$/, "");
}

function hertz(frequency) {
  return Number(frequency.toFixed(1));
}

function table(events, format, separator) {
  const rows = events.map(({ lane, onset, offset, confidence }) => {
    const times = [seconds(onset), seconds(offset)];
    return [name[format], ...times, lane.spellings[format], confidence.toFixed(3)].join(separator);
  });
  return formats[format].empty + lines(rows);
}

function jsonRow({ lane, onset, offset, confidence }) {
  const row = { filename: data.name, onset, offset, event_label: lane.label, confidence };
  if (lane.band) [row.low_frequency, row.high_frequency] = lane.band.map(hertz);
  return JSON.stringify(row);
}

function ravenRow({ lane, onset, offset, confidence }, index) {
  const selection = [index + 1, "Spectrogram 1", channel, onset.toFixed(6), offset.toFixed(6)];
  const band = (lane.band ?? [0, heardFrequency]).map(hertz);
  const path = "";
  const place = [name.tsv, path, onset.toFixed(6)];
  return [...selection, ...band, ...place, lane.spellings.raven, confidence.toFixed(3)].join("\t");
}

function audacityRows({ lane, onset, offset }) {
  const rows = [[onset.toFixed(6), offset.toFixed(6), lane.spellings.audacity]];
  if (lane.band) rows.push(["\\", ...lane.band.map((frequency) => frequency.toFixed(6))]);
  return rows.map((cells) => cells.join("\t"));
}

function labelStudio(events) {
  const result = events.map(({ lane, onset, offset, confidence }, index) => ({
    id: `r${index + 1}`,
    type: "labels",
    from_name: "label",
    to_name: "audio",
    original_length: data.duration,
    score: confidence,
    value: { start: onset, end: offset, channel: channel - 1, labels: [lane.label] },
  }));
  const total = events.reduce((sum, event) => sum + event.confidence, 0);
  const score = Number((total / Math.max(events.length, 1)).toFixed(3));
  const predictions = [{ model_version: model, result, score }];
  return lines([JSON.stringify([{ predictions, data: { audio: data.name } }])]);
}

/** Rounds a half to the even side, as Python does. */
function milliseconds(time) {
  const exact = time * 1000;
  return exact % 1 === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact);
}

/** In milliseconds, and long enough to be read before the recording ends. */
function cueTimes({ onset, offset }) {
  const end = milliseconds(offset);
  let start = milliseconds(onset);
  if (end - start >= shortestCue) return { start, end };
  start = Math.max(0, Math.min(start, milliseconds(data.duration) - shortestCue));
  return { start, end: start + shortestCue };
}

/** Cues of one text that nearly touch are joined. */
function cues(events, format) {
  const all = [];
  const latest = new Map();
  for (const event of events) {
    const cue = { ...cueTimes(event), text: event.lane.spellings[format] };
    const earlier = latest.get(cue.text);
    if (earlier && cue.start - earlier.end < shortestGap) {
      earlier.end = Math.max(earlier.end, cue.end);
    } else {
      all.push(Object.assign(cue, { order: event.lane.alphabetical }));
      latest.set(cue.text, cue);
    }
  }
  return all.sort((one, other) => {
    return one.start - other.start || one.end - other.end || one.order - other.order;
  });
}

function timing({ start, end }, decimalMark) {
  const stamp = (time) => new Date(time).toISOString().slice(11, 23).replace(".", decimalMark);
  return `${stamp(start)} --> ${stamp(end)}`;
}

function subRip(events) {
  const block = (cue, index) => `${index + 1}\n${timing(cue, ",")}\n${cue.text}\n`;
  return lines(cues(events, "srt").map(block));
}

function webVtt(events) {
  const block = (cue) => `\n${timing(cue, ".")}\n${cue.text}`;
  return formats.vtt.empty + lines(cues(events, "vtt").map(block));
}

function save() {
  const format = byId("format").value;
  const events = lanes.flatMap((lane) => lane.events).sort(inTimeOrder);
  const href = URL.createObjectURL(new Blob([WRITERS[format].write(events)]));
  element("a", { href, download: stem + formats[format].suffix }).click();
}

export function startSaving() {
  for (const [value, { title }] of Object.entries(WRITERS)) {
    byId("format").append(element("option", { value }, title));
  }
  byId("save").onclick = save;
}
