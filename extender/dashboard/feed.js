// A copy of /state, read once in pages and then refreshed a few pages at a time.
"use strict";
/* exported Feed */

const PAGE_NODES = 100;
const PAGES_IN_VIEW_A_ROUND = 3;
const OTHER_PAGES_A_ROUND = 2;
const TIMEOUT_MS = 15000;

/** @typedef {{from: string | null, etag?: string | null, state?: State, nodes: ClusterNode[], readAt: number}} Page */

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

class Feed {
  /** @param {string} token May be empty. @param {() => void} onChange */
  constructor(token, onChange) {
    this.token = token;
    this.onChange = onChange;
    /** @type {Page[]} */
    this.pages = [{ from: null, nodes: [], readAt: 0 }];
  }

  /** The page with the pending pods, which every round reads. */
  get first() {
    return this.pages[0].state;
  }

  /** Pages can overlap while a new boundary works its way down. */
  get nodes() {
    const all = this.pages.flatMap((page) => page.nodes);
    return [...new Map(all.map((node) => [node.name, node])).values()];
  }

  /** @param {Set<string>} namesInView */
  async refresh(namesInView) {
    const oldestFirst = this.pages.slice(1).sort((a, b) => a.readAt - b.readAt);
    const inView = oldestFirst.filter((page) => page.nodes.some((node) => namesInView.has(node.name)));
    const due = new Set([this.pages[0], ...inView.slice(0, PAGES_IN_VIEW_A_ROUND)]);
    for (const page of oldestFirst.filter((each) => !due.has(each)).slice(0, OTHER_PAGES_A_ROUND)) due.add(page);
    for (const [position, page] of this.pages.entries()) {
      if (page.readAt && !due.has(page)) continue;
      if (!(await this.read(page))) continue;
      this.link(position);
      this.onChange();
    }
  }

  /**
   * Takes in a page that was just read. If the next now starts elsewhere it is due, and until it has been read it
   * shows its old nodes after those that were pushed off this one.
   * @param {number} position
   */
  link(position) {
    const page = this.pages[position], next = this.pages[position + 1];
    const { nodes, continue: from } = /** @type {State} */ (page.state);
    const pushedOff = page.nodes.slice(page.nodes.findIndex((node) => node.name === nodes.at(-1)?.name) + 1);
    page.nodes = nodes;
    if (from === null) this.pages.length = position + 1;
    else if (next?.from !== from) this.pages[position + 1] = { from, nodes: [...pushedOff, ...(next?.nodes ?? [])], readAt: 0 };
  }

  /** Whether the page changed. @param {Page} page */
  async read(page) {
    const query = new URLSearchParams({ limit: String(PAGE_NODES) });
    if (page.from !== null) query.set("continue", page.from);
    const headers = new Headers();
    if (page.etag) headers.set("If-None-Match", page.etag);
    if (this.token) headers.set("Authorization", `Bearer ${this.token}`);
    const reply = await fetch(`state?${query}`, { headers, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (reply.ok) {
      page.state = await reply.json();
      page.etag = reply.headers.get("ETag");
    } else if (reply.status !== 304) {
      const body = await reply.json().catch(() => null); // a proxy's error is not JSON
      throw new Refusal(reply.status, body?.Error ?? `HTTP status ${reply.status}`);
    }
    page.readAt = performance.now();
    return reply.ok;
  }
}
