// The diagnosis, word for word as `tracectl report summary` gives it, with the ways from each finding to its evidence.

/**
 * @typedef {object} Finding a row of the summary
 * @property {string} finding
 * @property {string} cause
 * @property {string} report
 * @property {string} command
 * @property {?string} function
 * @property {?string} object
 * @property {?number} tid
 * @property {number} [pid]
 * @property {string[]} stack
 * @property {{label: string, text: string}[]} details
 *
 * @typedef {Omit<Report, 'rows'> & {rows: Finding[], overview?: string[], facts?: Record<string, string>,
 *           time?: {shares: Record<string, number>}}} Summary
 *
 * @typedef {object} Evidence the parts of the page that a finding can lead to
 * @property {?Timeline} timeline
 * @property {?Charts} charts
 * @property {?WaitPicture} picture
 * @property {?FlameGraphs} flames
 * @property {ReportSection[]} reports
 */

/** For each cause that is about growth: its chart, and the flame graphs to try.
 * @type {Record<string, [string, string[]]>} */
const GROWTH_EVIDENCE = {
	heap: ['memory', ['heap', 'alloc', 'pages']],
	memory: ['memory', ['pages', 'alloc']],
	fragmentation: ['memory', ['alloc', 'pages']],
	'oom-kill': ['memory', ['pages']],
	mapping: ['mappings', ['mappings', 'pages']],
	descriptors: ['descriptors', ['descriptors']],
	threads: ['threads', ['threads']],
};
/** The state that a cause, or a share of the summary's time, is shown as.
 * @type {Record<string, number>} */
const STATE_OF = {running: RUNNING, cpu: RUNNING, spin: RUNNING, 'no-cpu': NO_CPU, throttled: NO_CPU, lock: LOCK, disk: DISK,
	paging: DISK, peer: PEER, child: PEER, sleep: SLEEP, kernel: OTHER, stopped: OTHER};

/** @param {Finding} finding @param {number} number @param {Evidence} evidence */
function evidenceButtons(finding, number, {timeline, charts, picture, flames, reports}) {
	const {cause, object, stack, tid, pid} = finding;
	const growth = GROWTH_EVIDENCE[cause];
	const state = cause === 'stall' && finding.report === 'cpu' ? RUNNING : STATE_OF[cause];
	const clue = {title: `Finding ${number}`, tid, state, object, stack, name: finding.function};
	const chain = growth || state === RUNNING ? undefined : picture?.find(clue);
	const names = state === NO_CPU ? [cause === 'throttled' ? '[throttled' : '[waiting for a CPU]'] : [finding.function ?? '', object ?? ''];
	const frame = flames?.find(growth?.[1] ?? ['time', 'idle', 'cpu', 'locks'], names.filter(Boolean));
	const table = reports.find(({name}) => name === finding.report);
	const toTable = table && button('Table', () => table.showEvidence(finding));

	// The pictures are of threads, and a goroutine that waits has none.
	if (finding.report === 'goroutines') return toTable ? [toTable] : [];
	return [
		!growth && timeline?.lanes.length && button('Timeline', () => timeline.showEvidence(clue)),
		cause === 'heap' && timeline?.heapRow && button('Timeline', () => timeline.showHeap()),
		growth && charts && button('Growth chart', () => charts.showEvidence(pid, growth[0])),
		chain && button('Who waits for whom', () => picture?.showEvidence(chain)),
		frame && button('Flame graph', () => flames?.showEvidence(frame)),
		toTable,
	].flatMap((node) => (node instanceof HTMLElement ? [node] : []));
}

/** @param {Finding} finding @param {number} number @param {Evidence} evidence */
function findingCard(finding, number, evidence) {
	const cause = finding.finding.slice(0, finding.finding.indexOf(':') + 1);
	const buttons = evidenceButtons(finding, number, evidence);
	const lines = finding.details.filter(isRow).flatMap(({label, text}) => [element('dt', '', label), element('dd', '', text)]);

	lines.push(element('dt', '', 'more'), element('dd', '', element('code', '', finding.command)));
	if (buttons.length) lines.push(element('dt', '', 'evidence'), element('dd', 'actions', ...buttons));
	return element('article', 'finding', element('h3', '', `${number}. `, element('strong', '', cause), finding.finding.slice(cause.length)),
		element('dl', 'pairs', ...lines));
}

/** The lines of the terminal, with a bar above the one that has the shares.
 * @param {Summary} summary */
function overviewNode({overview = [], time}) {
	const shares = Object.entries(time?.shares ?? {});
	const lines = overview.map((line) => element('p', '', line.trim()));

	if (shares.length && lines.length > 1) {
		const names = shares.map(([key]) => STATES[STATE_OF[key] ?? OTHER].name);
		const bar = element('div', 'split', ...shares.map(([, share], at) => {
			const part = element('i', '');
			part.style.cssText = `flex: ${share * 1000} 0 0; background: var(--${names[at]})`;
			return part;
		}));
		lines[0].className = 'title';
		lines.splice(1, 1, bar, legend(overview[1].trim().split(/ {2,}/).map((label, at) => ({name: names[at], label}))));
	}
	return element('div', 'overview', ...lines);
}

/** @param {?Summary} summary @param {Evidence} evidence */
function findingsSection(summary, evidence) {
	const node = section('findings', 'Findings');
	if (!summary) {
		node.append(element('p', 'lead', 'The findings are too large for this page; use tracectl report summary.'));
		return node;
	}
	const found = summary.rows.filter((row) => typeof row === 'object');
	// The figures of a report that has a section are there.
	const facts = Object.entries(summary.facts ?? {}).filter(([name]) => !evidence.reports.some((report) => report.name === name));
	const notes = [...summary.notes];

	if (summary.row_count > found.length) notes.unshift(`These are the first ${found.length} of ${formatCount(summary.row_count)} findings.`);
	if (found.length)
		notes.unshift('Findings are ranked, the likeliest cause first. "a < b" is the function a, called by b. "worker/123" is a name and a thread or process id.');
	node.append(
		found.length ? '' : element('p', 'lead', summary.finding ?? ''),
		...found.map((finding, at) => findingCard(finding, at + 1, evidence)),
		overviewNode(summary),
		element('dl', 'pairs', ...facts.flatMap(([name, text]) => [element('dt', '', LAYOUTS[name]?.title ?? name), element('dd', '', text)])));
	node.append(smallPrint(notes, node.textContent ?? ''));
	return node;
}
