// Puts the page together: how far to trust the capture, the findings, the timeline, then each report with its graphs.

/**
 * @typedef {object} Capture what `tracectl info --json` prints
 * @property {string} name
 * @property {string} target
 * @property {string} host
 * @property {string} kernel
 * @property {number} cpus
 * @property {?string} imported_from
 * @property {?string} allocator
 * @property {boolean} timed
 * @property {boolean} complete
 * @property {number} realtime_ns
 * @property {number} from_ns
 * @property {number} to_ns
 * @property {number} events
 * @property {number} lost
 * @property {number} rate
 * @property {number} cost_percent
 * @property {number} stacks
 * @property {number} incomplete_stacks
 * @property {Record<string, string>} zones
 * @property {Record<string, number>} coverage
 * @property {string[]} warnings
 *
 * @typedef {object} Report what `tracectl report --json` prints
 * @property {boolean} available
 * @property {boolean} stands_out
 * @property {string[]} [overview]
 * @property {?string} finding
 * @property {string[]} notes
 * @property {number} row_count
 * @property {Value[]} rows
 * @property {Record<string, string>} [facts] of the summary, by report
 *
 * @typedef {Report & {parts?: Row[], levels?: Row[], limits?: Row[], processes?: Row[]}} GrowthReport
 *
 * @typedef {object} PageData
 * @property {string} version
 * @property {Capture} capture
 * @property {?Record<string, Report>} reports null if they did not fit
 * @property {TimelineData} timeline
 * @property {FlameData[]} flames
 */

/** In the order of the page. A report that is not named here follows them, with the columns that fit.
 * @type {Record<string, {columns: string[], flames: string[]}>} */
const LAYOUT = {
	deadlock: {columns: ['finding'], flames: []},
	locks: {columns: ['name', 'kind', 'wait_ns', 'count', 'p50_ns', 'p99_ns', 'max_ns', 'hold_count', 'hold_ns'], flames: ['locks']},
	threads: {columns: ['name', 'tid', 'running_ns', 'runnable_ns', 'blocked_ns', 'latency_p99_ns', 'mostly_on'], flames: ['offcpu']},
	cpu: {columns: ['name', 'self_ns', 'total_ns', 'samples'], flames: ['cpu']},
	syscalls: {columns: ['name', 'total_ns', 'count', 'count_interval', 'errors', 'cpu_ns', 'blocked_ns', 'p50_ns', 'p99_ns', 'max_ns'], flames: []},
	growth: {columns: ['kind', 'stack', 'kept', 'per_second', 'object', 'verdict'], flames: []},
	heap: {columns: ['stack', 'live_bytes', 'live_blocks', 'peak_bytes', 'allocated_bytes', 'count', 'count_interval', 'growing'], flames: ['heap', 'alloc']},
};

/** Shows characters that would be invisible, or would reorder the text around them.
 * @param {string} text */
function visible(text) {
	return text.replace(/[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g, (character) =>
		`\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** @param {Capture} capture */
function provenance(capture) {
	const started = new Date((capture.realtime_ns + capture.from_ns) / 1e6);
	return [
		capture.host,
		capture.realtime_ns && capture.timed ? `${started.toISOString().slice(0, 19).replace('T', ' ')} UTC` : '',
		capture.imported_from ? `imported from ${capture.imported_from}` : capture.kernel && `Linux ${capture.kernel}`,
		capture.cpus ? `${capture.cpus} CPU${capture.cpus === 1 ? '' : 's'}` : '',
		capture.allocator,
	].filter(Boolean).join(' \u00b7 ');
}

/** @param {Capture} capture */
function facts(capture) {
	const list = element('dl', 'facts');
	/** @param {string} name @param {string} value @param {boolean} [bad] */
	const add = (name, value, bad) => list.append(element('div', bad ? 'bad' : '', element('dt', '', name), element('dd', '', value)));

	add('Length', capture.timed ? formatDuration(capture.to_ns - capture.from_ns) : 'no times, only order');
	add('Events', formatCount(capture.events));
	add('Lost', formatCount(capture.lost), capture.lost > 0);
	if (capture.cost_percent) add('Estimated cost', formatShare(capture.cost_percent / 100));
	if (capture.rate > 1) add('Sampled', `1 in ${formatCount(capture.rate)}`, true);
	if (capture.stacks) add('Complete stacks', formatShare(1 - capture.incomplete_stacks / capture.stacks));
	if (!capture.complete) add('Capture', 'incomplete', true);
	return list;
}

/** @param {PageData} data */
function header({capture, timeline}) {
	const zones = Object.entries(capture.zones).map(([zone, state]) => {
		const share = capture.coverage[zone];
		const limits = [state === 'on' ? '' : state, share < 0.99 ? `${formatShare(share)} recorded` : ''].filter(Boolean);
		return limits.length ? element('span', 'bad', `${zone}: ${limits.join(', ')}`) : element('span', '', zone);
	});
	const title = element('div', '', element('h1', '', document.title), element('div', 'muted', provenance(capture)));
	const node = element('header', '', element('div', 'top', title, facts(capture)), element('div', 'zones', ...zones));
	const warnings = [...capture.warnings];

	if (timeline.from_ns > capture.from_ns || timeline.to_ns < capture.to_ns)
		warnings.unshift(`This page covers only the time from ${timeline.from_ns / 1e9} s to ${timeline.to_ns / 1e9} s.`);
	if (warnings.length) node.append(element('ul', 'warnings', ...warnings.map((text) => element('li', '', text))));
	return node;
}

/** @param {string} id @param {string} text */
function link(id, text) {
	const node = element('a', '', text);
	node.href = `#${id}`;
	return node;
}

/** A finding, and its evidence below it.
 * @param {Row} row @param {number} index */
function findingLines(row, index) {
	const details = Array.isArray(row.details) ? row.details.filter(isRow) : [];

	return [
		element('dt', '', link(String(row.report), `${index + 1}.`)),
		element('dd', 'found', String(row.finding)),
		...details.flatMap(({label, text}) => [element('dt', 'muted', String(label)), element('dd', '', String(text))]),
	];
}

/** The findings, where the time went, and then the plain figures of the other reports.
 * @param {PageData['reports']} reports */
function findings(reports) {
	const node = section('findings', 'Findings');
	if (!reports) {
		node.append(element('p', 'lead', 'The reports are too large for this page; use tracectl report.'));
		return node;
	}
	const {rows, facts = {}, finding, overview, notes} = reports.summary;
	const found = rows.filter(isRow);

	if (!found.length) node.append(element('p', 'lead', finding ?? ''));
	node.append(element('dl', 'findings', ...found.flatMap(findingLines)));
	if (overview) node.append(element('pre', 'overview', ...overview.map((line) => `${line}\n`)));
	node.append(element('dl', 'findings', ...Object.entries(facts).flatMap(([name, text]) => [
		element('dt', '', link(name, heading(name))),
		element('dd', 'muted', text),
	])));
	if (notes.length) node.append(element('p', 'note', notes.join(' ')));
	return node;
}

/** In the growth report, a row's kind or name says whether its figures are bytes, and not their keys.
 * @param {Value} row @returns {Row} */
function growthRow(row) {
	if (!isRow(row)) return {};
	const counts = ['descriptors', 'threads'].includes(String(row.kind ?? row.name)) || row.name === 'mappings';

	return Object.fromEntries(Object.entries(row).map(([key, value]) => {
		const isFigure = typeof value === 'number' && /^(kept|made|first|last|used|limit|per_second)$/.test(key);
		return [key, isFigure && !counts ? formatBytes(Math.round(value)) : value];
	}));
}

/** Without the parts that did not change, and the levels of each process, which the charts have.
 * @param {GrowthReport} report @returns {GrowthReport} */
function growthReport(report) {
	const {rows, parts = [], levels = [], limits = []} = report;

	return {
		...report,
		rows: rows.map(growthRow),
		parts: parts.filter((part) => part.bytes).map(growthRow),
		levels: levels.map(growthRow),
		limits: limits.map(growthRow),
		processes: [],
	};
}

/** @param {string} name @param {Report} report */
function reportSection(name, report) {
	const node = section(name, heading(name));
	const shown = report.rows.filter(isRow).length;
	const notes = [...report.notes];

	if (report.finding) node.append(element('p', 'lead', report.finding));
	if (shown) {
		const table = new Table(report.rows, LAYOUT[name]?.columns ?? [], false);
		node.append(table.node);
		if (report.stands_out) table.openFirst();
	}
	for (const [key, value] of Object.entries(report))
		if (key !== 'rows' && Array.isArray(value) && value.some(isRow))
			node.append(element('h3', '', heading(key)), new Table(value, [], false).node);
	if (report.row_count > shown) notes.unshift(`These are the worst ${shown} of ${formatCount(report.row_count)}.`);
	if (notes.length) node.append(element('p', 'note', notes.join(' ')));
	return node;
}

/** @param {PageData} data @param {?Timeline} timeline */
function sections(data, timeline) {
	const {reports} = data;
	const all = [findings(reports)];

	if (timeline) all.push(timeline.section());
	for (const name of new Set([...Object.keys(LAYOUT), ...Object.keys(reports ?? {})])) {
		const report = reports?.[name];
		if (name !== 'summary' && report?.available && (report.rows.length || name !== 'deadlock'))
			all.push(reportSection(name, name === 'growth' ? growthReport(report) : report));
		for (const flame of data.flames)
			if (LAYOUT[name]?.flames.includes(flame.profile)) all.push(new FlameGraph(flame).section());
	}
	return all;
}

function main() {
	/** @type {PageData} */
	const data = JSON.parse(document.getElementById('data')?.textContent ?? '',
		(_, value) => (typeof value === 'string' ? visible(value) : value));
	const {from_ns, to_ns, lanes, heap, charts} = data.timeline;
	const grows = data.reports?.summary.rows.filter(isRow).some((row) => row.report === 'growth' || row.report === 'heap') ?? false;
	const hasRows = lanes.length || heap.length || charts.length;
	const timeline = to_ns > from_ns && hasRows ? new Timeline(data.timeline, data.capture.timed, grows) : null;
	const parts = sections(data, timeline);
	const links = parts.map((part) => link(part.id, part.querySelector('h2')?.textContent ?? ''));

	document.title = data.capture.target || data.capture.name || 'tracerd report';
	document.body.append(
		header(data),
		element('nav', '', element('div', '', ...links)),
		element('main', '', ...parts),
		element('footer', '', `Made by tracectl ${data.version} from the capture ${data.capture.name}.`),
		tooltip,
	);
	timeline?.draw();
}

main();
