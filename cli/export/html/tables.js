// A report's JSON rows as a table. A value's unit comes from its key, so a new field or report needs nothing here.
// What does not fit a row opens beneath it.

/** @typedef {{[key: string]: Value}} Row */
/** @typedef {null | boolean | number | string | Row | Array<number | string | Row>} Value */

const MAX_COLUMNS = 9;
const ROWS_AT_FIRST = 10;
const FRAMES_IN_A_CELL = 3;

/** @param {Value} value @returns {value is Row} */
function isRow(value) {
	return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** @param {Value | undefined} value */
function isEmpty(value) {
	return value === null || value === undefined || (typeof value === 'object' && Object.keys(value).length === 0);
}

/** A scalar or a list of them.
 * @param {Value} value */
function fitsCell(value) {
	return Array.isArray(value) ? value.every((item) => typeof item !== 'object') : !isRow(value);
}

/** @param {string} key */
function heading(key) {
	const words = key.replace(/_(ns|bytes|share|percent)(?=(_interval)?$)/, '').replace(/_/g, ' ');
	return words.replace(/^./, (first) => first.toUpperCase()).replace(/\b(cpu|tid|pid)\b/gi, (word) => word.toUpperCase());
}

/** @param {string} key @param {Value | undefined} value @param {number} [limit] of a list's items @returns {string} */
function valueText(key, value, limit = Infinity) {
	if (Array.isArray(value) && key.endsWith('_interval'))
		return value.map((end) => valueText(key.replace(/_interval$/, ''), Number(end) < 1 ? end : Math.round(Number(end)))).join(' to ');
	if (Array.isArray(value)) {
		const items = [...value.slice(0, limit), ...(value.length > limit ? ['...'] : [])];
		return items.map((item) => valueText(key, item)).join(/stack/.test(key) ? ' < ' : ', ');
	}
	if (typeof value === 'boolean') return value ? 'yes' : 'no';
	if (typeof value !== 'number') return String(value ?? '');
	if (/(^|_)(time|at|since|begin|end|from|to)_ns$/.test(key)) return `${(value / 1e9).toFixed(6)} s`;
	if (/(^|_)ns$/.test(key)) return formatDuration(value);
	if (/(^|_)(bytes|size)$/.test(key)) return formatBytes(value);
	if (/(^|_)share$/.test(key)) return formatShare(value);
	if (/(^|_)percent$/.test(key)) return formatShare(value / 100);
	return /(^|_)([pt]ids?|number)$/.test(key) ? String(value) : formatCount(value);
}

/** The single values side by side, then a line for each list or table.
 * @param {Row} row @param {string[]} keys @returns {HTMLElement} */
function fieldList(row, keys) {
	const singles = keys.filter((key) => typeof row[key] !== 'object');
	const figures = singles.map((key) => element('span', '', element('span', 'muted', heading(key)), ` ${valueText(key, row[key])}`));
	const lines = keys.filter((key) => !singles.includes(key)).flatMap((key) => {
		const value = row[key];
		let content = element('dd', 'text', valueText(key, value));
		if (isRow(value)) content = element('dd', '', fieldList(value, Object.keys(value).filter((k) => !isEmpty(value[k]))));
		else if (Array.isArray(value) && !fitsCell(value)) content = element('dd', '', new Table(value, [], true).node);
		return [element('dt', '', heading(key)), content];
	});
	return element('div', '', element('div', 'figures', ...figures), element('dl', 'fields', ...lines));
}

class Table {
	/**
	 * @param {Value[]} values rows, worst first
	 * @param {string[]} wanted the columns, of which the first time or size gets bars; with none, the first that fit
	 * @param {boolean} nested
	 */
	constructor(values, wanted, nested) {
		this.rows = values.filter(isRow);
		this.nested = nested;
		const present = [...new Set(this.rows.flatMap(Object.keys))].filter((key) =>
			this.rows.some((row) => !isEmpty(row[key])) && this.rows.every((row) => fitsCell(row[key])));
		const chosen = wanted.filter((key) => present.includes(key));
		this.columns = chosen.length ? chosen : present.slice(0, MAX_COLUMNS);
		this.ranked = chosen.find((key) => /_(ns|bytes)$/.test(key));
		this.body = element('tbody', '');
		this.headings = this.columns.map((key) => {
			const cell = element('th', this.isNumeric(key) ? 'number' : '', heading(key));
			if (!nested) onActivate(cell, () => this.sort(key, cell));
			return cell;
		});
		const head = element('thead', '', element('tr', '', ...this.headings));
		this.node = element('div', 'scroll', element('table', '', head, this.body));
		this.shown = nested ? Infinity : ROWS_AT_FIRST;
		if (this.rows.length > this.shown) {
			const more = button(`Show ${this.rows.length - this.shown} more`, () => {
				this.shown = Infinity;
				more.remove();
				this.fill();
			});
			this.node.append(more);
		}
		this.fill();
	}

	/** @param {string} key */
	isNumeric(key) {
		return this.rows.some((row) => typeof row[key] === 'number');
	}

	/** @param {string} key @param {HTMLElement} cell */
	sort(key, cell) {
		const numeric = this.isNumeric(key);
		const descending = cell.ariaSort ? cell.ariaSort === 'ascending' : numeric;
		this.headings.forEach((other) => other.removeAttribute('aria-sort'));
		cell.setAttribute('aria-sort', descending ? 'descending' : 'ascending');
		this.rows.sort((a, b) => (descending ? -1 : 1) *
			(numeric ? Number(a[key] ?? 0) - Number(b[key] ?? 0) : valueText(key, a[key]).localeCompare(valueText(key, b[key]))));
		this.fill();
	}

	/** @param {Row} row @param {string} key */
	cell(row, key) {
		const text = valueText(key, row[key], this.nested ? Infinity : FRAMES_IN_A_CELL);
		const cell = element('td', this.isNumeric(key) ? 'number' : 'text', text);
		if (key === this.ranked) {
			const most = Math.max(1, ...this.rows.map((other) => Number(other[key] ?? 0)));
			cell.classList.add('ranked');
			cell.style.setProperty('--share', `${(Number(row[key] ?? 0) / most) * 100}%`);
		}
		return cell;
	}

	openFirst() {
		this.body.querySelector('tr')?.click();
	}

	fill() {
		this.body.replaceChildren();
		for (const row of this.rows.slice(0, this.shown)) {
			const line = element('tr', '', ...this.columns.map((key) => this.cell(row, key)));
			const more = Object.keys(row).filter((key) =>
				!isEmpty(row[key]) && (!this.columns.includes(key) || (!this.nested && Array.isArray(row[key]))));
			this.body.append(line);
			if (more.length) this.addDetail(line, fieldList(row, more));
		}
	}

	/** @param {HTMLElement} line @param {HTMLElement} content */
	addDetail(line, content) {
		const cell = element('td', '', content);
		const detail = element('tr', 'detail', cell);
		/** @param {boolean} open */
		const show = (open) => {
			detail.hidden = !open;
			line.setAttribute('aria-expanded', String(open));
		};
		cell.colSpan = this.columns.length;
		show(false);
		onActivate(line, () => show(detail.hidden));
		this.body.append(detail);
	}
}
