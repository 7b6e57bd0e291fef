// The picture of who waits for whom: chains of boxes, for threads and for what they wait for, with arrows between.

/**
 * @typedef {object} ChainNode a party, or with a state what a party does or waits for
 * @property {string} name
 * @property {string} remark
 * @property {number} ns
 * @property {number} [tid] of a party that was recorded
 * @property {number} [state]
 * @property {string} [object]
 * @property {string} [function]
 * @property {boolean} closes_cycle
 * @property {ChainNode[]} children
 *
 * @typedef {{is_deadlock: boolean, waiters: ChainNode[], root: ChainNode}} ChainData
 * @typedef {{chains: ChainData[], omitted: number}} WaitsData
 * @typedef {{from: ChainNode, to: ChainNode, label: string, sentence: string, share: number}} Arrow
 */

/** A layer of boxes with the gap for its arrows. Where they do not all fit side by side, the picture runs downwards. */
const LAYER_PX = 225;

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes) {
	const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
	for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
	return node;
}

/** How the other end is related to what is waited for.
 * @param {ChainNode} object */
function otherEndVerb({state}) {
	return state === LOCK ? 'held by' : state === NO_CPU ? 'taken by' : 'ends at';
}

/** "waited for mutex stats_lock in get < main"
 * @param {ChainNode} node */
function chainDoingText({state, name, remark, object}) {
	const what = state === RUNNING ? 'ran' : state === SLEEP ? 'slept' : state === IDLE ? `was ${object ? 'idle on ' : ''}${name}` : `waited for ${name}`;
	return `${what} ${remark}`.trim();
}

class Chain {
	/** @param {ChainData} data @param {(chain: Chain, node: ChainNode) => void} onSelect */
	constructor(data, onSelect) {
		const {waiters, root} = data;
		this.data = data;
		this.drawing = shape('svg', {'aria-hidden': 'true'});
		this.node = element('div', 'chain', this.drawing);
		/** @type {Map<ChainNode, HTMLElement>} */
		this.boxes = new Map();
		/** @type {Arrow[]} */
		this.arrows = waiters.map((from) => ({from, to: root, label: formatDuration(from.ns), share: from.ns / root.ns,
			sentence: `${from.name} ${chainDoingText(root)}: ${formatDuration(from.ns)} in all.`}));
		this.depth = 0;
		this.width = 0;

		for (let layer = waiters; layer.length; layer = layer === waiters ? [root] : layer.flatMap((node) => node.children)) {
			this.depth++;
			this.node.append(element('div', 'layer', ...layer.map((node) => this.addBox(node, () => onSelect(this, node)))));
			for (const node of layer) for (const next of node.closes_cycle ? waiters : node.children) this.addArrow(node, next);
		}
		this.node.classList.toggle('deadlock', data.is_deadlock);
		this.node.classList.toggle('loops', this.arrows.some(({from}) => from.closes_cycle));
		new ResizeObserver(() => this.width !== this.node.offsetWidth && requestAnimationFrame(() => this.draw())).observe(this.node);
	}

	/** @param {ChainNode} node @param {() => void} action */
	addBox(node, action) {
		const box = element('button', node.state === undefined ? 'party' : 'object', element('strong', '', node.name), element('span', 'muted', node.remark));
		if (node.state !== undefined) box.style.setProperty('--colour', `var(--${STATES[node.state].name})`);
		box.addEventListener('click', action);
		this.boxes.set(node, box);
		return box;
	}

	/** @param {ChainNode} from @param {ChainNode} to */
	addArrow(from, to) {
		const {is_deadlock: isDeadlock, root} = this.data;
		const share = isDeadlock ? 1 : Math.min(1, to.ns / root.ns);
		const fact = from.state === undefined ? `${from.name} ${chainDoingText(to)}`
			: `${from.name} ${from.state === LOCK || from.state === NO_CPU ? `was ${otherEndVerb(from)}` : 'had at its other end'} ${to.name}`;
		// What an event loop's peer did is known only as a text, without a share.
		const amount = isDeadlock ? formatDuration(to.ns) : to.state === IDLE && !to.object ? 'most' : formatShare(share);
		const label = from.state === undefined ? amount : `${otherEndVerb(from)}${isDeadlock || share > 0.9 ? '' : ` ${amount}`}`;
		this.arrows.push({from, to, label, share, sentence: isDeadlock ? `${fact}.` : `For ${amount} of that waiting, ${fact}.`});
	}

	draw() {
		this.width = this.node.offsetWidth;
		const across = this.width >= this.depth * LAYER_PX;
		this.node.classList.toggle('down', !across);
		const frame = this.node.getBoundingClientRect();
		const drawn = this.arrows.map((arrow) => this.arrowShapes(arrow, frame, across));
		this.drawing.replaceChildren(...drawn.flatMap(({line}) => line), ...drawn.map(({text}) => text));
	}

	/** In the picture's own terms: `u` runs along the chain and `v` across it.
	 * @param {Arrow} arrow @param {DOMRect} frame @param {boolean} across */
	arrowShapes({from, to, label, share}, frame, across) {
		const [a, b] = [from, to].map((node) => {
			const {left, top, width, height} = this.boxes.get(node)?.getBoundingClientRect() ?? frame;
			const [x, y] = [left - frame.left, top - frame.top];
			return across ? {u: x, v: y, du: width, dv: height} : {u: y, v: x, du: height, dv: width};
		});
		/** @param {number} u @param {number} v */
		const point = (u, v) => (across ? [u, v] : [v, u]);
		let path, head, middle;

		if (from.closes_cycle) {
			const [start, end, rim] = [a.u + a.du / 2, b.u + b.du / 2, (across ? frame.height : frame.width) - 12];
			path = `M${point(start, a.v + a.dv)} L${point(start, rim)} L${point(end, rim)} L${point(end, b.v + b.dv + 8)}`;
			head = [point(end, b.v + b.dv), point(end - 6, b.v + b.dv + 9), point(end + 6, b.v + b.dv + 9)];
			middle = point((start + end) / 2, rim);
		} else {
			const [u0, v0, u1, v1] = [a.u + a.du, a.v + a.dv / 2, b.u - 8, b.v + b.dv / 2];
			const half = (u0 + u1) / 2;
			path = `M${point(u0, v0)} C${point(half, v0)} ${point(half, v1)} ${point(u1, v1)}`;
			head = [point(b.u, v1), point(u1 - 1, v1 - 6), point(u1 - 1, v1 + 6)];
			middle = point(half, (v0 + v1) / 2);
		}
		const text = shape('text', {transform: `translate(${middle}) rotate(${from.closes_cycle && !across ? -90 : 0})`});
		text.textContent = label;
		return {line: [shape('path', {d: path, 'stroke-width': 1.2 + 2.5 * share}), shape('polygon', {points: head.join(' ')})], text};
	}

	/** What to look for in the timeline, unless the party was not recorded.
	 * @param {ChainNode} node @returns {?Clue} */
	clueOf(node) {
		const doing = node.state === undefined ? node.children[0] ?? (this.data.waiters.includes(node) ? this.data.root : null) : node;
		const party = node.state === undefined ? node : this.arrows.find(({to}) => to === node)?.from;
		if (party?.tid === undefined) return null;
		return {title: `${party.name} ${doing ? chainDoingText(doing) : ''}`.trim(), tid: party.tid, state: doing?.state,
			object: doing?.state === SLEEP ? null : doing?.object, name: doing?.function};
	}
}

class WaitPicture {
	/** @param {WaitsData} data @param {?Timeline} timeline */
	constructor(data, timeline) {
		this.data = data;
		this.timeline = timeline;
		/** @type {HTMLElement | undefined} */
		this.selected = undefined;
		this.inspector = new Inspector(() => this.deselect());
		this.chains = data.chains.map((chain) => new Chain(chain, (...where) => this.select(...where)));
	}

	section() {
		const {chains, omitted} = this.data;
		const node = section('who', 'Who waits for whom');
		node.append(
			element('p', 'note', 'Each chain leads from the threads that wait, through what they wait for, to its other end and what that did ' +
				`meanwhile. Times are added up over the threads. ${chains[0].is_deadlock ? 'Red arrows are a deadlock. ' : ''}Click or tap a box for more.`),
			...this.chains.map((chain) => chain.node),
			smallPrint(omitted ? [`${counted(omitted, 'more chain')} did not fit.`] : []),
			this.inspector.node);
		return node;
	}

	draw() {
		this.chains.forEach((chain) => chain.draw());
	}

	/** @param {Chain} chain @param {ChainNode} node */
	select(chain, node) {
		const {timeline} = this;
		const clue = chain.clueOf(node);
		this.selected?.classList.remove('selected');
		this.selected = chain.boxes.get(node);
		this.selected?.classList.add('selected');
		this.inspector.show([node.name, ...chain.arrows.filter(({from, to}) => from === node || to === node).map(({sentence}) => sentence)],
			timeline && clue ? [element('div', 'actions', button('Show in the timeline', () => timeline.showEvidence(clue)))] : []);
		this.selected?.focus({preventScroll: true});
		if (this.selected) this.inspector.uncover(this.selected);
	}

	deselect() {
		this.selected?.classList.remove('selected');
		this.selected?.focus({preventScroll: true});
		this.inspector.hide();
	}

	/** The chain of what a finding's threads wait for.
	 * @param {Clue} clue */
	find({object, state, name}) {
		return this.chains.find(({data: {root}}) => object && root.object === object)
			?? this.chains.find(({data: {root}}) => root.state === state && (state === NO_CPU || root.function === name));
	}

	/** @param {Chain} chain */
	showEvidence(chain) {
		goTo('who');
		this.select(chain, chain.data.root);
	}
}
