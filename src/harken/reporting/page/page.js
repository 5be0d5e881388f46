"use strict";
const byId = (id) => document.getElementById(id);
const decode = (text) => {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
};

const data = JSON.parse(byId("data").textContent);
const AXIS = 22, SPECTROGRAM = 200, LANE = data.hasReference ? 50 : 42, SHORTEST_SPAN = 25 * data.frame;
const TOP = AXIS + SPECTROGRAM + 4, HEIGHT = TOP + LANE * data.lanes.length;
const canvas = byId("canvas"), pen = canvas.getContext("2d"), audio = byId("audio"), slider = byId("threshold");
const lanes = data.lanes.map((lane) => ({ ...lane, scores: decode(lane.scores), shown: lane.events }));
const tiles = data.tiles.map((src) => Object.assign(new Image(), { src, onload: () => redraw() }));
// A threshold of null stands for the model's own, which may differ from class to class.
const view = { start: 0, span: data.duration, threshold: null };

const now = () => audio.currentTime / data.slowed;
const xOf = (time) => ((time - view.start) / view.span) * canvas.clientWidth;
const timeAt = (x) => view.start + (x / canvas.clientWidth) * view.span;

function clock(time, decimals) {
  const rounded = Number(time.toFixed(decimals)), minutes = Math.floor(rounded / 60);
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return minutes < 60 ? `${minutes}:${seconds}` : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${seconds}`;
}

function cut(scores, threshold) {
  const events = [];
  for (let frame = 0, first = -1, total = 0; frame <= scores.length; frame++) {
    if (scores[frame] > threshold * 255) {
      if (first < 0) [first, total] = [frame, 0];
      total += scores[frame];
    } else if (first >= 0) {
      events.push([first * data.frame, Math.min(frame * data.frame, data.duration), total / (frame - first) / 255]);
      first = -1;
    }
  }
  return events;
}

function setThreshold(threshold) {
  view.threshold = threshold;
  for (const lane of lanes) lane.shown = threshold === null ? lane.events : cut(lane.scores, threshold);
  const own = lanes.map((lane) => lane.threshold).sort((one, other) => one - other);
  slider.value = threshold ?? own[own.length >> 1] ?? 0.5;
  byId("threshold-value").value = threshold === null && own[0] !== own.at(-1) ? "by class" : Number(slider.value).toFixed(2);
  byId("threshold-reset").disabled = threshold === null;
  const count = lanes.reduce((sum, lane) => sum + lane.shown.length, 0);
  byId("count").value = `${count} ${count === 1 ? "event" : "events"}`;
  redraw();
}

function show(start, span) {
  view.span = Math.min(data.duration, Math.max(span, SHORTEST_SPAN));
  view.start = Math.max(0, Math.min(start, data.duration - view.span));
  byId("position").style.visibility = view.span < data.duration ? "visible" : "hidden";
  byId("position").value = view.start / (data.duration - view.span || 1);
  redraw();
}

function zoom(factor, around) {
  const span = Math.min(data.duration, Math.max(view.span * factor, SHORTEST_SPAN));
  show(around - ((around - view.start) * span) / view.span, span);
}

let pending = false;
function redraw() {
  if (!pending) requestAnimationFrame(draw);
  pending = true;
}

function draw() {
  pending = false;
  const width = canvas.clientWidth;
  [canvas.width, canvas.height] = [width * devicePixelRatio, HEIGHT * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  drawSpectrogram(width);
  drawAxis(width);
  lanes.forEach((lane, index) => drawLane(lane, TOP + index * LANE, width));
  movePlayhead();
}

function drawSpectrogram(width) {
  let column = 0;
  pen.imageSmoothingQuality = "high";
  for (const tile of tiles) {
    const left = xOf(column * data.column), right = xOf((column += tile.naturalWidth) * data.column);
    if (tile.naturalWidth && right > 0 && left < width) pen.drawImage(tile, left, AXIS, right - left + 0.5, SPECTROGRAM);
  }
  pen.fillStyle = "#ffffffd0";
  for (const share of [1 / 16, 1 / 4, 1 / 2]) {
    pen.fillText(`${Number(((data.highest * share) / 1000).toPrecision(3))} kHz`, 4, AXIS + SPECTROGRAM * (1 - Math.sqrt(share)) + 4);
  }
}

function drawAxis(width) {
  const steps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
  const step = steps.find((each) => (each / view.span) * width >= 70) ?? 3600;
  for (let tick = Math.ceil(view.start / step); tick * step < view.start + view.span; tick++) {
    const x = Math.round(xOf(tick * step));
    pen.fillStyle = "#e9ecf2";
    pen.fillRect(x, TOP, 1, HEIGHT - TOP);
    pen.fillStyle = "#626b7f";
    pen.fillRect(x, AXIS - 8, 1, 8);
    pen.fillText(clock(tick * step, Math.max(0, -Math.floor(Math.log10(step)))), x + 4, AXIS - 7);
  }
}

function drawLane(lane, top, width) {
  const floor = top + 38, height = 34;
  const spans = (events, y, tall) => {
    pen.beginPath();
    let drawn = -Infinity;
    for (const [onset, offset] of events) {
      const left = Math.max(xOf(onset), -2), right = Math.min(Math.max(xOf(offset), left + 1), width + 2);
      // Thousands of events can share a pixel.
      if (right > 0 && left < width && (right > drawn + 0.5 || left < drawn - 2)) pen.rect(left, y, right - left, tall), (drawn = right);
    }
    pen.fill();
  };
  pen.fillStyle = `${lane.colour}40`;
  spans(lane.shown, floor - height, height);

  pen.beginPath();
  for (let x = 0; x <= width; x++) {
    let peak = 0;
    const first = Math.min(Math.floor(timeAt(x) / data.frame), lane.scores.length - 1);
    const stop = Math.min(Math.max(first + 1, Math.floor(timeAt(x + 1) / data.frame)), lane.scores.length);
    for (let frame = first; frame < stop; frame++) peak = Math.max(peak, lane.scores[frame]);
    pen.lineTo(x, floor - (peak / 255) * height);
  }
  Object.assign(pen, { strokeStyle: lane.colour, lineWidth: 1.3, lineJoin: "round" }).stroke();

  pen.fillStyle = "#8a93a680";
  for (let x = 0; x < width; x += 8) pen.fillRect(x, floor - (view.threshold ?? lane.threshold) * height, 4, 1);
  pen.fillStyle = "#1d2330";
  spans(lane.reference, floor + 3, 5);
}

function movePlayhead() {
  byId("playhead").style.left = `${xOf(now())}px`;
  byId("clock").value = `${clock(now(), 2)} / ${clock(data.duration, 2)}`;
}

function followPlayback() {
  if (audio.paused) return;
  // Turn the page when the playhead runs off it, and not when somebody has scrolled away.
  const beyond = now() - view.start - view.span;
  if (beyond > 0 && beyond < 0.1) show(now(), view.span);
  movePlayhead();
  requestAnimationFrame(followPlayback);
}

function eventAt({ offsetX, offsetY }) {
  const lane = lanes[Math.floor((offsetY - TOP) / LANE)];
  return [lane, lane?.shown.find(([onset, offset]) => xOf(onset) - 2 <= offsetX && offsetX <= xOf(offset) + 2)];
}

const play = () => audio.play().catch(() => {});
const toggle = () => (audio.paused ? play() : audio.pause());
const middle = () => (Math.abs(now() - view.start - view.span / 2) <= view.span / 2 && now() > 0 ? now() : view.start + view.span / 2);

let drag = null;
canvas.onpointerdown = (pointer) => {
  drag = { x: pointer.offsetX, start: view.start, moved: false };
  canvas.setPointerCapture(pointer.pointerId);
};
canvas.onpointermove = (pointer) => {
  if (drag && (drag.moved ||= Math.abs(pointer.offsetX - drag.x) > 4)) {
    show(drag.start - ((pointer.offsetX - drag.x) / canvas.clientWidth) * view.span, view.span);
  }
  const [lane, event] = eventAt(pointer), tip = byId("tip");
  tip.hidden = !event;
  if (event) {
    tip.textContent = `${lane.label}  ${clock(event[0], 2)} to ${clock(event[1], 2)}  confidence ${event[2].toFixed(2)}`;
    Object.assign(tip.style, { left: `${Math.min(pointer.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`, top: `${pointer.clientY + 16}px` });
  }
};
canvas.onpointerup = (pointer) => {
  if (drag && !drag.moved) {
    audio.currentTime = (eventAt(pointer)[1]?.[0] ?? timeAt(pointer.offsetX)) * data.slowed;
    movePlayhead();
    play();
  }
  drag = null;
};
canvas.onpointercancel = canvas.onpointerleave = () => ([drag, byId("tip").hidden] = [null, true]);
canvas.addEventListener("wheel", (wheel) => {
  // Over the lanes, a plain wheel scrolls the page.
  if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) show(timeAt(wheel.deltaX), view.span);
  else if (wheel.ctrlKey || wheel.offsetY < TOP) zoom(Math.exp(wheel.deltaY / 300), timeAt(wheel.offsetX));
  else return;
  wheel.preventDefault();
}, { passive: false });

byId("play").onclick = toggle;
byId("zoom-in").onclick = () => zoom(0.5, middle());
byId("zoom-out").onclick = () => zoom(2, middle());
byId("zoom-all").onclick = () => show(0, data.duration);
byId("position").oninput = ({ target }) => show(target.value * (data.duration - view.span), view.span);
byId("threshold-reset").onclick = () => setThreshold(null);
slider.oninput = () => setThreshold(Number(slider.value));
audio.onplay = audio.onpause = () => {
  byId("play").textContent = audio.paused ? "Play" : "Pause";
  followPlayback();
};
onkeydown = (key) => {
  if (key.code === "Space" && key.target.tagName !== "BUTTON") key.preventDefault(), toggle();
};
new ResizeObserver(redraw).observe(byId("plot"));

document.title = byId("name").textContent = data.name;
audio.src = URL.createObjectURL(new Blob([decode(data.audio)], { type: "audio/mpeg" }));
canvas.style.height = byId("playhead").style.height = `${HEIGHT}px`;
byId("labels").style.paddingTop = `${TOP}px`;
for (const lane of lanes) {
  const label = Object.assign(document.createElement("div"), { textContent: lane.label, title: lane.label });
  Object.assign(label.style, { height: `${LANE}px`, lineHeight: "42px", color: lane.colour });
  byId("labels").append(label);
}
byId("hint").textContent = [
  lanes.length ? "Lines are scores, and shaded spans are events." : "No class comes near its threshold.",
  data.hasReference ? "Black bars are the reference labels." : "",
  "Click to play, drag to move, and scroll over the spectrogram to zoom.",
  data.slowed === 1 ? "" : `The sound plays ${Number(data.slowed.toPrecision(3))} times slower than it was recorded.`,
  data.hidden ? `${data.hidden} weaker classes are not shown; name them with --classes.` : "",
].join(" ");
show(0, data.duration);
setThreshold(null);
