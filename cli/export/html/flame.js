// A flame graph that hangs from its root: click to zoom, type to search.

/**
 * @typedef {object} FlameData
 * @property {string} profile
 * @property {string} title
 * @property {string} about
 * @property {'bytes' | 'nanoseconds'} unit
 * @property {number} omitted frames too narrow to keep; their callers still count them
 * @property {string[]} names
 * @property {number[]} nodes three numbers each: parent, name, total. The widest are first.
 *
 * @typedef {{name: string, total: number, start: number, depth: number, parent?: FlameNode, children: FlameNode[],
 *           stub?: boolean}} FlameNode
 */

const FLAME_ROW_PX = 20;
const FLAME_MIN_SHARE = 0.0008; // about a pixel

/** @param {FlameData} data @returns {FlameNode} */
function flameTree(data) {
	/** @type {FlameNode[]} */
	const nodes = [];
	for (let at = 0; at < data.nodes.length; at += 3) {
		const parent = at ? nodes[data.nodes[at]] : undefined;
		const elder = parent?.children[parent.children.length - 1];
		const node = {
			name: data.names[data.nodes[at + 1]],
			total: data.nodes[at + 2],
			start: elder ? elder.start + elder.total : parent?.start ?? 0,
			depth: parent ? parent.depth + 1 : 0,
			parent,
			children: [],
		};
		parent?.children.push(node);
		nodes.push(node);
	}
	return nodes[0];
}

/** A name keeps its shade from one graph to the next.
 * @param {string} name @param {string} profile */
function flameColour(name, profile) {
	const hue = {locks: 4, offcpu: 198, cpu: 26}[profile] ?? 135;
	let hash = 0;
	for (const character of name) hash = (hash * 31 + character.charCodeAt(0)) % 9973;
	return `hsl(${hue + (hash % 26)} ${profile === 'heap' || profile === 'alloc' ? 48 : 78}% ${72 + (hash % 11)}%)`;
}

class FlameGraph {
	/** @param {FlameData} data */
	constructor(data) {
		this.data = data;
		this.format = data.unit === 'bytes' ? formatBytes : formatDuration;
		this.root = flameTree(data);
		this.focus = this.root;
		/** @type {Map<EventTarget | null, FlameNode>} */
		this.drawn = new Map();
		this.graph = element('div', 'flame');
		this.matched = element('span', 'note matched');
		this.search = element('input', '');
		this.search.type = 'search';
		this.search.placeholder = this.search.ariaLabel = 'Search frames';
		this.reset = button('Reset zoom', () => this.zoom(this.root));

		this.search.addEventListener('input', () => this.draw());
		this.graph.addEventListener('click', (event) => this.zoom(this.drawn.get(event.target) ?? this.focus));
		explainOnHover(this.graph, (event) => this.describe(this.drawn.get(event.target)));
		this.draw();
	}

	section() {
		const {profile, title, about, omitted} = this.data;
		const node = section(`flame-${profile}`, title, this.matched, this.search, this.reset);
		node.append(element('p', 'note', `${about} Callers are above their callees; click a frame to zoom.`), this.graph);
		if (omitted)
			node.append(element('p', 'note', `${formatCount(omitted)} narrow frames are counted in their callers ` +
				`but not drawn. "tracectl export pprof --profile ${profile}" keeps them all.`));
		return node;
	}

	/** @param {FlameNode} node */
	zoom(node) {
		this.focus = node.stub ? node.children[0] : node;
		this.draw();
	}

	/** @param {number} value */
	amount(value) {
		return `${this.format(value)} (${formatShare(value / this.root.total)})`;
	}

	/** @param {FlameNode | undefined} node */
	describe(node) {
		return node ? [node.name, this.amount(node.total)] : [];
	}

	/** @param {FlameNode} node @returns {boolean} */
	matches(node) {
		const wanted = this.search.value.toLowerCase();
		if (!wanted || node === this.root) return false;
		return node.stub ? node.children.some((child) => this.matchedTotal(child) > 0) : node.name.toLowerCase().includes(wanted);
	}

	/** Counts a recursive function once.
	 * @param {FlameNode} node @returns {number} */
	matchedTotal(node) {
		return this.matches(node) ? node.total : node.children.reduce((sum, child) => sum + this.matchedTotal(child), 0);
	}

	/** @param {FlameNode} node @param {number} left @param {number} width shares of the graph's width */
	box(node, left, width) {
		const label = node === this.root ? `all: ${this.format(node.total)}` : node.name;
		const box = element('div', this.matches(node) ? 'match' : '', width > 0.02 ? label : '');
		box.classList.toggle('above', node.depth < this.focus.depth);
		box.style.left = `${left * 100}%`;
		box.style.width = `${width * 100}%`;
		box.style.top = `${node.depth * FLAME_ROW_PX}px`;
		box.style.background = node.depth < 2 || node.stub ? '#d5dbe4' : flameColour(node.name, this.data.profile);
		this.drawn.set(box, node);
		this.graph.append(box);
	}

	/** One box that stands for children too narrow to draw.
	 * @param {FlameNode} parent @param {FlameNode[]} children @returns {FlameNode} */
	narrowFrames(parent, children) {
		const total = children.reduce((sum, child) => sum + child.total, 0);
		const name = `${formatCount(children.length)} narrow frames`;
		return {name, total, start: children[0]?.start ?? 0, depth: parent.depth + 1, parent, children, stub: true};
	}

	draw() {
		const {focus} = this;
		const least = focus.total * FLAME_MIN_SHARE;
		let deepest = 0;
		this.drawn.clear();
		this.graph.replaceChildren();
		for (let node = focus.parent; node; node = node.parent) this.box(node, 0, 1);
		const visible = [focus];
		for (const node of visible) {
			this.box(node, (node.start - focus.start) / focus.total, node.total / focus.total);
			deepest = node.depth;
			if (node.stub) continue;
			const wide = node.children.filter((child) => child.total >= least);
			const rest = this.narrowFrames(node, node.children.slice(wide.length));
			visible.push(...wide, ...(rest.total >= least ? [rest] : []));
		}
		this.graph.style.height = `${(deepest + 1) * FLAME_ROW_PX}px`;
		this.reset.disabled = focus === this.root;
		this.matched.textContent = this.search.value ? `${this.amount(this.matchedTotal(this.root))} matches` : '';
	}
}
