// Puts the page together: the findings first, then the pictures that they lead to, then the tables.

/**
 * @typedef {object} PageData
 * @property {string} version
 * @property {Capture} capture
 * @property {ZoneCoverage[]} coverage
 * @property {Record<string, ?Report>} reports null for one that did not fit
 * @property {WaitsData} waits
 * @property {FlameData[]} flames
 * @property {TimelineData} timeline
 */

/** @param {PageData} data @returns {Evidence} */
function evidenceOf(data) {
	const {from_ns, to_ns, lanes, heap, marks, gaps, charts} = data.timeline;
	const base = new TimeBase(data);
	const timeline = to_ns > from_ns && lanes.length + heap.length + marks.length + gaps.length ? new Timeline(base) : null;

	return {
		timeline,
		charts: to_ns > from_ns && charts.some((chart) => chart.points.length) ? new Charts(base) : null,
		picture: data.waits.chains.length ? new WaitPicture(data.waits, timeline?.lanes.length ? timeline : null) : null,
		flames: data.flames.length ? new FlameGraphs(data.flames) : null,
		reports: reportSections(data.reports),
	};
}

function main() {
	/** @type {PageData} */
	const data = JSON.parse(document.getElementById('data')?.textContent ?? '');
	const summary = /** @type {?Summary} */ (/** @type {unknown} */ (data.reports.summary));
	const title = data.capture.target || data.capture.name || 'tracerd report';
	const evidence = evidenceOf(data);
	const {timeline, charts, picture, flames, reports} = evidence;
	const grows = GROWTH_EVIDENCE[summary?.rows[0]?.cause ?? ''];
	const pictures = (grows ? [charts, flames, picture, timeline] : [picture, timeline, flames, charts]).flatMap((part) => part?.section() ?? []);
	const sections = [findingsSection(summary, evidence), ...pictures, ...reports.map(({node}) => node), aboutSection(data)];
	const nav = element('nav', '', element('div', '', ...sections.map((part) => link(part.id, part.querySelector('h2')?.textContent ?? ''))));

	document.title = visible(title);
	document.body.append(header(data, title), nav, element('main', '', ...sections), tooltip);
	// What sticks below the navigation, or is scrolled to, must clear it however it wraps.
	new ResizeObserver(() => document.documentElement.style.setProperty('--nav',
		`${getComputedStyle(nav).position === 'sticky' ? nav.offsetHeight : 0}px`)).observe(nav);
	flames?.open(grows?.[1].flatMap((id) => data.flames.filter((graph) => graph.id === id))[0] ?? data.flames[0]);
	picture?.draw();
	timeline?.arrange();
	charts?.tracks.draw();
}

main();
