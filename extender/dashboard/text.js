// Text and elements. The scripts here share one scope: dashboard.c joins them into one file.
"use strict";
/* exported byId, element, sized, memory, counted, podName, tinted, redraw, matcher */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Spells out characters that would be invisible or reorder their neighbours. @param {string} text */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}

/**
 * Strings become text, never markup. Children that are false or empty are left out.
 * @param {string} tag
 * @param {string} classes
 * @param {(Node | string | false | null | undefined)[]} children
 */
function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  for (const child of children) if (child) made.append(typeof child === "string" ? visible(child) : child);
  return made;
}

/** @param {HTMLElement} made @param {number} part */
function sized(made, part) {
  made.style.setProperty("--part", String(part));
  return made;
}

/** @param {number | null} mib */
function memory(mib) {
  if (mib === null) return "unknown";
  if (mib < 1024) return mib ? `${mib} MiB` : "0 GiB";
  const [amount, unit] = mib < 10 * 2 ** 20 ? [mib / 1024, "GiB"] : [mib / 2 ** 20, "TiB"];
  // Rounded down, so that a pod can really have an amount that is shown as free.
  const steps = amount < 100 ? 10 : 1;
  return `${Math.floor(amount * steps) / steps} ${unit}`;
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {Pod | PendingPod} pod */
function podName(pod) {
  return pod.name === null ? "a pod" : `${pod.namespace}/${pod.name}`;
}

/** Dealt in order of appearance, a golden angle apart, since hashed hues collide. @type {Map<string, number>} */
const hues = new Map();

/** @param {HTMLElement} made @param {string | null} namespace */
function tinted(made, namespace) {
  if (namespace === null) return made;
  if (!hues.has(namespace)) hues.set(namespace, (255 + hues.size * 137.5) % 360);
  made.classList.add("tinted");
  made.style.setProperty("--hue", String(hues.get(namespace)));
  return made;
}

/** Replaces the content only if it differs, and keeps focus and scroll. @param {HTMLElement} box @param {Node[]} content */
function redraw(box, content) {
  const old = box.childNodes;
  if (old.length === content.length && content.every((each, i) => each.isEqualNode(old[i]))) return;
  const focused = [...box.querySelectorAll("button")].find((each) => each === document.activeElement);
  const top = box.scrollTop;
  box.replaceChildren(...content);
  box.scrollTop = top;
  [...box.querySelectorAll("button")].find((each) => each.value === focused?.value)?.focus({ preventScroll: true });
}

/** @typedef {{words: string[], all: (text: string) => boolean, any: (text: string) => boolean}} Matcher */

/** Its tests take lower-case text. @param {string} query @returns {Matcher} */
function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return {
    words,
    all: (text) => words.every((word) => text.includes(word)),
    any: (text) => words.some((word) => text.includes(word)),
  };
}
