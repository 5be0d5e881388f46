// Numbers as people read them.

/** Seconds as m:ss or h:mm:ss, with some decimals. */
export function clock(time, decimals = 0) {
  const rounded = Number(time.toFixed(decimals));
  const hours = Math.floor(rounded / 3600);
  const minutes = Math.floor(rounded / 60) % 60;
  const digits = decimals ? decimals + 3 : 2;
  const seconds = (rounded % 60).toFixed(decimals).padStart(digits, "0");
  if (hours === 0) return `${minutes}:${seconds}`;
  return `${hours}:${String(minutes).padStart(2, "0")}:${seconds}`;
}

/** Such as "1 event" or "1,200 events". */
export function counted(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

export function frequency(hertz) {
  if (hertz < 1000) return `${Math.round(hertz)} Hz`;
  return `${Number((hertz / 1000).toPrecision(3))} kHz`;
}
