// Calls to the program that serves this page.

import { loadImage } from "shared/drawing.js";

const STOPPED =
  "harken review has stopped, so this was not saved. All earlier decisions are. " +
  "Run the same command again, and open the address that it prints.";
const KEPT_EXCERPTS = 8;

// Promises of the latest excerpts, so that one that was fetched ahead or seen before shows at once.
const excerpts = new Map();

export async function call(name, body = {}) {
  // The page's own query holds the token.
  const sent = fetch(`/api/${name}${location.search}`, {
    method: "POST",
    body: JSON.stringify(body),
  });
  const response = await sent.catch(() => null);
  // A server that was started again on the same port has another token.
  if (!response || response.status === 403) throw new Error(STOPPED);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** The spectrogram and the sound of a candidate's recording, from `start` to `end` seconds. */
export function fetchExcerpt(candidate, { start, end }, slowed = null) {
  const body = { candidate: candidate.id, start, end, slowed };
  const key = JSON.stringify(body);
  if (!excerpts.has(key)) {
    const fetched = call("excerpt", body).then(withImage);
    fetched.catch(() => excerpts.delete(key));
    excerpts.set(key, fetched);
  }
  const excerpt = excerpts.get(key);
  if (excerpts.size > KEPT_EXCERPTS) excerpts.delete(excerpts.keys().next().value);
  return excerpt;
}

async function withImage(excerpt) {
  return { ...excerpt, image: await loadImage(excerpt.image) };
}
