// The flame graphs, one at a time. A graph hangs from its root: click to zoom, type to search.

/**
 * @typedef {object} FlameData
 * @property {string} id
 * @property {string} title
 * @property {string} about
 * @property {'bytes' | 'nanoseconds' | 'count'} unit
 * @property {boolean} has_states
 * @property {number} omitted frames too narrow to keep; their callers still count them
 * @property {Frame[]} frames
 * @property {number[]} nodes for each: parent, frame and total; with states, its running time and its commonest state
 *           too. The widest are first.
 *
 * @typedef {object} FlameNode
 * @property {Frame} frame
 * @property {number} total
 * @property {number} running
 * @property {number} state
 * @property {number} start
 * @property {FlameNode | undefined} parent
 * @property {FlameNode[]} children
 * @property {boolean} [isGroup] it stands for its children, which are its parent's and too narrow to draw
 */

const FLAME_ROW_PX = 20;
const FLAME_MIN_PX = 3;
const LISTED_FRAMES = 300;
/** Hue and saturation.
 * @type {Record<string, number[]>} */
const FLAME_HUES = {running: [138, 45], 'no-cpu': [36, 90], lock: [0, 85], disk: [268, 65], peer: [208, 80], sleep: [178, 35],
	other: [20, 30], idle: [216, 14], nanoseconds: [20, 85], bytes: [205, 65], count: [205, 65], kernel: [44, 25],
	interpreted: [100, 50], jit: [165, 50]};

/** @param {FlameData} data @returns {FlameNode} */
function flameTree(data) {
	const size = data.has_states ? 5 : 3;
	/** @type {FlameNode[]} */
	const nodes = [];
	for (let at = 0; at < data.nodes.length; at += size) {
		const [above, frame, total, running = 0, state = -1] = data.nodes.slice(at, at + size);
		const parent = at ? nodes[above] : undefined;
		const elder = parent?.children[parent.children.length - 1];
		const node = {frame: data.frames[frame], total, running, state, parent, children: [],
			start: elder ? elder.start + elder.total : parent?.start ?? 0};
		parent?.children.push(node);
		nodes.push(node);
	}
	return nodes[0];
}

/** @param {Frame} frame @param {string} wanted in lower case */
function frameMatches([name, place, , , brief = name], wanted) {
	return [name, brief].some((text) => visible(place ? `${text} (${place})` : text).toLowerCase().includes(wanted));
}

class FlameGraphs {
	/** @param {FlameData[]} graphs */
	constructor(graphs) {
		this.graphs = graphs;
		this.data = graphs[0];
		this.root = flameTree(this.data);
		this.focus = this.root;
		/** @type {?FlameNode} what the inspector tells of */
		this.selected = null;
		/** @type {Map<EventTarget | null, FlameNode>} */
		this.drawn = new Map();
		this.width = 0;
		this.graph = element('div', 'flame');
		this.about = element('div', '');
		this.matched = element('p', 'status matched');
		this.matched.ariaLive = 'polite';
		this.inspector = new Inspector(() => this.deselect());
		this.search = searchBox('Search functions', () => this.draw());
		this.reset = button('Reset zoom', () => this.zoom(this.root));
		this.tabs = graphs.map((data) => button(data.title, () => this.open(data)));

		this.graph.tabIndex = 0;
		this.graph.setAttribute('role', 'group');
		this.graph.ariaLabel = 'Flame graph';
		this.graph.addEventListener('click', ({target}) => this.drawn.has(target) && this.zoom(this.drawn.get(target) ?? this.focus));
		explainOnHover(this.graph, ({target}) => this.describe(this.drawn.get(target)));
		this.listenToKeys();
		new ResizeObserver(() => this.width !== this.graph.clientWidth && this.draw()).observe(this.graph);
	}

	section() {
		const node = section('flame', 'Flame graph', this.search, this.reset);
		node.append(element('div', 'tabs', ...this.tabs), this.about, this.matched, this.graph, this.inspector.node);
		return node;
	}

	/** @param {FlameData} data */
	open(data) {
		const {id, about, omitted, has_states: hasStates, frames} = data;
		const states = new Set(data.nodes.filter((_, at) => at % 5 === 4));
		const kinds = Object.keys(FRAME_KINDS).filter((kind) => frames.some((frame) => frame[2] === kind));
		const keys = legend(hasStates ? STATES.filter((_, state) => states.has(state)).map(({name, label}) => ({name, label: `mostly ${label}`})) : []);

		this.data = data;
		this.focus = this.root = flameTree(data);
		this.selected = null;
		this.inspector.hide();
		this.tabs.forEach((tab, at) => tab.setAttribute('aria-pressed', String(this.graphs[at] === data)));
		keys.append(...kinds.map((kind) => element('span', `sample ${kind}`, FRAME_KINDS[kind])));
		this.about.replaceChildren(
			instructions(`${about} Each box is a function, as wide as its share, with those that it calls below it. ` +
				"Pale ones are not the program's own. Click or tap one to zoom.",
				'arrows move, Enter zooms, Escape zooms out.'),
			smallPrint(omitted ? [`${formatCount(omitted)} narrow frames are counted in their callers but not drawn.`,
				hasStates ? '' : `"tracectl export pprof --profile ${id}" keeps them all.`] : [], about),
			keys);
		this.draw();
	}

	/** The first of these graphs that has a frame with one of these names.
	 * @param {string[]} ids @param {string[]} names */
	find(ids, names) {
		for (const data of ids.flatMap((id) => this.graphs.filter((graph) => graph.id === id)))
			for (const name of names)
				if (data.frames.some((frame) => frameMatches(frame, visible(name).toLowerCase()))) return {data, name};
		return null;
	}

	/** @param {{data: FlameData, name: string}} found */
	showEvidence({data, name}) {
		this.search.value = visible(name);
		this.open(data);
		goTo('flame');
		const widest = best(this.topMatches(this.root), (node) => node.total);
		if (widest) this.select(widest);
	}

	listenToKeys() {
		/** @param {(node: FlameNode) => FlameNode | undefined} step */
		const move = (step) => () => this.select((this.selected && step(this.selected)) ?? this.selected ?? this.focus);
		/** @param {FlameNode} node @param {number} by */
		const sibling = (node, by) => node.parent?.children[node.parent.children.indexOf(node.isGroup ? node.children[0] : node) + by];
		const zoomIn = () => (this.selected ? this.zoom(this.selected) : this.select(this.focus));
		onKeys(this.graph, {
			ArrowUp: move((node) => node.parent),
			ArrowDown: move((node) => node.children[0]),
			ArrowLeft: move((node) => sibling(node, -1)),
			ArrowRight: move((node) => sibling(node, 1)),
			Enter: zoomIn,
			' ': zoomIn,
			'+': zoomIn,
			'-': () => this.zoom(this.focus.parent ?? this.root),
			0: () => this.zoom(this.root),
			Escape: () => (this.focus === this.root ? this.deselect() : this.zoom(this.root)),
		});
	}

	/** @param {FlameNode} node */
	zoom(node) {
		this.focus = node;
		this.select(node);
	}

	/** A frame that is not drawn gets the whole width.
	 * @param {FlameNode} node */
	select(node) {
		this.selected = node;
		this.draw();
		if (!this.graph.querySelector('.selected')) {
			this.focus = node;
			this.draw();
		}
		const members = node.isGroup ? node.children.slice(0, LISTED_FRAMES) : [];
		const callers = [];
		for (let caller = node.parent; caller?.parent?.parent; caller = caller.parent) callers.push(caller.frame);
		this.inspector.show(this.describe(node), [
			element('div', 'actions', ...members.map((member) => button(`${member.frame[0]}: ${this.format(member.total)}`, () => this.zoom(member)))),
			callers.length ? stackNode(node.isGroup ? callers : [node.frame, ...callers]) : '',
		]);
		this.graph.focus({preventScroll: true});
		const box = this.graph.querySelector('.selected');
		if (box instanceof HTMLElement) this.inspector.uncover(box);
	}

	deselect() {
		this.selected = null;
		this.inspector.hide();
		this.draw();
		this.graph.focus({preventScroll: true});
	}

	/** @param {number} value */
	format(value) {
		return {bytes: formatBytes, nanoseconds: formatDuration, count: formatCount}[this.data.unit](value);
	}

	/** @param {FlameNode | undefined} node */
	describe(node) {
		if (!node) return [];
		const [name, place, kind] = node.frame;
		const {total, running} = node;
		const isZoomed = this.focus !== this.root && total < this.focus.total;
		const waiting = node.state === RUNNING || node.isGroup ? 'not' : `not, most of all ${STATES[node.state]?.label}`;
		return [
			name,
			[place, FRAME_KINDS[kind]].filter(Boolean).join(', '),
			`${this.format(total)}, ${formatShare(total / this.root.total)} of all${isZoomed ? `, ${formatShare(total / this.focus.total)} of the zoomed part` : ''}`,
			this.data.has_states && running ? `${this.format(running)} running${running < total ? `; ${this.format(total - running)} ${waiting}` : ''}` : '',
			this.data.has_states && !running && !node.isGroup ? `mostly ${STATES[node.state].label}` : '',
		].filter(Boolean);
	}

	get wanted() {
		return this.search.value.trim().toLowerCase();
	}

	/** @param {FlameNode} node */
	matches(node) {
		return !!this.wanted && node !== this.root && !node.isGroup && frameMatches(node.frame, this.wanted);
	}

	/** The matches that are inside no other, so that a recursive function counts once.
	 * @param {FlameNode} node @returns {FlameNode[]} */
	topMatches(node) {
		return this.matches(node) ? [node] : node.children.flatMap((child) => this.topMatches(child));
	}

	tellMatches() {
		const {focus, root} = this;
		let total = this.wanted ? this.topMatches(focus).reduce((sum, node) => sum + node.total, 0) : 0;
		for (let node = focus.parent; node; node = node.parent) if (this.matches(node)) total = focus.total;
		const scope = focus === root ? 'all' : 'the zoomed part';
		this.matched.hidden = !this.wanted;
		this.matched.textContent = total ? `${this.format(total)} (${formatShare(total / focus.total)} of ${scope}) matches`
			: `Nothing matches${focus === root ? '' : ' in the zoomed part'}`;
	}

	/** A name keeps its shade from one graph to the next.
	 * @param {FlameNode} node */
	shade({frame: [name, , kind, role = 'own'], state, isGroup, parent}) {
		if (isGroup || !parent || (state < 0 && !parent.parent)) return 'hsl(216 18% 86%)';
		const [hue, saturation] = FLAME_HUES[STATES[state]?.name] ?? FLAME_HUES[kind] ?? FLAME_HUES[this.data.unit];
		let hash = 0;
		for (const character of name) hash = (hash * 31 + character.charCodeAt(0)) % 9973;
		return `hsl(${hue + (hash % 12)} ${saturation}% ${(role === 'own' ? 71 : 84) + (hash % 6)}%)`;
	}

	/** @param {FlameNode} node @param {number} depth @param {number} left @param {number} width shares of the graph's width */
	addBox(node, depth, left, width) {
		const [name, place, kind, , brief = name] = node.frame;
		const label = node === this.root ? `all: ${this.format(node.total)}` : place ? `${brief} (${place})` : brief;
		const box = element('div', kind, width * this.width > 24 ? label : '');
		const isMatch = node.isGroup && node !== this.focus ? this.wanted && this.topMatches(node).length : this.matches(node);
		box.classList.toggle('match', !!isMatch);
		box.classList.toggle('group', !!node.isGroup);
		box.classList.toggle('selected', node === this.selected);
		box.style.cssText = `left: ${left * 100}%; width: ${width * 100}%; top: ${depth * FLAME_ROW_PX}px; background-color: ${this.shade(node)}`;
		this.drawn.set(box, node);
		return this.graph.appendChild(box);
	}

	/** The children to draw, with one box for those that are too narrow. A group that is zoomed to has all of its own.
	 * @param {FlameNode} node @returns {FlameNode[]} */
	drawnChildren(node) {
		if (node.isGroup) return node === this.focus ? node.children : [];
		const least = (this.focus.total * FLAME_MIN_PX) / this.width;
		const wide = node.children.filter((child) => child.total >= least);
		const children = node.children.slice(wide.length);
		const total = children.reduce((sum, child) => sum + child.total, 0);
		if (!children.length || (total < least / 3 && node !== this.focus)) return wide;
		if (children.length === 1) return node.children;
		return [...wide, {frame: [`${formatCount(children.length)} narrow frames`, '', ''], total, start: children[0].start, parent: node,
			running: children.reduce((sum, child) => sum + child.running, 0), state: node.state, children, isGroup: true}];
	}

	draw() {
		const {focus} = this;
		const callers = [];
		this.width = this.graph.clientWidth || 1000;
		this.drawn.clear();
		this.graph.replaceChildren();
		for (let node = focus.parent; node; node = node.parent) callers.unshift(node);
		callers.forEach((node, depth) => this.addBox(node, depth, 0, 1).classList.add('above'));
		const queue = [{node: focus, depth: callers.length}];
		for (const {node, depth} of queue) {
			this.addBox(node, depth, (node.start - focus.start) / focus.total, node.total / focus.total);
			for (const child of this.drawnChildren(node)) queue.push({node: child, depth: depth + 1});
		}
		this.graph.style.height = `${(queue[queue.length - 1].depth + 1) * FLAME_ROW_PX}px`;
		setUsable(this.reset, focus !== this.root);
		this.tellMatches();
	}
}
