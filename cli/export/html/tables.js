// A report's JSON rows as a table. A value's unit comes from its key, so a new field or report needs nothing here.
// What does not fit a row opens beneath it.

/** @typedef {{[key: string]: Value}} Row */
/** @typedef {null | boolean | number | string | Row | Array<null | boolean | number | string | Row>} Value */

const MAX_COLUMNS = 9;
const ROWS_AT_FIRST = 10;

/** The rows in which the figures that AMOUNT_KEYS names are bytes.
 * @type {WeakSet<Row>} */
const rowsOfBytes = new WeakSet();
const AMOUNT_KEYS = /^(kept|made|first|last|used|limit|per_second)(_interval)?$/;

/** @param {Value} value @returns {value is Row} */
function isRow(value) {
	return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** @param {Value | undefined} value @returns {boolean} */
function isEmpty(value) {
	return value === null || value === undefined || (typeof value === 'object' && Object.values(value).every(isEmpty));
}

/** A scalar or a list of them.
 * @param {Value} value */
function fitsCell(value) {
	return Array.isArray(value) ? !value.some(isRow) : !isRow(value);
}

/** The keys that have something to show. What stands beside a stack goes into it, and a range of one value is left out.
 * @param {Row} row */
function shownKeys(row) {
	return Object.keys(row).filter((key) => {
		const value = row[key];
		if (/^stack_(text|kinds)$/.test(key) || (Array.isArray(value) && key.endsWith('_interval') && value[0] === value[1])) return false;
		return !isEmpty(value);
	});
}

/** @param {string} key @param {Value | undefined} value @returns {string} */
function valueText(key, value) {
	if (Array.isArray(value) && key.endsWith('_interval')) return value.map((end) => valueText(key.replace(/_interval$/, ''), end)).join(' to ');
	if (Array.isArray(value)) return value.map((item) => valueText(key, item)).join(', ');
	if (typeof value === 'boolean') return value ? 'yes' : 'no';
	if (typeof value !== 'number') return String(value ?? '');
	if (/(^|_)(time|at|since|begin|end|from|to)_ns$/.test(key)) return formatTime(value, 1000);
	if (/(^|_)ns$/.test(key)) return formatDuration(value);
	if (/(^|_)(bytes|size)$/.test(key)) return formatBytes(value);
	if (/(^|_)share$/.test(key)) return formatShare(value);
	if (/(^|_)percent$/.test(key)) return formatShare(value / 100);
	return /(^|_)([pt]ids?|number|holder)$/.test(key) ? String(value) : formatCount(value);
}

/** @param {Row} row @param {string} key @returns {Content} */
function valueNode(row, key) {
	const value = row[key];
	if (rowsOfBytes.has(row) && AMOUNT_KEYS.test(key)) return valueText(key.replace(AMOUNT_KEYS, 'bytes$2'), value);
	if (!Array.isArray(value) || !key.endsWith('stack')) return valueText(key, value);
	const kinds = row[`${key}_kinds`];
	return stackNode(value.map((text, at) => [String(text), '', Array.isArray(kinds) ? String(kinds[at] ?? '') : '']));
}

/** The single values side by side, then each list or table under its label.
 * @param {Row} row @param {string[]} keys @param {string} path @returns {HTMLElement} */
function fieldList(row, keys, path) {
	const singles = keys.filter((key) => typeof row[key] !== 'object' || key.endsWith('_interval'));
	const figures = singles.map((key) => element('span', '', element('span', 'muted', labelOf(`${path}.${key}`)), ' ', valueNode(row, key)));
	const lines = keys.filter((key) => !singles.includes(key)).flatMap((key) => {
		const [value, inner] = [row[key], `${path}.${key}`];
		const content = isRow(value) ? fieldList(value, shownKeys(value), inner)
			: Array.isArray(value) && !fitsCell(value) ? new Table(value, inner, {nested: true}).node : valueNode(row, key);
		return [element('dt', '', labelOf(inner)), element('dd', '', content)];
	});
	return element('div', '', element('div', 'figures', ...figures), element('dl', 'fields', ...lines));
}

class Table {
	/**
	 * @param {Value[]} values rows, worst first
	 * @param {string} path for the labels
	 * @param {{columns?: string[], nested?: boolean, order?: string, whole?: number}} options The first time or size
	 *        among the columns gets bars; without columns, the first keys that fit are taken. `order` is the key to sort
	 *        by at first. With `whole`, times are shown as shares of it too.
	 */
	constructor(values, path, {columns = LIST_COLUMNS[path.replace(/.*\./, '')] ?? [], nested = false, order, whole = 0} = {}) {
		this.rows = values.filter(isRow);
		this.path = path;
		this.nested = nested;
		this.whole = whole;
		const present = [...new Set(this.rows.flatMap(shownKeys))].filter((key) => this.rows.every((row) => fitsCell(row[key])));
		const chosen = columns.filter((key) => present.includes(key));
		const stacks = present.filter((key) => key === 'stack');
		this.columns = chosen.length ? chosen : [...present.filter((key) => !key.endsWith('stack')).slice(0, MAX_COLUMNS), ...stacks];
		this.ranked = nested ? undefined : chosen.find((key) => /_(ns|bytes)$/.test(key));
		/** @type {Map<Row, {line: HTMLElement, detail?: HTMLElement}>} those that have been shown; they stay open or closed */
		this.lines = new Map();
		this.body = element('tbody', '');
		this.headings = this.columns.map((key) => {
			const cell = element('th', this.isNumeric(key) ? 'number' : '', labelOf(`${path}.${key}`));
			if (!nested) onActivate(cell, () => this.sort(key));
			return cell;
		});
		const head = element('thead', '', element('tr', '', ...this.headings));
		this.shown = nested ? Infinity : ROWS_AT_FIRST;
		this.more = button(`Show ${this.rows.length - this.shown} more`, () => this.showAll().focus());
		this.more.hidden = this.rows.length <= this.shown;
		this.node = element('div', 'scroll', element('table', nested ? 'nested' : '', head, this.body), this.more);
		if (order && this.columns.includes(order)) this.sort(order);
		else this.fill();
	}

	/** Returns the first row that was not shown before. */
	showAll() {
		const first = this.rows[Math.min(this.shown, this.rows.length - 1)];
		this.shown = Infinity;
		this.more.hidden = true;
		this.fill();
		return this.lineOf(first).line;
	}

	/** @param {string} key */
	isNumeric(key) {
		return key.endsWith('_interval') || this.rows.some((row) => typeof row[key] === 'number');
	}

	/** @param {string} key */
	sort(key) {
		const cell = this.headings[this.columns.indexOf(key)];
		const numeric = this.isNumeric(key);
		const descending = cell.ariaSort ? cell.ariaSort === 'ascending' : numeric;
		/** @param {Row} row */
		const figure = (row) => Number([row[key]].flat()[0] ?? 0);
		this.headings.forEach((other) => other.removeAttribute('aria-sort'));
		cell.setAttribute('aria-sort', descending ? 'descending' : 'ascending');
		this.rows.sort((a, b) => (descending ? -1 : 1) *
			(numeric ? figure(a) - figure(b) : valueText(key, a[key]).localeCompare(valueText(key, b[key]), 'en', {numeric: true})));
		this.fill();
	}

	/** @param {Row} row @param {string} key */
	cell(row, key) {
		const value = row[key];
		const cell = element('td', this.isNumeric(key) ? 'number' : 'text', valueNode(row, key === 'stack' && row.stack_text ? 'stack_text' : key));
		cell.dataset.label = labelOf(`${this.path}.${key}`);
		if (key === 'thread' && value === null && !row.tid) cell.append('not known');
		cell.classList.toggle('empty', !cell.textContent);
		if (this.whole && key.endsWith('_ns')) cell.append(` (${formatShare(Number(value) / this.whole)})`);
		if (key === this.ranked) {
			const most = Math.max(1, ...this.rows.map((other) => Number(other[key] ?? 0)));
			cell.classList.add('ranked');
			cell.style.setProperty('--share', `${(Number(value ?? 0) / most) * 100}%`);
		}
		return cell;
	}

	/** The keys of what opens beneath the row.
	 * @param {Row} row */
	hiddenKeys(row) {
		return shownKeys(row).filter((key) => !this.columns.includes(key) || key === 'stack');
	}

	/** @param {Row} row */
	lineOf(row) {
		const known = this.lines.get(row);
		if (known) return known;
		/** @type {{line: HTMLElement, detail?: HTMLElement}} */
		const made = {line: element('tr', '', ...this.columns.map((key) => this.cell(row, key)))};
		made.line.tabIndex = -1;
		this.lines.set(row, made);
		if (this.hiddenKeys(row).length) {
			made.line.setAttribute('aria-expanded', 'false');
			onActivate(made.line, () => this.setOpen(row, made.line.ariaExpanded !== 'true'));
		}
		return made;
	}

	/** @param {Row} row @param {boolean} open */
	setOpen(row, open) {
		const made = this.lineOf(row);
		if (!made.line.ariaExpanded) return;
		if (!made.detail) {
			const cell = element('td', '', fieldList(row, this.hiddenKeys(row), this.path));
			cell.colSpan = this.columns.length;
			made.line.after((made.detail = element('tr', 'detail', cell)));
		}
		made.detail.hidden = !open;
		made.line.setAttribute('aria-expanded', String(open));
	}

	/** Opens the row and goes to it.
	 * @param {Row} row */
	reveal(row) {
		if (this.rows.indexOf(row) >= this.shown) this.showAll();
		this.setOpen(row, true);
		this.lineOf(row).line.focus();
	}

	/** A row that is open stays in view, wherever the order puts it. */
	fill() {
		const rows = this.rows.filter((row, at) => at < this.shown || this.lines.get(row)?.line.ariaExpanded === 'true');
		this.body.replaceChildren(...rows.flatMap((row) => {
			const {line, detail} = this.lineOf(row);
			return detail ? [line, detail] : [line];
		}));
	}
}
