// The table of events. A row leads to its event.

import { clamp } from "shared/drawing.js";
import { byId, data, element } from "shared/page.js";
import { clock } from "shared/text.js";
import { playFrom } from "page/player.js";
import { inTimeOrder, lanes, onChange, reveal, select, state } from "page/state.js";

const PAGE_ROWS = 200;
const OUTCOME_NAMES = { hit: "Hits", miss: "Misses", "false alarm": "False alarms" };

// For each choice of the filter, a function that says whether it lists an event.
const filters = [];
let listed = [];
let firstRow = 0;

function addFilter(name, lists) {
  filters.push(lists);
  byId("filter").append(element("option", {}, name));
}

function surestFirst(one, other) {
  const confidence = (event) => (event.outcome === "miss" ? 0 : event.confidence);
  return confidence(other) - confidence(one) || inTimeOrder(one, other);
}

function relist() {
  const everything = lanes.flatMap((lane) => [...lane.events, ...lane.misses]);
  listed = everything.filter(filters[byId("filter").selectedIndex]);
  listed.sort(byId("order").value === "time" ? inTimeOrder : surestFirst);
  showPage(0);
}

function showPage(first) {
  firstRow = first;
  const shown = listed.slice(first, first + PAGE_ROWS);
  byId("events").replaceChildren(...shown.map(rowFor));
  byId("listing").scrollTop = 0;
  byId("pager").hidden = listed.length <= PAGE_ROWS;
  byId("page-range").value = `${first + 1} to ${first + shown.length} of ${listed.length}`;
  byId("page-previous").disabled = first === 0;
  byId("page-next").disabled = first + PAGE_ROWS >= listed.length;
}

function rowFor(event) {
  const { lane, onset, offset, confidence, outcome } = event;
  // A button lets the keyboard reach the row.
  const name = element("button", { className: "name" }, lane.label);
  name.style.color = lane.colour;
  const numbers = [clock(onset, 2), (offset - onset).toFixed(2)];
  numbers.push(outcome === "miss" ? "" : confidence.toFixed(2));
  const row = element(
    "tr",
    { onclick: () => jumpTo(event), ariaCurrent: String(event === state.selected) },
    element("td", {}, name),
    ...numbers.map((number) => element("td", { className: "number" }, number)),
  );
  if (data.hasReference) {
    const cell = element("td", {}, outcome === "unscored" ? "" : outcome);
    cell.dataset.outcome = outcome;
    row.append(cell);
  }
  return row;
}

function jumpTo(event) {
  reveal(event);
  select(event);
  event.lane.row.scrollIntoView({ block: "nearest" });
  playFrom(event.onset);
}

/** Jump to the next row, or with -1 to the one before. */
export function stepThroughRows(direction) {
  if (listed.length === 0) return;
  jumpTo(listed[clamp(listed.indexOf(state.selected) + direction, 0, listed.length - 1)]);
}

function markSelected() {
  const index = listed.indexOf(state.selected);
  const pageStart = index - (index % PAGE_ROWS);
  if (index >= 0 && pageStart !== firstRow) showPage(pageStart);
  for (const row of byId("events").rows) {
    const isSelected = firstRow + row.sectionRowIndex === index;
    row.ariaCurrent = String(isSelected);
    if (isSelected) row.scrollIntoView({ block: "nearest" });
  }
}

export function startTable() {
  addFilter("All classes", () => true);
  for (const [outcome, name] of data.hasReference ? Object.entries(OUTCOME_NAMES) : []) {
    addFilter(name, (event) => event.outcome === outcome);
  }
  for (const lane of lanes.toSorted((one, other) => one.alphabetical - other.alphabetical)) {
    addFilter(lane.label, (event) => event.lane === lane);
  }
  byId("outcome-heading").hidden = !data.hasReference;
  byId("filter").onchange = relist;
  byId("order").onchange = relist;
  byId("page-previous").onclick = () => showPage(firstRow - PAGE_ROWS);
  byId("page-next").onclick = () => showPage(firstRow + PAGE_ROWS);
  onChange("events", relist);
  onChange("selection", markSelected);
}
