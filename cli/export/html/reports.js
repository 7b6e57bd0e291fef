// A section for each report, with its tables.

/**
 * @typedef {object} Report what `tracectl report --json` prints
 * @property {boolean} available
 * @property {boolean} stands_out
 * @property {?string} finding
 * @property {string[]} notes
 * @property {number} row_count
 * @property {Value[]} rows
 * @property {number} [total_ns]
 *
 * @typedef {Report & {parts?: Row[], levels?: Row[], limits?: Row[], processes?: Row[]}} GrowthReport
 * @typedef {{title: string, columns?: string[], order?: string, about?: string}} Layout
 */

const ADDED_UP = "Waiting is added up over the threads, so it can exceed the recording's length.";

/** In the order of the page. A report that is not named here follows them, with the columns that fit.
 * @type {Record<string, Layout>} */
const LAYOUTS = {
	deadlock: {title: 'Deadlocks', columns: ['finding']},
	races: {title: 'Data races'},
	waits: {title: 'Waits', columns: ['object', 'class', 'wait_ns', 'share', 'count', 'max_ns', 'stack'], about: ADDED_UP},
	locks: {title: 'Locks', columns: ['name', 'kind', 'wait_ns', 'count', 'p50_ns', 'max_ns', 'hold_count', 'hold_ns'], order: 'wait_ns', about: ADDED_UP},
	threads: {title: 'Threads', columns: ['name', 'tid', 'running_ns', 'runnable_ns', 'blocked_ns', 'mostly_on']},
	cpu: {title: 'CPU', columns: ['name', 'self_ns', 'total_ns', 'samples'], order: 'self_ns',
		about: 'Self is the time in the function itself. Total includes the functions that it calls.'},
	syscalls: {title: 'System calls', columns: ['name', 'total_ns', 'count', 'count_interval', 'errors', 'cpu_ns', 'blocked_ns', 'p50_ns', 'max_ns']},
	growth: {title: 'What grows', columns: ['kind', 'stack', 'kept', 'per_second', 'object', 'verdict']},
	heap: {title: 'Heap', columns: ['stack', 'live_bytes', 'live_blocks', 'peak_bytes', 'allocated_bytes', 'count', 'count_interval', 'growing'], order: 'live_bytes'},
	goroutines: {title: 'Goroutines', columns: ['stack', 'state', 'mean', 'first', 'last', 'trend', 'per_second']},
	functions: {title: 'Functions'},
};

/** In the growth report, a row's kind or name says whether its figures are bytes, and not their keys.
 * @param {Value} row @returns {Row} */
function growthRow(row) {
	if (!isRow(row)) return {};
	const counts = ['descriptors', 'threads'].includes(String(row.kind ?? row.name)) || row.name === 'mappings';
	const copy = {...row};
	if (!counts) rowsOfBytes.add(copy);
	return copy;
}

/** Without the parts that did not change, and the levels of each process, which the charts have.
 * @param {GrowthReport} report @returns {GrowthReport} */
function growthReport(report) {
	const {rows, parts = [], levels = [], limits = []} = report;

	return {
		...report,
		rows: rows.filter(isRow).map(growthRow),
		parts: parts.filter((part) => part.bytes).map(growthRow),
		levels: levels.map(growthRow),
		limits: limits.filter(isRow).map(growthRow),
		processes: [],
	};
}

class ReportSection {
	/** @param {string} name @param {Report} given */
	constructor(name, given) {
		const report = name === 'growth' ? growthReport(given) : given;
		const {title = labelOf(name), columns, order, about = ''} = LAYOUTS[name] ?? {};
		const shown = report.rows.filter(isRow).length;
		const notes = [shown ? about : '', ...report.notes].filter(Boolean);

		this.name = name;
		this.node = section(name, name === 'deadlock' && !shown ? 'Blocked threads' : title);
		this.table = shown ? new Table(report.rows, name, {columns, order, whole: name === 'cpu' ? report.total_ns : 0}) : null;
		if (report.finding) this.node.append(element('p', 'lead', report.finding));
		if (this.table) this.node.append(this.table.node);
		if (name === 'deadlock') this.table?.setOpen(this.table.rows[0], true);
		for (const [key, value] of Object.entries(report))
			if (key !== 'rows' && Array.isArray(value) && value.some(isRow))
				this.node.append(element('h3', '', labelOf(`${name}.${key}`)), new Table(value, `${name}.${key}`).node);
		if (report.row_count > shown) notes.unshift(`The page has the ${formatCount(shown)} leading rows of ${formatCount(report.row_count)}.`);
		this.node.append(smallPrint(notes, report.finding ?? ''));
	}

	/** Opens the row that a finding is about, or else the first.
	 * @param {Finding} finding */
	showEvidence({object, function: name, stack, tid}) {
		const rows = this.table?.rows ?? [];
		const row = rows.find((each) => object && (each.name === object || each.object === object))
			?? rows.find((each) => name && String(each.name).replace(/ \(.*\)$/, '') === name)
			?? rows.find((each) => stack.length && String(each.stack) === String(stack))
			?? rows.find((each) => tid && each.tid === tid) ?? rows[0];
		goTo(this.name);
		if (row) this.table?.reveal(row);
	}
}

/** @param {PageData['reports']} reports */
function reportSections(reports) {
	return [...new Set([...Object.keys(LAYOUTS), ...Object.keys(reports)])].flatMap((name) => {
		const report = reports[name];
		const hasLists = Object.entries(report ?? {}).some(([key, value]) => key !== 'sleepers' && Array.isArray(value) && value.some(isRow));
		return name !== 'summary' && report?.available && (hasLists || !['deadlock', 'goroutines'].includes(name)) ? [new ReportSection(name, report)] : [];
	});
}
