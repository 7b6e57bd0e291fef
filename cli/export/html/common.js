// What the page's parts share: building elements, units, the tooltip. Text from a capture only ever becomes a text
// node. The scripts are embedded one after the other, so none may hold a closing script tag.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
	const node = document.createElement(tag);
	if (className) node.className = className;
	node.append(...children);
	return node;
}

/** @param {string} label @param {() => void} action */
function button(label, action) {
	const node = element('button', '', label);
	node.addEventListener('click', action);
	return node;
}

/** Makes a table row or heading work with the mouse and the keyboard.
 * @param {HTMLElement} node @param {() => void} action */
function onActivate(node, action) {
	node.tabIndex = 0;
	node.addEventListener('click', action);
	node.addEventListener('keydown', (event) => event.key === 'Enter' && action());
}

/** @param {string} id @param {string} title @param {...Node} controls */
function section(id, title, ...controls) {
	const node = element('section', '', element('div', 'heading', element('h2', '', title), ...controls));
	node.id = id;
	return node;
}

/** @param {string} name a custom property of the style sheet, without its dashes */
function colour(name) {
	return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
	if (value === 0) return '0';
	let unit = 0;
	for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= step;
	return `${value.toFixed(unit > 0 && Math.abs(value) < 9.95 ? 1 : 0)} ${units[unit]}`;
}

/** @param {number} ns */
function formatDuration(ns) {
	return scaled(ns, 1000, ['ns', '\u00b5s', 'ms', 's']);
}

/** @param {number} bytes */
function formatBytes(bytes) {
	return scaled(bytes, 1000, ['B', 'KB', 'MB', 'GB', 'TB']);
}

/** @param {number} count */
function formatCount(count) {
	return count.toLocaleString('en-US', {maximumFractionDigits: 2});
}

/** Never rounds a part to nothing or to the whole.
 * @param {number} share from 0 to 1 */
function formatShare(share) {
	if (share > 0 && share < 0.005) return '<1%';
	if (share < 1 && share >= 0.995) return '>99%';
	return `${Math.round(share * 100)}%`;
}

const tooltip = element('div', 'tooltip');
tooltip.hidden = true;

/** @param {HTMLElement} node @param {(event: PointerEvent) => string[]} describe gives no lines for no tooltip */
function explainOnHover(node, describe) {
	node.addEventListener('pointerleave', () => (tooltip.hidden = true));
	node.addEventListener('pointermove', (event) => {
		const lines = describe(event);
		tooltip.hidden = lines.length === 0;
		tooltip.replaceChildren(...lines.map((line) => element('div', '', line)));
		tooltip.style.left = '0';
		const {offsetWidth: width, offsetHeight: height} = tooltip;
		const fitsBelow = event.clientY + height + 24 < innerHeight;
		tooltip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - width - 20))}px`;
		tooltip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - height - 10}px`;
	});
}
