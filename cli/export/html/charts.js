// Levels over time: the live heap, and each process's memory by kind, mappings, descriptors and threads.

/**
 * @typedef {'anonymous' | 'shared' | 'file' | 'swapped' | 'mappings' | 'descriptors' | 'threads'} Level
 * @typedef {Record<Level | 'time_ns', number>} Point
 * @typedef {{level: Level, name: string, label: string}} Layer the name is that of its colour
 *
 * @typedef {object} Chart
 * @property {string} name
 * @property {number} pid
 * @property {number} memory_limit of its cgroup, or 0
 * @property {number} descriptor_limit
 * @property {Point[]} points
 */

/** From the bottom up.
 * @type {Layer[]} */
const MEMORY_LAYERS = [
	{level: 'anonymous', name: 'heap', label: 'anonymous memory'},
	{level: 'swapped', name: 'swapped', label: 'swap'},
	{level: 'shared', name: 'shared', label: 'shared memory'},
	{level: 'file', name: 'files', label: 'mapped files'},
];
/** @type {Level[]} */
const COUNTED_LEVELS = ['mappings', 'descriptors', 'threads'];
/** A limit that is further above the peak would flatten the chart, and is not drawn. */
const LIMIT_IN_VIEW = 2;
/** Above a chart's highest value, for the label of its scale. */
const HEADROOM_PX = 14;

/** The line of the highest value, with its label, and that of zero.
 * @param {CanvasRenderingContext2D} pen @param {string} label @param {number} width @param {number} height */
function paintScale(pen, label, width, height) {
	pen.fillStyle = colour('line');
	pen.fillRect(0, HEADROOM_PX - 1, width, 1);
	pen.fillRect(0, height - 1, width, 1);
	pen.fillStyle = colour('muted');
	setFont(pen);
	pen.fillText(label, 0, HEADROOM_PX / 2);
}

/** @param {TimeBase} base @returns {Track} */
function heapTrack(base) {
	const {view, data: {heap, heap_cell_ns, from_ns, lanes}} = base;
	const pids = new Set(lanes.map((lane) => lane.pid));
	const gaps = base.gapsOf('heap', pids.size === 1 ? lanes[0].pid : undefined);
	const absences = gaps.filter((gap) => !gap.partial);
	const peak = Math.max(1, ...heap);
	/** @param {number} time @param {number} step */
	const most = (time, step) => {
		const first = clamp(Math.floor((time - from_ns) / heap_cell_ns), 0, heap.length - 1);
		return Math.max(...heap.slice(first, Math.max(first + 1, Math.floor((time + step - from_ns) / heap_cell_ns))));
	};

	return {
		name: 'Live heap', summary: `peak ${formatBytes(peak)}`, height: 64, gaps,
		paint(pen, width, height) {
			const step = view.length / width;
			paintScale(pen, formatBytes(peak), width, height);
			pen.fillStyle = colour('heap');
			for (let x = 0, previous = -1; x < width; x++) {
				const time = view.timeAt(x, width);
				if (absences.some((gap) => gap.from_ns <= time + step && gap.to_ns >= time)) {
					previous = -1;
					continue;
				}
				const top = height - 1.5 - (most(time, step) / peak) * (height - HEADROOM_PX - 1);
				const from = previous < 0 ? top : previous;
				pen.globalAlpha = 0.25;
				pen.fillRect(x, top, 1, height - top);
				pen.globalAlpha = 1;
				pen.fillRect(x, Math.min(top, from), 1, 1.5 + Math.abs(top - from));
				previous = top;
			}
		},
		read: (time, step) => ({from: time, to: time,
			lines: [`Live heap${view.at(time, step)}`, `${formatBytes(most(time, step))} allocated during the recording and not yet freed`]}),
	};
}

/** @param {TimeBase} base @param {Chart} chart @param {string} name @param {Layer[]} layers
 * @param {(value: number) => string} format @param {number} limit 0 for none @returns {Track} */
function levelTrack(base, {points, pid}, name, layers, format, limit) {
	const {view} = base;
	/** @param {Point} point @param {number} count of the lowest layers */
	const sum = (point, count = layers.length) => layers.slice(0, count).reduce((total, layer) => total + point[layer.level], 0);
	const [first, last] = [points[0], points[points.length - 1]];
	const totals = points.map((point) => sum(point));
	const peak = Math.max(...totals);
	const showsLimit = limit > 0 && limit <= LIMIT_IN_VIEW * peak;
	const top = Math.max(1, peak, showsLimit ? limit : 0);
	const gaps = base.gapsOf('counters', pid);
	/** @param {number} count of the lowest layers */
	const change = (count) => {
		const [from, to] = [format(sum(first, count)), format(sum(last, count))];
		return from === to ? to : `${from} to ${to}`;
	};
	const summary = [
		// Findings count the first two as private memory.
		layers.length > 1 ? `private ${change(2)}, in all ${change(layers.length)}` : change(1),
		peak > 1.1 * Math.max(sum(first), sum(last)) ? `peak ${format(peak)}` : '',
		showsLimit ? `limit ${format(limit)}` : '',
	].filter(Boolean).join(', ');
	/** @param {Point} point @param {number} step @returns {Reading} */
	const reading = (point, step) => ({from: point.time_ns, to: point.time_ns, lines: [
		`${name}${view.at(point.time_ns, step)}: ${format(sum(point))}`,
		...(layers.length > 1 ? layers.map((layer) => `${format(point[layer.level])} ${layer.label}`).reverse() : []),
		...(limit ? [`the limit is ${format(limit)}`] : []),
	]});

	return {
		name, summary, gaps, height: layers.length > 1 ? 96 : peak === Math.min(...totals) ? 24 : 60,
		paint(pen, width, height) {
			/** @param {number} value */
			const yAt = (value) => height - (value / top) * (height - HEADROOM_PX);
			const xs = points.map((point) => view.xAt(point.time_ns, width));
			layers.forEach((layer, index) => {
				pen.beginPath();
				points.forEach((point, at) => pen.lineTo(xs[at], yAt(sum(point, index + 1))));
				for (let at = points.length; at-- > 0;) pen.lineTo(xs[at], yAt(sum(points[at], index)));
				pen.fillStyle = colour(layer.name);
				pen.fill();
			});
			for (const gap of gaps.filter(({partial}) => !partial))
				pen.clearRect(view.xAt(gap.from_ns, width), 0, view.xAt(gap.to_ns, width) - view.xAt(gap.from_ns, width), height);
			paintScale(pen, format(top), width, height);
			pen.fillStyle = colour('lock');
			for (let x = 0; showsLimit && x < width; x += 8) pen.fillRect(x, yAt(limit) - 1, 4, 1.5);
		},
		read(time, step) {
			if (time < first.time_ns - step || time > last.time_ns + step)
				return {from: time, to: time, lines: [`${name}${view.at(time, step)}: no reading`]};
			return reading(points.reduce((a, b) => (Math.abs(b.time_ns - time) < Math.abs(a.time_ns - time) ? b : a)), step);
		},
		next(after, direction) {
			const point = (direction > 0 ? points : [...points].reverse()).find(({time_ns}) => (time_ns - after.from) * direction > 0);
			return point ? reading(point, view.length / 1000) : after;
		},
	};
}

class Charts {
	/** @param {TimeBase} base */
	constructor(base) {
		this.base = base;
		this.tracks = base.newTracks();
		this.charts = base.data.charts.filter((chart) => chart.points.length);
		/** @type {Map<string, TrackRow>} by pid and level */
		this.rows = new Map();
		for (const chart of this.charts) {
			this.tracks.addHeading(`Process ${chart.name}`);
			this.rows.set(`${chart.pid} memory`, this.tracks.add(levelTrack(base, chart, 'Memory', MEMORY_LAYERS, formatBytes, chart.memory_limit)));
			for (const level of COUNTED_LEVELS)
				this.rows.set(`${chart.pid} ${level}`, this.tracks.add(levelTrack(base, chart, capitalised(level),
					[{level, name: 'count', label: level}], formatCount, level === 'descriptors' ? chart.descriptor_limit : 0)));
		}
	}

	section() {
		const {processes} = this.base.data;
		const node = section('charts', 'Growth over time', this.tracks.controls);
		node.append(
			instructions('Resident memory, memory mappings, open descriptors and threads, as the kernel counts them. ' +
				"Private memory is anonymous memory and swap. Click or tap for values.", 'arrows move, + and \u2212 zoom, 0 resets.'),
			legend(MEMORY_LAYERS.filter(({level}) => this.charts.some((chart) => chart.points.some((point) => point[level])))),
			this.tracks.node,
			smallPrint(processes > this.charts.length ? [`Of ${formatCount(processes)} processes, the ${this.charts.length} that changed most have charts.`] : []),
			this.tracks.inspector.node);
		return node;
	}

	/** Selects the last reading of a level.
	 * @param {number | undefined} pid @param {string} level */
	showEvidence(pid, level) {
		const chart = this.charts.find((each) => each.pid === pid) ?? this.charts[0];
		const row = this.rows.get(`${chart.pid} ${level}`);
		this.base.view.reset();
		goTo('charts');
		if (row) this.tracks.select(row, this.tracks.read(row, chart.points[chart.points.length - 1].time_ns));
	}
}
