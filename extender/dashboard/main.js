// Joins the feed to the page, and handles search, the token and the theme.
"use strict";

const ROUND_MS = 2000;
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const tokenBox = /** @type {HTMLInputElement} */ (byId("token"));
const themeBox = /** @type {HTMLSelectElement} */ (byId("theme"));
const list = new NodeListView(() => {
  showDetails();
  byId("side").scrollTop = byId("details").scrollTop = 0;
});
/** @type {WeakMap<ClusterNode, string>} */
const searchTexts = new WeakMap();
let feed = new Feed("", showSoon);
let search = matcher("");
let tokenRefused = false;
let frame = 0;

/** @param {ClusterNode} node */
function searchText(node) {
  let text = searchTexts.get(node);
  if (text === undefined) {
    const words = node.gpus.flatMap((card) => [card.model, ...card.pods.filter((pod) => pod.name !== null).map(podName)]);
    text = [node.name, ...words].join(" ").toLowerCase();
    searchTexts.set(node, text);
  }
  return text;
}

/** Writing the same words again would make a screen reader repeat them. @param {string} id @param {string} text */
function say(id, text) {
  redraw(byId(id), [document.createTextNode(visible(text))]);
}

function showDetails() {
  const node = list.selected;
  byId("details").hidden = !node;
  redraw(byId("details"), node ? detailsPanel(node) : []);
}

/** @param {State} state @param {ClusterNode[]} nodes */
function showAccess(state, nodes) {
  const pod = state.pending?.[0] ?? nodes.flatMap((node) => node.gpus).find((card) => card.pods.length)?.pods[0];
  const hidden = pod?.name === null;
  byId("access").hidden = !hidden && !feed.token;
  byId("forget").hidden = !feed.token;
  let note = "Pod names are hidden. A token that may list pods in all namespaces shows them; it is kept only in memory.";
  if (tokenRefused) note = "Pod names are hidden: Kubernetes does not accept that token.";
  if (feed.token) note = hidden ? "Pod names are hidden: that token may not list pods in all namespaces." : "Using your token.";
  say("access-note", isSecureContext ? note : `${note} This connection is not encrypted.`);
}

function show() {
  const state = feed.first, nodes = feed.nodes;
  if (!state) return;
  redraw(byId("totals"), totalsPanel(state.summary));
  redraw(byId("namespaces"), namespacesPanel(state.summary));
  redraw(byId("models"), modelsPanel(state.summary));
  redraw(byId("pending"), pendingPanel(state, search));
  showAccess(state, nodes);
  list.show(search.words.length ? nodes.filter((node) => search.all(searchText(node))) : nodes, search);
  const [shown, all] = [list.nodes.length, state.summary.nodes].map((count) => count.toLocaleString("en"));
  say("count", shown === all ? all : `${shown} of ${all}`);
  showDetails();
}

function showSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(show);
}

/** @param {string} status @param {string} trouble Empty if there is none. */
function showStatus(status, trouble) {
  say("status", status);
  say("trouble", trouble);
  byId("trouble").hidden = !trouble;
  document.body.classList.toggle("stale", Boolean(trouble));
}

/** Polls until another feed takes this one's place. @param {Feed} mine */
async function follow(mine) {
  let age = "";
  while (mine === feed) {
    try {
      if (!document.hidden) {
        await mine.refresh(new Set([...list.rows.keys(), list.selectedName ?? ""]));
        age = ` This is the cluster as of ${new Date().toLocaleTimeString()}.`;
        showStatus(mine.first?.summary.leading === false ? "Live, from a standby replica" : "Live", "");
      }
    } catch (error) {
      if (mine !== feed) return;
      if (!(error instanceof Refusal)) showStatus("Unreachable", `gpupack is unreachable; trying again.${age}`);
      else if (error.status === 401 && mine.token) useToken("", true);
      else showStatus("Unavailable", `No state: ${error.message}; trying again.${age}`);
    }
    await new Promise((wake) => setTimeout(wake, ROUND_MS));
  }
}

/** @param {string} token @param {boolean} lastRefused */
function useToken(token, lastRefused) {
  tokenRefused = lastRefused;
  feed = new Feed(token, showSoon);
  follow(feed);
}

/** @param {string} query */
function searchFor(query) {
  if (searchBox.value !== query) searchBox.value = query;
  search = matcher(query);
  show();
}

searchBox.addEventListener("input", () => searchFor(searchBox.value));
searchBox.addEventListener("keydown", (event) => {
  if (event.isComposing || (event.key !== "Enter" && event.key !== "ArrowDown")) return;
  event.preventDefault();
  list.box.focus();
  list.select(0);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  searchBox.focus();
  searchBox.select();
});
for (const id of ["namespaces", "models"]) {
  byId(id).addEventListener("click", (event) => {
    const button = /** @type {Element} */ (event.target).closest("button");
    if (button) searchFor(button.value === searchBox.value ? "" : button.value);
  });
}
byId("access").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(tokenBox.value.trim(), false);
  tokenBox.value = "";
});
byId("forget").addEventListener("click", () => {
  useToken("", false);
  tokenBox.focus();
});
themeBox.addEventListener("change", () => {
  document.documentElement.dataset.theme = themeBox.value;
  localStorage.setItem("gpupack-theme", themeBox.value);
});

follow(feed);
// Last, since a browser that blocks storage throws here.
document.documentElement.dataset.theme = themeBox.value = localStorage.getItem("gpupack-theme") ?? "auto";
