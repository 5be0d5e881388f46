// A heat map: a row for each day, and a column for each hour.

import { dayName, describe, duration, largest, sums, wallTime } from "page/counts.js";
import { follow, hatching } from "page/marks.js";
import { clamp, freshPen } from "shared/drawing.js";
import { byId, themeColour } from "shared/page.js";
import { counted } from "shared/text.js";

const LEFT = 78;
const TOP = 20;
const HOUR = 3_600_000;
const TALLEST_ROW = 22;
const MOST_HEIGHT = 900;
const LABEL_HEIGHT = 15;
// Of a longer break between recordings, only this many days get a row.
const MOST_EMPTY_DAYS = 7;

export class HeatMap {
  constructor(hours) {
    this.hours = hours;
    this.canvas = byId("heat");
    this.days = daysToShow(hours.numbers);
    this.rowHeight = Math.min(TALLEST_ROW, MOST_HEIGHT / this.days.length);
    this.canvas.style.height = `${Math.ceil(TOP + this.rowHeight * this.days.length) + 1}px`;
    this.pointed = null;
    follow(this.canvas, this);
  }

  show(label, classIndex, measure) {
    this.measure = measure;
    this.cells = sums(this.hours, classIndex, (number) => number);
    this.most = largest(this.cells, measure);
    this.columnWidth = (this.canvas.clientWidth - LEFT - 1) / 24;
    byId("heat-title").textContent = `${label}, by day and hour`;
    this.point(null);
  }

  pointAt(x, y) {
    const row = Math.floor((y - TOP) / this.rowHeight);
    this.point({ row, hour: Math.floor((x - LEFT) / this.columnWidth) });
  }

  move(across, down) {
    if (!this.pointed) return this.point({ row: 0, hour: 0 });
    this.point({ row: this.pointed.row + down, hour: this.pointed.hour + across });
  }

  point(place) {
    this.pointed = place && {
      row: clamp(place.row, 0, this.days.length - 1),
      hour: clamp(place.hour, 0, 23),
    };
    byId("heat-reading").textContent = place ? this.reading() : this.scaleText();
    this.draw();
  }

  reading() {
    const number = 24 * this.days[this.pointed.row] + this.pointed.hour;
    const { date, time } = wallTime(number * HOUR);
    return `${date} ${time}: ${describe(this.cells.get(number))}`;
  }

  scaleText() {
    if (!this.most) return "None was heard.";
    const most = this.measure === "seconds" ? duration(this.most) : counted(this.most, "event");
    return `The darkest hour has ${most}. Point at an hour to read it.`;
  }

  draw() {
    const pen = freshPen(this.canvas);
    const gap = this.rowHeight > 6 ? 1 : 0;
    // On whole pixels, or seams would show between thin rows.
    const x = (hour) => Math.round(LEFT + hour * this.columnWidth);
    const y = (row) => Math.round(TOP + row * this.rowHeight);
    const box = (row, hour) => [
      x(hour),
      y(row),
      x(hour + 1) - x(hour) - gap,
      Math.max(1, y(row + 1) - y(row) - gap),
    ];
    const unrecorded = hatching(pen);
    const quiet = themeColour("quiet");
    this.days.forEach((day, row) => {
      for (let hour = 0; hour < 24; hour++) {
        const cell = this.cells.get(24 * day + hour);
        if (!cell) pen.fillStyle = unrecorded;
        else pen.fillStyle = cell[this.measure] ? shade(cell[this.measure] / this.most) : quiet;
        pen.fillRect(...box(row, hour));
      }
    });
    if (this.pointed) {
      pen.strokeStyle = themeColour("ink");
      pen.strokeRect(...box(this.pointed.row, this.pointed.hour));
    }
    this.drawLabels(pen);
  }

  drawLabels(pen) {
    pen.fillStyle = themeColour("muted");
    const hourStep = this.columnWidth > 20 ? 3 : 6;
    for (let hour = 0; hour < 24; hour += hourStep) {
      pen.fillText(wallTime(hour * HOUR).time, LEFT + hour * this.columnWidth, TOP - 6);
    }
    const rowStep = Math.ceil(LABEL_HEIGHT / this.rowHeight);
    const spansMonths = this.days.at(-1) - this.days[0] > 60;
    for (let row = 0; row < this.days.length; row += rowStep) {
      const midnight = 24 * HOUR * this.days[row];
      const text = spansMonths ? wallTime(midnight).date : dayName(midnight);
      pen.fillText(text, 0, TOP + (row + 0.5) * this.rowHeight + 4);
    }
  }
}

function daysToShow(hourNumbers) {
  const days = [];
  for (const day of new Set(hourNumbers.map((number) => Math.floor(number / 24)))) {
    const previous = days.at(-1) ?? day;
    const emptyDays = Math.min(day - previous - 1, MOST_EMPTY_DAYS);
    for (let empty = 1; empty <= emptyDays; empty++) days.push(previous + empty);
    days.push(day);
  }
  return days;
}

/** From light to dark blue. The lightest is still plainly darker than a quiet hour. */
function shade(share) {
  return `hsl(216 68% ${80 - 56 * share}%)`;
}
