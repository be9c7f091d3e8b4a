// A node as a row of bars, one for each card.
"use strict";
/* exported nodeRow */

const MOST_REPLICAS_DRAWN = 32;

/** @param {Pod} pod */
function describeBooking(pod) {
  return [
    pod.replicas === null ? memory(pod.memoryMiB) : counted(pod.replicas, "replica"),
    pod.compute && `${pod.compute}% compute`,
    typeof pod.usedMemoryMiB === "number" && `uses ${memory(pod.usedMemoryMiB)}`,
    pod.overuse && "▲ overuse",
    pod.state !== "bound" && pod.state,
    pod.estimated && "~ device estimated",
  ].filter(Boolean).join(" · ");
}

/** @param {Card} card */
function describeMode(card) {
  const mode = { mig: "MIG", mps: "MPS", dra: "DRA" }[card.mode] ?? card.mode;
  return `${card.estimated || card.slices.some((slice) => slice.estimated) ? "~" : ""}${mode}`;
}

/** @param {Card} card */
function cardMarks(card) {
  return [card.healthy === false && element("b", "bad", "✕ unhealthy "), card.borrowed && element("b", "", "⇄ borrowed ")];
}

/** The part of the unit that the pod keeps from others. @param {Pod} pod @param {Unit} unit */
function partHeld(pod, unit) {
  if (pod.replicas !== null) return pod.replicas / (unit.replicas ?? 1);
  if (unit.profile || pod.compute === 100 || !unit.memoryMiB) return 1;
  return (pod.memoryMiB ?? 0) / unit.memoryMiB;
}

/** @param {Pod} pod @param {Unit} unit @param {boolean} faded */
function podSegment(pod, unit, faded) {
  const made = element("div", "segment pod", pod.overuse && "▲ ", pod.estimated && "~", pod.name ?? "pod");
  const marks = { estimated: pod.estimated, overuse: pod.overuse, held: pod.state !== "bound", faded };
  for (const [mark, applies] of Object.entries(marks)) made.classList.toggle(mark, Boolean(applies));
  made.title = visible([podName(pod), unit.profile, describeBooking(pod)].filter(Boolean).join(" · "));
  return sized(tinted(made, pod.namespace), partHeld(pod, unit));
}

/** @param {Unit} unit @param {Pod[]} pods @param {boolean} schedulable @param {(pod: Pod) => boolean} fades */
function unitSegments(unit, pods, schedulable, fades) {
  const segments = pods.map((pod) => podSegment(pod, unit, fades(pod)));
  const left = 1 - pods.reduce((sum, pod) => sum + partHeld(pod, unit), 0);
  const offered = unit.replicas ? (unit.freeReplicas ?? 0) / unit.replicas : (unit.freeMemoryMiB ?? 0) / (unit.memoryMiB ?? 1);
  const free = schedulable ? Math.min(left, offered) : 0;
  const pieces = unit.freeReplicas && unit.freeReplicas <= MOST_REPLICAS_DRAWN ? unit.freeReplicas : 1;
  for (let i = 0; free > 0 && i < pieces; i++) {
    const piece = element("div", "segment free", pieces === 1 && unit.profile);
    piece.title = visible(`free ${unit.profile ?? ""}`);
    segments.push(sized(piece, free / pieces));
  }
  if (left - free > 0.001) segments.push(sized(element("div", "segment unusable", !pods.length && unit.profile), left - free));
  return segments;
}

/** @param {Card} card @param {boolean} schedulable @param {(pod: Pod) => boolean} fades */
function cardBar(card, schedulable, fades) {
  const units = (card.slices.length ? card.slices : [card]).map((unit, position) => {
    const pods = card.pods.filter((pod) => (pod.slice ?? 0) === position);
    return sized(element("div", "unit", ...unitSegments(unit, pods, schedulable, fades)), unit.memoryMiB ?? 1);
  });
  const uncutMiB = card.slices.reduce((left, slice) => left - (slice.memoryMiB ?? Infinity), card.memoryMiB ?? 0);
  if (card.slices.length && uncutMiB > (card.memoryMiB ?? 0) / 20)
    units.push(sized(element("div", "unit", sized(element("div", "segment unusable"), 1)), uncutMiB));
  const caption = element("div", "caption", element("b", "", String(card.index)), ...cardMarks(card),
    element("span", "clip", describeMode(card)),
    element("span", "clip", schedulable && card.freeMemoryMiB ? `${memory(card.freeMemoryMiB)} free` : ""));
  const made = element("div", "card", caption, element("div", "bar", ...units));
  made.classList.toggle("unhealthy", card.healthy === false);
  made.classList.toggle("borrowed", Boolean(card.borrowed));
  return made;
}

/** @param {ClusterNode} node */
function nodeWarnings(node) {
  return node.schedulable ? node.warnings : ["cordoned or not ready", ...node.warnings];
}

/** Where the search names some of a node's pods, its others fade. @param {ClusterNode} node @param {Matcher} search */
function nodeRow(node, search) {
  const sought = (/** @type {Pod} */ pod) => pod.name !== null && search.any(podName(pod).toLowerCase());
  const anySought = node.gpus.some((card) => card.pods.some(sought));
  const models = [...new Set(node.gpus.map((card) => card.model?.replace(/^(NVIDIA|Tesla)[- ]/, "") ?? "unknown model"))];
  const bars = node.gpus.map((card) => cardBar(card, node.schedulable, (pod) => anySought && !sought(pod)));
  const [warning, ...more] = nodeWarnings(node);
  return [
    element("div", "about", element("b", "clip", node.name),
      element("p", "quiet clip", node.gpus.length ? `${node.gpus.length} × ${models.join(", ")}` : "no GPUs")),
    sized(element("div", "cards", ...bars), Math.max(bars.length, 2)),
    ...(warning ? [element("p", "warning clip", "⚠ ", more.length > 0 && `(1 of ${more.length + 1}) `, warning)] : []),
  ];
}
