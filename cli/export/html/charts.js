// The timeline's charts of a process: its memory by kind, and its mappings, descriptors and threads.

/**
 * @typedef {'anonymous' | 'shared' | 'file' | 'swapped' | 'mappings' | 'descriptors' | 'threads'} Level
 * @typedef {Record<Level | 'time_ns', number>} Point
 * @typedef {{level: Level, colour: string, label: string}} Layer
 *
 * @typedef {object} Chart
 * @property {string} name
 * @property {number} memory_limit of its cgroup, or 0
 * @property {number} descriptor_limit
 * @property {Point[]} points
 */

/** From the bottom up.
 * @type {Layer[]} */
const MEMORY_LAYERS = [
	{level: 'file', colour: 'files', label: 'mapped files'},
	{level: 'shared', colour: 'shared', label: 'shared memory'},
	{level: 'anonymous', colour: 'heap', label: 'anonymous memory'},
	{level: 'swapped', colour: 'swapped', label: 'swap'},
];
/** A limit that is further above the peak would flatten the chart, and is not drawn. */
const LIMIT_IN_VIEW = 2;

/** @param {Timeline} timeline @param {Chart} chart */
function addCharts(timeline, chart) {
	if (!chart.points.length) return;
	addChart(timeline, `${chart.name} memory`, 72, chart.points, MEMORY_LAYERS, formatBytes, chart.memory_limit);
	for (const level of /** @type {Level[]} */ (['mappings', 'descriptors', 'threads']))
		addChart(timeline, `${chart.name} ${level}`, 26, chart.points, [{level, colour: 'count', label: level}], formatCount,
			level === 'descriptors' ? chart.descriptor_limit : 0);
}

/**
 * @param {Timeline} timeline @param {string} name @param {number} rowHeight @param {Point[]} points
 * @param {Layer[]} layers @param {(value: number) => string} format @param {number} limit 0 for none
 */
function addChart(timeline, name, rowHeight, points, layers, format, limit) {
	/** @param {Point} point @param {number} count of the lowest layers */
	const sum = (point, count = layers.length) => layers.slice(0, count).reduce((total, layer) => total + point[layer.level], 0);
	const [first, last] = [sum(points[0]), sum(points[points.length - 1])];
	const peak = Math.max(...points.map((point) => sum(point)));
	const showsLimit = limit > 0 && limit <= LIMIT_IN_VIEW * peak;
	const top = Math.max(1, peak, showsLimit ? limit : 0);
	const summary = [
		format(first) === format(last) ? format(last) : `${format(first)} to ${format(last)}`,
		peak > 1.1 * Math.max(first, last) ? `peak ${format(peak)}` : '',
		showsLimit ? `limit ${format(limit)}` : '',
	];

	timeline.addRow(name, summary.filter(Boolean).join(', '), rowHeight, (pen, width, height) => {
		/** @param {number} value */
		const yAt = (value) => height - (value / top) * (height - 4);
		const xs = points.map((point) => timeline.xAt(point.time_ns, width));
		layers.forEach((layer, index) => {
			pen.beginPath();
			points.forEach((point, at) => pen.lineTo(xs[at], yAt(sum(point, index + 1))));
			for (let at = points.length; at-- > 0;) pen.lineTo(xs[at], yAt(sum(points[at], index)));
			pen.fillStyle = colour(layer.colour);
			pen.fill();
		});
		pen.fillStyle = colour('contended');
		for (let x = 0; showsLimit && x < width; x += 8) pen.fillRect(x, yAt(limit) - 1, 4, 1);
	}, (cell) => {
		const time = timeline.data.from_ns + cell * timeline.data.cell_ns;
		if (time < points[0].time_ns || time > points[points.length - 1].time_ns) return ['no reading'];
		const point = points.reduce((a, b) => (Math.abs(b.time_ns - time) < Math.abs(a.time_ns - time) ? b : a));
		const lines = layers.map((layer) => `${format(point[layer.level])} ${layer.label}`).reverse();
		return limit ? [...lines, `the limit is ${format(limit)}`] : lines;
	});
}
