// A bar for each period, from the first that was recorded to the last.

import { dayName, describe, duration, largest, sums, wallTime } from "page/counts.js";
import { follow, hatching } from "page/marks.js";
import { clamp, freshPen } from "shared/drawing.js";
import { byId, themeColour } from "shared/page.js";
import { clock } from "shared/text.js";

const LEFT = 52;
const TOP = 8;
const BOTTOM = 24;
const THINNEST_BAR = 2;
const TICK_PIXELS = 84;
const DAY = 86_400_000;
// Numbers of periods that make a round span. Each divides the next whole hour or day.
const ROUND_SPANS = {
  minute: [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440],
  hour: [1, 2, 3, 6, 12, 24],
  day: [1],
  file: [1],
};
const ROUND_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];

export class Chart {
  constructor(tally) {
    this.tally = tally;
    this.canvas = byId("chart");
    this.pointed = null;
    follow(this.canvas, this);
  }

  show(label, classIndex, measure) {
    const { numbers, unit } = this.tally;
    this.measure = measure;
    this.width = this.canvas.clientWidth - LEFT;
    const periods = numbers.at(-1) - numbers[0] + 1;
    this.periodsPerBar = this.roundSpan((THINNEST_BAR * periods) / this.width);
    const barOf = (number) => Math.floor(number / this.periodsPerBar);
    this.first = barOf(numbers[0]);
    this.last = barOf(numbers.at(-1));
    this.barWidth = this.width / (this.last - this.first + 1);
    this.bars = sums(this.tally, classIndex, barOf);
    byId("chart-title").textContent = `${label}, by ${spanName(this.periodsPerBar, unit)}`;
    this.point(null);
  }

  /** The least round number of periods that is at least `periods`. */
  roundSpan(periods) {
    const spans = ROUND_SPANS[this.tally.unit];
    const longest = spans.at(-1);
    return spans.find((span) => span >= periods) ?? longest * Math.ceil(periods / longest);
  }

  pointAt(x) {
    this.point(this.first + Math.floor((x - LEFT) / this.barWidth));
  }

  move(across) {
    this.point(this.pointed === null ? this.first : this.pointed + across);
  }

  point(bar) {
    this.pointed = bar === null ? null : clamp(bar, this.first, this.last);
    byId("chart-reading").textContent =
      bar === null
        ? "Point at a bar to read it."
        : `${this.barName(this.pointed)}: ${describe(this.bars.get(this.pointed))}`;
    this.draw();
  }

  barName(bar) {
    const { files, byClock, milliseconds, unit } = this.tally;
    const number = bar * this.periodsPerBar;
    if (files) {
      const lastFile = files[Math.min(number + this.periodsPerBar, files.length) - 1];
      return lastFile === files[number] ? lastFile : `${files[number]} to ${lastFile}`;
    }
    if (!byClock) return `From ${clock((number * milliseconds) / 1000)}`;
    const { date, time } = wallTime(number * milliseconds);
    return unit === "day" ? date : `${date} ${time}`;
  }

  draw() {
    const pen = freshPen(this.canvas);
    const height = this.canvas.clientHeight - TOP - BOTTOM;
    const step = this.gridStep(largest(this.bars, this.measure) / 4);
    const top = step * Math.max(1, Math.ceil(largest(this.bars, this.measure) / step));
    const y = (value) => TOP + height * (1 - value / top);
    const x = (bar) => LEFT + (bar - this.first) * this.barWidth;

    pen.fillStyle = hatching(pen);
    pen.fillRect(LEFT, TOP, this.width, height);
    pen.fillStyle = themeColour("quiet");
    for (const bar of this.bars.keys()) {
      pen.fillRect(Math.floor(x(bar)), TOP, Math.ceil(x(bar + 1)) - Math.floor(x(bar)), height);
    }
    pen.textAlign = "right";
    for (let value = 0; value <= top; value += step) {
      pen.fillStyle = themeColour("rule");
      pen.fillRect(LEFT, Math.round(y(value)), this.width, 1);
      pen.fillStyle = themeColour("muted");
      const text = this.measure === "seconds" ? duration(value) : value.toLocaleString("en");
      pen.fillText(text, LEFT - 6, y(value) + 4);
    }

    const gap = this.barWidth > 4 ? 1 : 0;
    for (const [bar, bin] of this.bars) {
      if (!bin[this.measure]) continue;
      // However small beside the others, what was heard stays visible.
      const barHeight = Math.max(2, y(0) - y(bin[this.measure]));
      pen.fillStyle = themeColour("accent");
      const left = Math.round(x(bar));
      pen.fillRect(left, y(0) - barHeight, Math.round(x(bar + 1)) - left - gap, barHeight);
    }
    if (this.pointed !== null) {
      pen.strokeStyle = themeColour("ink");
      pen.strokeRect(x(this.pointed), TOP, this.barWidth - gap, height);
    }
    this.drawTicks(pen, y(0));
  }

  gridStep(least) {
    const round = this.measure === "seconds" && ROUND_SECONDS.find((step) => step >= least);
    if (round) return round;
    const unit = this.measure === "seconds" ? 3600 : 1;
    const power = 10 ** Math.max(0, Math.floor(Math.log10(least / unit)));
    return unit * power * [1, 2, 5, 10].find((factor) => unit * power * factor >= least);
  }

  drawTicks(pen, baseline) {
    const periodWidth = this.barWidth / this.periodsPerBar;
    const firstPeriod = this.first * this.periodsPerBar;
    const step = this.roundSpan(TICK_PIXELS / periodWidth);
    pen.fillStyle = themeColour("muted");
    pen.textAlign = "left";
    for (let number = step * Math.ceil(firstPeriod / step); ; number += step) {
      const left = LEFT + (number - firstPeriod) * periodWidth;
      const text = this.tickName(number, step);
      if (left + 4 + pen.measureText(text).width > LEFT + this.width) break;
      pen.fillRect(left, baseline, 1, 8);
      pen.fillText(text, left + 4, baseline + 17);
    }
  }

  tickName(number, step) {
    const { files, byClock, milliseconds } = this.tally;
    if (files) return `File ${number + 1}`;
    const instant = number * milliseconds;
    if (!byClock) return clock(instant / 1000);
    if (step * milliseconds > 20 * DAY) return wallTime(instant).date;
    return instant % DAY === 0 ? dayName(instant) : wallTime(instant).time;
  }
}

function spanName(periods, unit) {
  if (unit === "minute" && periods >= 60) return spanName(periods / 60, "hour");
  if (unit === "hour" && periods >= 24) return spanName(periods / 24, "day");
  return periods === 1 ? unit : `${periods} ${unit}s`;
}
