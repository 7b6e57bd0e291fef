// The timeline: a lane per thread, the charts and the live heap on one axis, with marks and gaps across them.

/**
 * @typedef {object} Lane
 * @property {string} name
 * @property {boolean} sampled
 * @property {number} running_ns
 * @property {number} runnable_ns
 * @property {number} contended_ns
 * @property {number} blocked_ns
 * @property {string} cells six digits in base 64 for each cell of time: the shares of the four LANE_STATES, from 0 to
 *                          63, then two for the index of what the thread was mostly blocked on
 *
 * @typedef {{from_ns: number, to_ns: number, text: string}} Notice
 *
 * @typedef {object} TimelineData
 * @property {number} from_ns
 * @property {number} to_ns
 * @property {number} cell_ns
 * @property {string} digits
 * @property {Lane[]} lanes
 * @property {string[]} reasons the first is empty
 * @property {number[]} heap the most live bytes in each cell; empty without heap events
 * @property {Chart[]} charts
 * @property {number} processes how many could have charts
 * @property {Notice[]} marks
 * @property {Notice[]} gaps
 * @property {Notice[]} bursts when calls were sampled, which takes nothing from the lanes and the charts
 * @property {number} threads how many there are, of which the busiest have lanes
 */

const LANE_STATES = [
	{colour: 'running', label: 'running'},
	{colour: 'runnable', label: 'waiting for a CPU'},
	{colour: 'contended', label: 'blocked on a lock'},
	{colour: 'blocked', label: 'blocked otherwise'},
];
const CELL_DIGITS = 6;
const CELL_FULL = 63;
const MIN_CELLS_IN_VIEW = 8;

/** @typedef {(pen: CanvasRenderingContext2D, width: number, height: number) => void} Painter */

class Timeline {
	/**
	 * @param {TimelineData} data @param {boolean} timed false if times give only the order of events
	 * @param {boolean} chartsFirst
	 */
	constructor(data, timed, chartsFirst) {
		this.data = data;
		this.timed = timed;
		this.digitValues = new Uint8Array(128).map((_, code) => data.digits.indexOf(String.fromCharCode(code)));
		this.from = data.from_ns;
		this.to = data.to_ns;
		/** @type {{canvas: HTMLCanvasElement, paint: Painter, gaps: Notice[]}[]} */
		this.rows = [];
		this.selection = element('div', 'selection');
		this.selection.hidden = true;
		this.grid = element('div', 'lanes', this.selection);
		this.reset = button('Reset zoom', () => this.zoom(data.from_ns, data.to_ns));

		if (timed) this.addRow('', '', 22, (pen, width, height) => this.paintAxis(pen, width, height), () => [], data.bursts);
		if (chartsFirst) data.charts.forEach((chart) => addCharts(this, chart));
		data.lanes.forEach((lane) => this.addLane(lane));
		if (!chartsFirst) data.charts.forEach((chart) => addCharts(this, chart));
		if (data.heap.length) this.addHeap();
		new ResizeObserver(() => this.draw()).observe(this.grid);
		matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
	}

	section() {
		const {lanes, gaps, bursts, marks, cell_ns, threads, charts, processes} = this.data;
		const keys = lanes.length ? [...LANE_STATES] : [];
		keys.push(...MEMORY_LAYERS.filter(({level}) => charts.some((chart) => chart.points.some((point) => point[level]))));
		if (gaps.length || bursts.length) keys.push({colour: 'gap', label: 'events missing'});
		if (marks.length) keys.push({colour: 'accent', label: 'mark'});
		const legend = element('div', 'legend', ...keys.map((key) => {
			const swatch = element('i', '');
			swatch.style.background = `var(--${key.colour})`;
			return element('span', '', swatch, key.label);
		}));
		const notes = [this.timed ? `Drag to zoom, down to steps of ${formatDuration(cell_ns)}.` : 'Events are in order, not to scale.'];
		if (lanes.length) notes.push('Point at a lane to see what it was blocked on.');
		if (threads > lanes.length) notes.push(`These are the ${lanes.length} busiest of ${formatCount(threads)} threads.`);
		if (processes > charts.length) notes.push(`Of ${formatCount(processes)} processes, the ${charts.length} that changed most have charts.`);
		const node = section('timeline', 'Timeline', legend, this.reset);
		node.append(this.grid, element('p', 'note', notes.join(' ')));
		return node;
	}

	/**
	 * @param {string} name @param {string} summary @param {number} height @param {Painter} paint
	 * @param {(first: number, end: number) => string[]} describe a range of cells
	 * @param {Notice[]} ownGaps beside those of every row
	 */
	addRow(name, summary, height, paint, describe, ownGaps = []) {
		const gaps = [...this.data.gaps, ...ownGaps];
		const canvas = element('canvas', '');
		const label = element('span', 'name', name);
		const remark = element('span', 'muted', summary);
		label.title = name;
		remark.title = summary;
		canvas.style.height = `${height}px`;
		this.grid.append(label, canvas, remark);
		this.rows.push({canvas, paint, gaps});
		this.zoomOnDrag(canvas);
		explainOnHover(canvas, ({offsetX: x}) => {
			const width = canvas.clientWidth;
			const [from, to] = [this.timeAt(x - 3, width), this.timeAt(x + 3, width)];
			const notices = [...this.data.marks, ...gaps].filter((n) => n.from_ns <= to && n.to_ns >= from);
			return [
				this.timed ? `${name}${name && ' at '}${this.formatTime(this.timeAt(x, width), (this.to - this.from) / width)}` : name,
				...describe(...this.cellsAt(x, width)),
				...notices.slice(0, 4).map((notice) => notice.text),
			];
		});
	}

	/** @param {Lane} lane */
	addLane(lane) {
		const cells = new Uint8Array(lane.cells.length).map((_, at) => this.digitValues[lane.cells.charCodeAt(at)]);
		const life = lane.running_ns + lane.runnable_ns + lane.contended_ns + lane.blocked_ns;
		const locked = lane.contended_ns >= life / 100 ? `, ${formatShare(lane.contended_ns / life)} on locks` : '';
		const summary = lane.sampled ? 'waits sampled' : `${formatShare(lane.running_ns / life)} running${locked}`;
		this.addRow(lane.name, summary, this.data.lanes.length > 24 ? 16 : 20, (pen, width, height) => {
			const colours = LANE_STATES.map((state) => colour(state.colour));
			const columns = Array.from({length: width}, (_, x) => laneShares(cells, ...this.cellsAt(x, width)));
			for (let x = 0, end = 1; x < width; x = end++) {
				while (end < width && columns[end].every((share, state) => share === columns[x][state])) end++;
				let top = height;
				columns[x].forEach((share, state) => {
					if (!share) return;
					top -= share * height;
					pen.fillStyle = colours[state];
					pen.fillRect(x, top, end - x, share * height);
				});
			}
		}, (first, end) => {
			const reason = this.data.reasons[laneReason(cells, first, end)];
			const lines = laneShares(cells, first, end).flatMap((share, state) =>
				share ? [`${formatShare(share)} ${LANE_STATES[state].label}`] : []);
			if (reason) lines.push(`mostly blocked on ${reason}`);
			return lines.length ? lines : ['not alive, or not traced'];
		});
	}

	addHeap() {
		const {heap} = this.data;
		const peak = Math.max(1, ...heap);
		/** @param {number} first @param {number} end */
		const most = (first, end) => Math.max(0, ...heap.slice(first, end));
		this.addRow('Live heap', `peak ${formatBytes(peak)}`, 72, (pen, width, height) => {
			pen.fillStyle = colour('heap');
			let previous = height;
			for (let x = 0; x < width; x++) {
				const top = height - 1.5 - (most(...this.cellsAt(x, width)) / peak) * (height - 10);
				pen.globalAlpha = 0.25;
				pen.fillRect(x, top, 1, height - top);
				pen.globalAlpha = 1;
				pen.fillRect(x, x ? Math.min(top, previous) : top, 1, 1.5 + (x ? Math.abs(top - previous) : 0));
				previous = top;
			}
		}, (first, end) => [`${formatBytes(most(first, end))} live, of what was allocated in view of the capture`], this.data.bursts);
	}

	/** @param {HTMLCanvasElement} canvas */
	zoomOnDrag(canvas) {
		let anchor = 0;
		/** @param {PointerEvent} event */
		const range = (event) => [anchor, Math.max(0, Math.min(event.offsetX, canvas.clientWidth))].sort((a, b) => a - b);
		/** @param {PointerEvent} event */
		const stretch = (event) => {
			const [left, right] = range(event);
			this.selection.style.left = `${canvas.offsetLeft + left}px`;
			this.selection.style.width = `${right - left}px`;
		};
		canvas.addEventListener('pointerdown', (event) => {
			anchor = event.offsetX;
			this.selection.hidden = false;
			stretch(event);
			if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
		});
		canvas.addEventListener('pointermove', stretch);
		canvas.addEventListener('pointercancel', () => (this.selection.hidden = true));
		canvas.addEventListener('pointerup', (event) => {
			const [left, right] = range(event);
			if (!this.selection.hidden && right - left > 3)
				this.zoom(this.timeAt(left, canvas.clientWidth), this.timeAt(right, canvas.clientWidth));
			this.selection.hidden = true;
		});
	}

	/** @param {number} from @param {number} to */
	zoom(from, to) {
		const length = Math.max(to - from, MIN_CELLS_IN_VIEW * this.data.cell_ns);
		this.to = Math.min(from + length, this.data.to_ns);
		this.from = Math.max(this.to - length, this.data.from_ns);
		this.draw();
	}

	/** @param {number} x @param {number} width */
	timeAt(x, width) {
		return this.from + ((this.to - this.from) * x) / width;
	}

	/** @param {number} time @param {number} width */
	xAt(time, width) {
		return ((time - this.from) / (this.to - this.from)) * width;
	}

	/** The cells under one pixel.
	 * @param {number} x @param {number} width @returns {[number, number]} */
	cellsAt(x, width) {
		const [first, end] = [x, x + 1].map((edge) =>
			Math.floor((this.timeAt(edge, width) - this.data.from_ns) / this.data.cell_ns));
		return [first, Math.max(end, first + 1)];
	}

	/** In seconds, as --from and --to take it.
	 * @param {number} time @param {number} step what must be told apart */
	formatTime(time, step) {
		return `${(time / 1e9).toFixed(Math.max(0, Math.min(9, 9 - Math.floor(Math.log10(step)))))} s`;
	}

	/** @type {Painter} */
	paintAxis(pen, width, height) {
		const least = Math.max(1, ((this.to - this.from) * 90) / width);
		const decade = 10 ** Math.floor(Math.log10(least));
		const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
		pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
		pen.fillStyle = colour('muted');
		for (let time = Math.ceil(this.from / step) * step; time <= this.to; time += step) {
			const x = Math.round(this.xAt(time, width));
			const label = this.formatTime(time, step);
			pen.fillRect(x, height - 14, 1, 14);
			if (x + 4 + pen.measureText(label).width < width) pen.fillText(label, x + 4, height - 6);
		}
	}

	/** @param {CanvasRenderingContext2D} pen @param {number} width @param {number} height @param {Notice[]} gaps */
	paintNotices(pen, width, height, gaps) {
		pen.fillStyle = colour('gap');
		pen.globalAlpha = 0.45;
		// As one shape, so that gaps that overlap hide no more than one does.
		pen.beginPath();
		for (const gap of gaps) {
			const left = this.xAt(gap.from_ns, width);
			pen.rect(left, 0, Math.max(2, this.xAt(gap.to_ns, width) - left), height);
		}
		pen.fill();
		pen.globalAlpha = 1;
		pen.fillStyle = colour('accent');
		for (const mark of this.data.marks) pen.fillRect(this.xAt(mark.from_ns, width) - 1, 0, 2, height);
	}

	draw() {
		const width = this.rows[0].canvas.clientWidth;
		this.reset.disabled = this.from === this.data.from_ns && this.to === this.data.to_ns;
		for (const {canvas, paint, gaps} of this.rows) {
			const height = parseInt(canvas.style.height);
			const scale = Math.ceil(devicePixelRatio);
			const pen = canvas.getContext('2d');
			if (!pen || !width) return;
			canvas.width = width * scale;
			canvas.height = height * scale;
			pen.scale(scale, scale);
			paint(pen, width, height);
			this.paintNotices(pen, width, height, gaps);
		}
	}
}

/** The mean share of each state.
 * @param {Uint8Array} cells @param {number} first @param {number} end */
function laneShares(cells, first, end) {
	return LANE_STATES.map((_, state) => {
		let sum = 0;
		for (let cell = first; cell < end; cell++) sum += cells[cell * CELL_DIGITS + state] ?? 0;
		return sum / CELL_FULL / (end - first);
	});
}

/** The reason of the most blocked cell.
 * @param {Uint8Array} cells @param {number} first @param {number} end */
function laneReason(cells, first, end) {
	let [reason, most] = [0, 0];
	for (let cell = first; cell < end; cell++) {
		const [, , contended, blocked, high, low] = cells.subarray(cell * CELL_DIGITS);
		if (contended + blocked > most) [reason, most] = [high * 64 + low, contended + blocked];
	}
	return reason;
}
