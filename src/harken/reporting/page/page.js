// A page's data and elements.

export function byId(id) {
  return document.getElementById(id);
}

/** What Python gave to `offline_page`. */
export const data = JSON.parse(byId("data").textContent);

/** A new element. Children that are strings stay text, whatever they hold. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function bytesOf(base64) {
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) {
    bytes[index] = characters.charCodeAt(index);
  }
  return bytes;
}

/** A colour of base.css, such as "ink", for drawing on a canvas. */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** Whether a key press is meant for the browser or for a field, and so is no shortcut. */
export function isTyping(press) {
  const modified = press.ctrlKey || press.metaKey || press.altKey;
  return modified || press.target.matches("select, input[type='text']");
}
