// Figures as lib/text/units.c writes them. The page shows text from there beside its own, and the two must agree.

/** @typedef {[factor: number, name: string, shownBelow: number][]} Units */

/** @type {Units} */
const DURATION_UNITS = [[1, 'ns', 1000], [1e3, 'us', 1000], [1e6, 'ms', 1000], [1e9, 's', 600], [6e10, 'min', 120],
	[3.6e12, 'h', 48], [8.64e13, 'd', Infinity]];
/** @type {Units} */
const SIZE_UNITS = [[1, 'B', 1000], [1e3, 'KB', 1000], [1e6, 'MB', 1000], [1e9, 'GB', 1000], [1e12, 'TB', Infinity]];

/** @param {number} value @param {Units} units @returns {string} */
function inUnits(value, units) {
	if (value < 0) return `-${inUnits(-value, units)}`;
	const [factor, name] = units.find(([size, , below]) => Math.round(value / size) < below) ?? units[0];
	const tenths = Math.round(value / (factor / 10));
	return `${factor >= 10 && tenths < 100 ? (tenths / 10).toFixed(1) : Math.round(value / factor)} ${name}`;
}

/** @param {number} ns */
function formatDuration(ns) {
	return ns ? inUnits(ns, DURATION_UNITS) : '0';
}

/** @param {number} bytes */
function formatBytes(bytes) {
	return inUnits(bytes, SIZE_UNITS);
}

/** @param {number} count */
function formatCount(count) {
	return String(Math.abs(count) < 10 ? Number(count.toFixed(1)) : Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** As printf does it: an exact half goes to the even digit.
 * @param {number} value @param {number} decimals 0 or 1 */
function printfFixed(value, decimals) {
	const isHalf = (value * 2 ** (decimals + 1)) % 2 === 1;
	const scale = 10 ** decimals;
	return (isHalf ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
}

/** Never rounds a part to nothing or to the whole.
 * @param {number} share from 0 to 1 */
function formatShare(share) {
	const percent = 100 * share;
	if (!(percent > 0)) return '0%';
	if (percent < 0.05) return '<0.1%';
	if (percent >= 99.5 && percent < 100) return `${printfFixed(Math.min(percent, 99.9), 1)}%`;
	return `${printfFixed(percent, percent < 9.95 ? 1 : 0)}%`;
}

/** In seconds, as --from and --to take it.
 * @param {number} ns @param {number} step what must be told apart */
function formatTime(ns, step) {
	return `${(ns / 1e9).toFixed(clamp(9 - Math.floor(Math.log10(step)), 0, 9))} s`;
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
	return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** "a, b and c"
 * @param {string[]} items */
function listed(items) {
	return items.length > 1 ? `${items.slice(0, -1).join(', ')} and ${items[items.length - 1]}` : items.join('');
}

/** @param {string} text */
function capitalised(text) {
	return text.replace(/^./, (first) => first.toUpperCase());
}
