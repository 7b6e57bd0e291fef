// How far to trust the page, in words that need no knowledge of tracerd: the header, and the section at the end.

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
 * @property {number} cost_percent
 * @property {number} stacks
 * @property {number} incomplete_stacks
 * @property {string[]} warnings
 *
 * @typedef {object} ZoneCoverage of the page's window; see struct coverage_view
 * @property {string} zone
 * @property {number} bit
 * @property {number} share
 * @property {boolean} partial
 * @property {boolean} has_gaps
 * @property {string} cause why time is missing
 * @property {boolean} estimated
 * @property {boolean} bursts
 * @property {number} seen_share
 * @property {number} rate
 * @property {number} wait_rate
 * @property {number} long_wait_ns
 */

/** @type {Record<string, string>} */
const ZONE_SUBJECTS = {
	process: 'processes and threads',
	sched: 'thread states',
	lockwait: 'waits for locks',
	syscall: 'system calls',
	pthread: 'calls that take locks',
	heap: 'memory allocations',
	vm: 'memory mappings',
	fault: 'page faults',
	irq: 'interrupts',
	profile: 'CPU samples',
	function: 'function calls',
	memory: 'memory accesses',
	user: "the program's own events",
	counters: 'resource counters',
	growth: 'new pages, descriptors and threads',
};

/** By what hole_cause_name gives.
 * @type {Record<string, string>} */
const GAP_REASONS = {
	off: 'recording them was turned off',
	shed: 'recording them was stopped, so as not to slow the program down',
	unavailable: 'they cannot be recorded on that machine',
	paused: 'the recording was paused',
	'not attached': 'the recorder could not see them in a process',
	'not saved': 'that part of the recording is damaged or missing',
	'losing events': 'they came faster than they could be saved',
	'sampled in bursts': 'only samples were taken, so as not to slow the program down',
};

/** The words of tracerd's own that its reports and warnings use.
 * @type {[RegExp, string][]} */
const TERMS = [
	[/\bzones?\b/i, 'A zone is one kind of event that tracerd records, such as memory allocations (heap) or thread states (sched).'],
	[/\bshed\b/, '"Shed" means that tracerd stopped recording one kind of event, so as not to slow the program down.'],
	[/\bbursts?\b/i, 'A burst is a short spell of recording. Figures from bursts are scaled up to the whole time.'],
];
const NOTABLE_COST_PERCENT = 10;

/** Small print, followed by the meaning of each term that it or `context` uses.
 * @param {string[]} sentences @param {string} [context] */
function smallPrint(sentences, context = '') {
	const text = sentences.join(' ');
	const terms = TERMS.filter(([pattern]) => pattern.test(`${text} ${context}`)).map(([, meaning]) => meaning);
	return text || terms.length ? element('p', 'note', [text, ...terms].join(' ').trim()) : '';
}

/** @param {ZoneCoverage[]} zones @param {ZoneCoverage[]} all */
function subjectsOf(zones, all) {
	if (zones.length > 2 && zones.length >= all.length - 1) return 'events';
	return listed(zones.map(({zone}) => ZONE_SUBJECTS[zone] ?? zone)) || 'events';
}

/** @param {ZoneCoverage} zone */
function missingText(zone) {
	const reason = GAP_REASONS[zone.cause] ?? zone.cause;
	if (zone.share === 0) return `were not recorded: ${reason}`;
	if (zone.partial) return `were not recorded for ${formatShare(1 - zone.share)} of the time: ${reason}`;
	return zone.has_gaps ? 'are missing for a moment, or for a part of the program' : '';
}

/** @param {ZoneCoverage} zone */
function samplingText(zone) {
	if (zone.bursts) return `recorded for ${formatShare(zone.seen_share)} of the time, in short spells`;
	if (zone.wait_rate > 1)
		return `every wait of ${formatDuration(zone.long_wait_ns)} or more, and at least 1 in ${formatCount(zone.wait_rate)} of the others`;
	return zone.rate > 1 ? `1 in ${formatCount(zone.rate)} recorded` : '';
}

/** What is missing. Zones that miss the same share for the same reason have one sentence.
 * @param {PageData} data */
function shortcomings({capture, coverage, timeline}) {
	const texts = [...new Set(coverage.map(missingText))].filter(Boolean).map((text) =>
		capitalised(`${subjectsOf(coverage.filter((zone) => missingText(zone) === text), coverage)} ${text}.`));

	if (capture.lost)
		texts.unshift(`${counted(capture.lost, 'event')} of ${formatCount(capture.lost + capture.events)} (` +
			`${formatShare(capture.lost / (capture.lost + capture.events))}) ${capture.lost === 1 ? 'was' : 'were'} lost, so totals may be too low.`);
	if (!capture.complete) texts.unshift('The recording is incomplete: it was cut short or damaged, or is still running.');
	if (timeline.from_ns > capture.from_ns || timeline.to_ns < capture.to_ns)
		texts.unshift(`This page covers only the time from ${timeline.from_ns / 1e9} s to ${timeline.to_ns / 1e9} s.`);
	if (capture.cost_percent >= NOTABLE_COST_PERCENT)
		texts.push(`Recording added ${costText(capture)} to the program's CPU time, which can change how it behaves.`);
	return texts;
}

/** As format_cost has it.
 * @param {Capture} capture */
function costText({cost_percent: percent}) {
	if (percent < 0.1) return 'under 0.1%';
	return percent > 500 ? `${formatShare(percent / 100)} or more` : `about ${formatShare(percent / 100)}`;
}

/** @param {Capture} capture */
function provenance(capture) {
	const started = new Date((capture.realtime_ns + capture.from_ns) / 1e6).toISOString();
	return [
		capture.timed ? `A recording of ${formatDuration(capture.to_ns - capture.from_ns)}` : 'A record of the order of events, without times',
		capture.imported_from ? `, imported from ${capture.imported_from}` : '',
		capture.host ? `, made on ${capture.host}` : '',
		capture.realtime_ns && capture.timed ? `, ${started.slice(0, 19).replace('T', ' ')} UTC` : '',
	].join('');
}

/** @param {PageData} data @param {string} title */
function header(data, title) {
	const {capture, coverage} = data;
	const missing = shortcomings(data);
	const sampled = coverage.filter((zone) => zone.estimated && samplingText(zone));
	const more = capture.warnings.length ? `${counted(capture.warnings.length, 'warning')} and other details` : 'Details';
	const remark = element('p', 'muted');

	if (capture.complete && !capture.lost && !coverage.some(missingText)) remark.append('No events were lost. ');
	if (sampled.length) remark.append(`Figures for ${subjectsOf(sampled, coverage)} are estimates from samples. `);
	remark.append(link('about', more));
	return element('header', '', element('h1', '', title), element('p', 'muted', `${provenance(capture)}.`),
		missing.length ? element('ul', 'warnings', ...missing.map((text) => element('li', '', text))) : '', remark);
}

/** @param {PageData} data */
function aboutSection({capture, coverage, version}) {
	const node = section('about', 'About');
	const facts = [
		['Machine', [capture.host, capture.kernel && !capture.imported_from && `Linux ${capture.kernel}`,
			capture.cpus && counted(capture.cpus, 'CPU')].filter(Boolean).join(', ')],
		['Allocator', capture.allocator],
		['Events', `${formatCount(capture.events)} recorded, ${formatCount(capture.lost)} lost`],
		['Cost to the program', capture.cost_percent && `${costText(capture)} more CPU time`],
		['Complete stacks', capture.stacks && formatShare(1 - capture.incomplete_stacks / capture.stacks)],
		...coverage.map((zone) => [
			`${capitalised(ZONE_SUBJECTS[zone.zone] ?? zone.zone)} (${zone.zone})`,
			[missingText(zone).replace(/^(were|are) /, ''), samplingText(zone)].filter(Boolean).join('; ') || 'recorded throughout',
		]),
	].filter(([, value]) => value);

	node.append(element('p', '', `tracerd watches a running Linux program from the kernel, without changing it. tracectl ${version} ` +
		`made this page from the recording ${capture.name}.`));
	if (capture.warnings.length) node.append(element('ul', 'warnings', ...capture.warnings.map((text) => element('li', '', text))));
	node.append(smallPrint([], capture.warnings.join(' ')),
		element('dl', 'pairs', ...facts.flatMap(([name, value]) => [element('dt', '', String(name)), element('dd', '', String(value))])));
	return node;
}
