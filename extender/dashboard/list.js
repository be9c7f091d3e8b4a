// The list of nodes. Only rows in view exist, and focus stays on the list itself, so no update can lose it.
"use strict";
/* exported NodeListView */

// As in dashboard.css.
const ROW_PADDING_PX = 16, CARD_PX = 46, WARNING_PX = 18, ABOUT_PX = 210;
const LEAST_CARD_WIDTH_PX = 170, OVERSCAN_PX = 200;

class NodeListView {
  /** @param {() => void} onSelect */
  constructor(onSelect) {
    this.onSelect = onSelect;
    this.box = byId("nodes");
    this.canvas = byId("rows");
    /** @type {ClusterNode[]} */
    this.nodes = [];
    /** Where each row starts, and then where the last ends. */
    this.tops = [0];
    /** @type {Map<string, {row: HTMLElement, drawn?: ClusterNode}>} */
    this.rows = new Map();
    /** @type {string | undefined} */
    this.selectedName = undefined;
    this.search = matcher("");
    this.box.addEventListener("scroll", () => this.draw());
    this.box.addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.show(this.nodes, this.search)).observe(this.box);
  }

  get selected() {
    return this.nodes.find((node) => node.name === this.selectedName);
  }

  /** The node at the top stays there, unless the search is new. @param {ClusterNode[]} nodes @param {Matcher} search */
  show(nodes, search) {
    const top = this.rowAt(this.box.scrollTop), topName = this.nodes[top]?.name;
    const offset = this.box.scrollTop - this.tops[top];
    if (search !== this.search) for (const entry of this.rows.values()) entry.drawn = undefined;
    const anchor = nodes.findIndex((node) => node.name === topName);
    this.nodes = nodes;
    this.measure();
    if (search !== this.search) this.box.scrollTop = 0;
    else if (anchor >= 0 && this.tops[anchor] + offset !== this.box.scrollTop) this.box.scrollTop = this.tops[anchor] + offset;
    this.search = search;
    this.draw();
  }

  measure() {
    const fitting = (this.box.clientWidth - ABOUT_PX) / LEAST_CARD_WIDTH_PX;
    const columns = [8, 4, 2].find((count) => count <= fitting) ?? 1;
    let bottom = 0;
    this.tops = [0];
    for (const node of this.nodes) {
      bottom += ROW_PADDING_PX + CARD_PX * (Math.ceil(node.gpus.length / columns) || 1);
      if (nodeWarnings(node).length) bottom += WARNING_PX;
      this.tops.push(bottom);
    }
    this.canvas.style.setProperty("--columns", String(columns));
    this.canvas.style.height = `${bottom}px`;
  }

  /** @param {number} y */
  rowAt(y) {
    return Math.max(0, this.tops.findLastIndex((top, i) => top <= y && i < this.nodes.length));
  }

  draw() {
    const first = this.rowAt(this.box.scrollTop - OVERSCAN_PX);
    const inView = this.nodes.slice(first, this.rowAt(this.box.scrollTop + this.box.clientHeight + OVERSCAN_PX) + 1);
    for (const [name, { row }] of this.rows) {
      if (inView.some((node) => node.name === name)) continue;
      row.remove();
      this.rows.delete(name);
    }
    this.box.removeAttribute("aria-activedescendant");
    for (const [i, node] of inView.entries()) {
      const row = this.drawRow(node, first + i);
      if (this.canvas.children[i] !== row) this.canvas.insertBefore(row, this.canvas.children[i] ?? null);
    }
  }

  /** @param {ClusterNode} node @param {number} position */
  drawRow(node, position) {
    const entry = this.rows.get(node.name) ?? { row: element("div", "node") }, { row } = entry;
    this.rows.set(node.name, entry);
    if (entry.drawn !== node) redraw(row, nodeRow(node, this.search));
    entry.drawn = node;
    Object.assign(row, {
      id: `node-${position}`,
      role: "option",
      ariaPosInSet: position + 1,
      ariaSetSize: this.nodes.length,
      ariaSelected: node.name === this.selectedName,
      onclick: () => this.select(position),
    });
    row.style.top = `${this.tops[position]}px`;
    row.style.height = `${this.tops[position + 1] - this.tops[position]}px`;
    if (node.name === this.selectedName) this.box.setAttribute("aria-activedescendant", row.id);
    return row;
  }

  /** -1 selects nothing. @param {number} position */
  select(position) {
    this.selectedName = this.nodes[position]?.name;
    if (this.selected) {
      const leastTop = this.tops[position + 1] - this.box.clientHeight;
      this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, leastTop), this.tops[position]);
    }
    this.draw();
    this.onSelect();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const at = this.nodes.findIndex((node) => node.name === this.selectedName), last = this.nodes.length - 1;
    const y = at < 0 ? this.box.scrollTop : this.tops[at];
    const target = {
      ArrowDown: at < 0 ? this.rowAt(y) : Math.min(at + 1, last),
      ArrowUp: this.rowAt(y - 1),
      PageDown: this.rowAt(y + this.box.clientHeight),
      PageUp: this.rowAt(y - this.box.clientHeight),
      Home: 0,
      End: last,
      Escape: -1,
    }[event.key];
    if (target === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.select(target);
  }
}
