// The totals, and the panels beside the list.
"use strict";
/* exported totalsPanel, detailsPanel, pendingPanel, namespacesPanel, modelsPanel */

/** @param {string} label @param {string} value @param {string} note */
function total(label, value, note) {
  return element("div", `panel total ${label.toLowerCase()}`, element("span", "quiet", label), element("b", "", value),
    element("span", "note", note));
}

/** @param {Summary} summary */
function totalsPanel(summary) {
  /** @param {string} label @param {number} mib @param {string} note */
  const share = (label, mib, note) => {
    const made = total(label, memory(mib), note);
    made.append(element("div", "meter", sized(element("div", ""), mib / (summary.memoryMiB || 1))));
    return made;
  };
  const overusing = summary.overusingPods ? ` · ▲ ${summary.overusingPods} overusing` : "";
  return [
    total("GPUs", summary.gpus.toLocaleString("en"), `${memory(summary.memoryMiB)} on ${counted(summary.nodes, "node")}`),
    share("Booked", summary.bookedMemoryMiB, "promised to pods"),
    share("Free", summary.freeMemoryMiB, "pods can have it now"),
    share("Stranded", summary.strandedMemoryMiB, "unbooked, but no pod can use it"),
    total("Pods", summary.pods.toLocaleString("en"), `${summary.pendingPods} pending · ${summary.heldPods} held${overusing}`),
  ];
}

/** @param {string | null} namespace */
function swatch(namespace) {
  return tinted(element("i", "swatch pod"), namespace);
}

/** @param {Card} card */
function cardDetails(card) {
  const facts = [describeMode(card), `${memory(card.freeMemoryMiB)} of ${memory(card.memoryMiB)} free`];
  if (card.replicas && card.replicas > 1) facts.push(`${card.freeReplicas} of ${card.replicas} replicas free`);
  if (card.slices.length) facts.push(card.slices.map((slice) => slice.profile).join(", "));
  const pods = card.pods.map((pod) => element("li", "", swatch(pod.namespace), podName(pod),
    element("span", "note", pod.slice !== null && `${card.slices[pod.slice].profile} · `, describeBooking(pod))));
  return element("div", "", element("h3", "", `Card ${card.index} `, ...cardMarks(card), element("span", "quiet", card.model)),
    element("p", "note", facts.join(" · ")), element("ul", "", ...pods));
}

/** @param {ClusterNode} node */
function detailsPanel(node) {
  const cores = node.freeCpuMilli === null ? "unknown" : node.freeCpuMilli / 1000;
  return [
    element("h2", "", node.name),
    element("p", "note", `Free CPU: ${cores} · free host memory: ${memory(node.freeHostMemoryMiB)}`),
    element("ul", "warning", ...nodeWarnings(node).map((warning) => element("li", "", "⚠ ", warning))),
    ...node.gpus.map(cardDetails),
  ];
}

/** @param {string} title @param {string} note @param {HTMLElement[]} items @param {string} whenEmpty */
function listPanel(title, note, items, whenEmpty) {
  return [
    element("h2", "", `${title} `, element("span", "", note)),
    items.length ? element("ul", "", ...items) : element("p", "quiet", whenEmpty),
  ];
}

/** @param {State} state @param {Matcher} search */
function pendingPanel({ pending = [], summary }, search) {
  const items = pending.filter((pod) => search.all(podName(pod).toLowerCase())).map((pod) =>
    element("li", "", swatch(pod.namespace), podName(pod), element("span", "note", pod.reason ?? "no refusal so far")));
  const note = items.length < summary.pendingPods ? `${items.length} of ${summary.pendingPods}` : String(items.length);
  return listPanel("Pending pods", note, items, summary.pendingPods ? "None matches the search." : "No pod is waiting.");
}

/** main.js searches for the value of a button that is pressed. @param {string} query @param {HTMLElement[]} content */
function searchItem(query, ...content) {
  const button = element("button", "", ...content);
  button.setAttribute("value", query);
  return element("li", "", button);
}

/** @param {Summary} summary */
function namespacesPanel({ namespaces, pods }) {
  const items = namespaces.toSorted((a, b) => b.memoryMiB - a.memoryMiB).map((use) => searchItem(`${use.namespace}/`,
    element("span", "pair", swatch(use.namespace), element("span", "clip", use.namespace),
      element("span", "quiet", `${counted(use.pods, "pod")} · ${memory(use.memoryMiB)}`))));
  return listPanel("Namespaces", "", items, pods ? "Hidden." : "No pod has a GPU.");
}

/** @param {Summary} summary */
function modelsPanel({ models }) {
  const items = models.map(({ model, gpus, freeMemoryMiB, strandedMemoryMiB, largest }) => searchItem(model ?? "",
    element("span", "pair", element("span", "clip", `${gpus} × ${model ?? "unknown model"}`),
      element("span", "quiet", `${memory(freeMemoryMiB)} free`)),
    element("span", "note", `Fits ${memory(largest.memoryMiB)} on a device`,
      largest.gpus > 0 && `, or ${counted(largest.gpus, "whole card")}`,
      strandedMemoryMiB > 0 && ` · ${memory(strandedMemoryMiB)} stranded`)));
  return listPanel("Models", "", items, "No GPUs.");
}
