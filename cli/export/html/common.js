// What the page's parts share: building elements, the states of a thread, stacks, the tooltip and the inspector. Text
// from a capture only ever becomes a text node. The scripts are embedded one after the other, so none may hold a
// closing script tag.

/** In the order of enum page_state. Each name is a colour of the style sheet too. */
const STATES = [
	{name: 'running', label: 'running'},
	{name: 'busy', label: 'in short waits or running, between samples'},
	{name: 'no-cpu', label: 'waiting for a CPU'},
	{name: 'lock', label: 'waiting for a lock'},
	{name: 'disk', label: 'waiting for a disk or paging'},
	{name: 'peer', label: 'waiting for a peer or child'},
	{name: 'sleep', label: 'sleeping'},
	{name: 'other', label: 'stopped or blocked in the kernel'},
	{name: 'idle', label: 'idle'},
];
const [RUNNING, BUSY, NO_CPU, LOCK, DISK, PEER, SLEEP, OTHER, IDLE] = STATES.keys();

/** @type {Record<string, string>} */
const FRAME_KINDS = {
	inlined: 'inlined into its caller',
	kernel: 'in the kernel',
	interpreted: 'interpreted',
	jit: 'compiled at run time',
};

/** @typedef {[name: string, place: string, kind: string, role?: string, brief?: string]} Frame see frames.h */
/** @typedef {Node | string} Content */

/** Shows characters that would be invisible, or would reorder the text around them.
 * @param {string} text */
function visible(text) {
	return text.replace(/[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g, (character) =>
		`\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Cuts the middle out of a name that would fill many lines.
 * @param {string} text */
function abridged(text) {
	return text.replace(/\S{200,}/gu, (word) => `${[...word].slice(0, 140).join('')}...${[...word].slice(-30).join('')}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Content} children
 */
function element(tag, className, ...children) {
	const node = document.createElement(tag);
	if (className) node.className = className;
	node.append(...children.map((child) => (typeof child === 'string' ? abridged(visible(child)) : child)));
	return node;
}

/** @param {string} label @param {() => void} action @param {string} [meaning] of a label that is only a sign */
function button(label, action, meaning) {
	const node = element('button', '', label);
	if (meaning) node.title = node.ariaLabel = meaning;
	node.addEventListener('click', action);
	return node;
}

/** A disabled button would drop the keyboard's focus.
 * @param {HTMLElement} node @param {boolean} usable */
function setUsable(node, usable) {
	node.setAttribute('aria-disabled', String(!usable));
}

/** @param {string} id @param {string} text */
function link(id, text) {
	const node = element('a', '', text);
	node.href = `#${id}`;
	return node;
}

/** Makes a table row or heading work with the mouse, Enter and Space.
 * @param {HTMLElement} node @param {() => void} action */
function onActivate(node, action) {
	node.tabIndex = 0;
	node.addEventListener('click', () => {
		const isCopying = getSelection()?.containsNode(node, true) && String(getSelection()) && node instanceof HTMLTableRowElement;
		if (!isCopying) action();
	});
	onKeys(node, {Enter: action, ' ': action});
}

/** The node's own keys, and not those of the controls inside it.
 * @param {HTMLElement} node @param {Record<string, (event: KeyboardEvent) => void>} actions by key */
function onKeys(node, actions) {
	node.addEventListener('keydown', (event) => {
		if (event.target !== node || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
		event.preventDefault();
		actions[event.key](event);
	});
}

/** @param {string} id @param {string} title @param {...Node} controls */
function section(id, title, ...controls) {
	const node = element('section', '', element('div', 'heading', element('h2', '', title), ...controls));
	node.id = id;
	return node;
}

/** Goes to a section as a link would, so that the browser's Back returns.
 * @param {string} id */
function goTo(id) {
	location.hash = id;
	document.getElementById(id)?.scrollIntoView();
}

/** @param {string} label @param {() => void} change */
function searchBox(label, change) {
	const node = element('input', '');
	node.type = 'search';
	node.placeholder = node.ariaLabel = label;
	node.addEventListener('input', change);
	return node;
}

const DARK_MEDIA = 'screen and (prefers-color-scheme: dark)';
const darkness = matchMedia(DARK_MEDIA);
/** Asking the browser for each would make it work out the page's style again and again.
 * @type {Map<string, string>} */
const knownStyles = new Map();

/** @param {string} name a custom property of the style sheet, without its dashes */
function colour(name) {
	const key = `${name} ${darkness.matches}`;
	if (!knownStyles.has(key)) knownStyles.set(key, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
	return knownStyles.get(key) ?? '';
}

/** @param {{name: string, label: string}[]} keys the name of each is its colour */
function legend(keys) {
	return element('div', 'legend', ...keys.map(({name, label}) => {
		const swatch = element('i', name);
		swatch.style.setProperty('--colour', `var(--${name})`);
		return element('span', '', swatch, label);
	}));
}

/** @param {string} text @param {string} keys */
function instructions(text, keys) {
	return element('p', 'note', text, element('span', 'keys', ` Keys: ${keys}`));
}

/** @param {Frame} frame */
function frameNode([name, place, kind, role = 'own', brief = name]) {
	const node = element('span', `frame ${kind}${role === 'own' ? '' : ' foreign'}`, brief);
	if (place) node.append(element('span', 'muted', ` (${place})`));
	if (brief !== name) node.title = visible(name);
	return node;
}

/** Innermost first, as in the findings. A tag marks where a run of frames of another kind begins.
 * An interpreter's machine code is left out between and outside the frames of its script.
 * @param {Frame[]} given */
function stackNode(given) {
	const script = given.findIndex(([, , kind]) => kind === 'interpreted' || kind === 'jit');
	const frames = given.filter(([, , , role], at) => script < 0 || at <= script || role !== 'runtime');
	return element('div', 'stack', ...frames.flatMap((frame, at) => {
		const isTagged = FRAME_KINDS[frame[2]] && (frame[2] === 'inlined' || frames[at - 1]?.[2] !== frame[2]);
		return [at ? ' < ' : '', isTagged ? element('span', 'tag', frame[2]) : '', frameNode(frame)];
	}));
}

/** @param {number} value @param {number} low @param {number} high */
function clamp(value, low, high) {
	return Math.max(low, Math.min(value, high));
}

/** @template T @param {Iterable<T>} items @param {(item: T) => number} score @returns {T | undefined} if any is above 0 */
function best(items, score) {
	let found;
	let most = 0;
	for (const item of items) {
		const value = score(item);
		if (value > most) [found, most] = [item, value];
	}
	return found;
}

const tooltip = element('div', 'tooltip');
tooltip.hidden = true;
// Each of these can change what is under the pointer.
for (const type of ['pointerdown', 'click', 'keydown', 'wheel', 'scroll', 'resize'])
	addEventListener(type, () => (tooltip.hidden = true), {capture: true, passive: true});

/** @param {HTMLElement} node @param {(event: PointerEvent) => string[]} describe gives no lines for no tooltip */
function explainOnHover(node, describe) {
	node.addEventListener('pointerleave', () => (tooltip.hidden = true));
	node.addEventListener('pointermove', (event) => {
		const lines = event.pointerType === 'touch' ? [] : describe(event);
		tooltip.hidden = lines.length === 0;
		tooltip.replaceChildren(...lines.map((line) => element('div', '', line)));
		tooltip.style.left = '0';
		const {offsetWidth: width, offsetHeight: height} = tooltip;
		const fitsBelow = event.clientY + height + 24 < innerHeight;
		tooltip.style.left = `${clamp(event.clientX + 14, 4, innerWidth - width - 20)}px`;
		tooltip.style.top = `${Math.max(0, fitsBelow ? event.clientY + 18 : event.clientY - height - 10)}px`;
	});
}

/** Tells about what was clicked, tapped or reached with the keys. It stays in view at the foot of its section. */
class Inspector {
	/** @param {() => void} onClose */
	constructor(onClose) {
		this.body = element('div', 'body');
		this.body.ariaLive = 'polite';
		this.node = element('div', 'inspector', button('\u00d7', onClose, 'Close'), this.body);
		this.node.hidden = true;
		this.node.addEventListener('keydown', (event) => event.key === 'Escape' && onClose());
	}

	/** @param {string[]} lines the first is the title @param {Content[]} details */
	show(lines, details = []) {
		document.querySelectorAll('.inspector').forEach((other) => other.toggleAttribute('hidden', other !== this.node));
		this.body.replaceChildren(...lines.map((line, at) => element('div', at ? '' : 'title', line)), ...details);
	}

	hide() {
		this.node.hidden = true;
	}

	/** Scrolls the node out from under it.
	 * @param {HTMLElement} node */
	uncover(node) {
		node.style.scrollMarginBottom = `${this.node.offsetHeight + 16}px`;
		node.scrollIntoView({block: 'nearest'});
	}
}
