// The classes: their table, their number keys, and the dialog that chooses one.

import { clamp } from "shared/drawing.js";
import { byId, element } from "shared/page.js";

const DIGITS = [..."1234567890"];
const MOST_CHOICES = 100;

let classes = [];
// The class of each number key. A class keeps its key while the page is open.
const keys = new Map();

export function classOfKey(key) {
  return keys.get(key);
}

function keyOfClass(label) {
  return DIGITS.find((digit) => keys.get(digit) === label);
}

/** A class whose name is a digit gets that one, and the others get what is left. */
function assignKeys(listed) {
  for (const { label } of listed) {
    if (DIGITS.includes(label) && !keys.has(label)) keys.set(label, label);
  }
  for (const { label } of listed) {
    const free = DIGITS.find((digit) => !keys.has(digit));
    if (free && !keyOfClass(label)) keys.set(free, label);
  }
}

function percent(share) {
  return Math.round(100 * share);
}

function rowFor({ label, candidates, checked, right, interval }, current) {
  const key = keyOfClass(label);
  const name = element("td", { className: "name" }, key ? element("kbd", {}, key) : "", label);
  const progress = `${checked.toLocaleString("en")} / ${candidates.toLocaleString("en")}`;
  const precision = element("td", { className: "number" });
  if (checked) {
    const [low, high] = interval.map(percent);
    const range = element("small", { className: "muted" }, ` (${low}–${high})`);
    precision.append(`${percent(right / checked)} %`, range);
  }
  const cells = [name, element("td", { className: "number" }, progress), precision];
  return element("tr", { ariaCurrent: String(label === current) }, ...cells);
}

export function showClasses(all, current) {
  classes = all;
  const listed = all.filter((each) => each.inUse);
  assignKeys(listed);
  byId("classes").replaceChildren(...listed.map((each) => rowFor(each, current)));
}

/** Those that start with the text come first. The text itself is offered as a new class. */
function choicesFor(typed) {
  const text = typed.trim();
  const placeIn = (label) => label.toLowerCase().indexOf(text.toLowerCase());
  const rank = (label) => (label === text ? -1 : Math.min(placeIn(label), 1));
  const labels = classes.map((each) => each.label).filter((label) => placeIn(label) >= 0);
  labels.sort((one, other) => rank(one) - rank(other));
  const choices = labels.slice(0, MOST_CHOICES).map((label) => ({ label, title: label }));
  if (text && !labels.includes(text)) choices.push({ label: text, title: `New class: ${text}` });
  return choices;
}

/** Open the dialog. `chosen` is called with the class, unless the dialog is dismissed. */
export function pickClass(chosen) {
  const field = byId("picker-text");
  let choices = [];
  let selected = 0;

  function choose(index) {
    if (!choices[index]) return;
    byId("picker").close();
    chosen(choices[index].label);
  }

  function select(index) {
    selected = clamp(index, 0, choices.length - 1);
    const items = choices.map(({ title }, place) => {
      const properties = { id: `choice-${place}`, className: "name", role: "option" };
      const item = element("li", { ...properties, onclick: () => choose(place) }, title);
      item.ariaSelected = String(place === selected);
      return item;
    });
    byId("picker-list").replaceChildren(...items);
    field.setAttribute("aria-activedescendant", `choice-${selected}`);
    items[selected]?.scrollIntoView({ block: "nearest" });
  }

  field.oninput = () => {
    choices = choicesFor(field.value);
    select(0);
  };
  field.onkeydown = (press) => {
    if (press.isComposing) return;
    if (press.key === "ArrowDown") select(selected + 1);
    else if (press.key === "ArrowUp") select(selected - 1);
    else if (press.key === "Enter") choose(selected);
    else return;
    press.preventDefault();
  };
  byId("picker").onclose = () => field.blur();
  field.value = "";
  byId("picker").showModal();
  field.oninput();
}
