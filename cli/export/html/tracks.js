// Rows that are drawn against one time axis, and all the ways to zoom and read them: mouse, touch and keys. What a row
// shows is up to its Track.

/**
 * @typedef {object} Notice a mark, or a gap in the recording
 * @property {number} from_ns
 * @property {number} to_ns
 * @property {string} text
 * @property {number} [zones] the bits of those that a gap is in
 * @property {number} [pid] of the one process that a gap is in, or 0
 * @property {string} [cause]
 * @property {boolean} [partial] some events were recorded all the same
 *
 * @typedef {object} Reading what a track has at some time
 * @property {number} from
 * @property {number} to
 * @property {string[]} lines the first is the title
 * @property {() => Content[]} [details]
 * @property {() => void} [follow] goes to the other end of a wait
 * @property {Bar} [bar]
 *
 * @typedef {object} Track
 * @property {string} name
 * @property {string} summary
 * @property {number} height
 * @property {Notice[]} gaps in what this track shows
 * @property {(pen: CanvasRenderingContext2D, width: number, height: number) => void} paint
 * @property {(time: number, step: number, depth: number) => Reading} read `step` is a pixel's time; `depth` goes from 0
 *           at the top to 1
 * @property {(after: Reading, direction: number) => Reading | undefined} [next] without it, keys move by equal steps
 *
 * @typedef {{track: Track, node: HTMLElement, canvas: HTMLCanvasElement, isStale: boolean, isNear: boolean}} TrackRow
 */

const CLICK_SLACK_PX = 5;
const SHORTEST_VIEW_NS = 200;
const KEY_STEPS = 40;
/** The rows after these are drawn only when they come near the screen. */
const EAGER_ROWS = 64;

/** The stretch of time that is in view. */
class View {
	/** @param {number} begin @param {number} end @param {boolean} timed false if times give only the order of events */
	constructor(begin, end, timed) {
		this.begin = this.from = begin;
		this.end = this.to = end;
		this.timed = timed;
		/** @type {(() => void)[]} */
		this.listeners = [];
	}

	get length() {
		return this.to - this.from;
	}

	get isWhole() {
		return this.from === this.begin && this.to === this.end;
	}

	/** @param {number} middle @param {number} wanted length */
	show(middle, wanted) {
		const length = Math.min(Math.max(wanted, SHORTEST_VIEW_NS), this.end - this.begin);
		this.from = clamp(middle - length / 2, this.begin, this.end - length);
		this.to = Math.min(this.from + length, this.end);
		this.listeners.forEach((listener) => listener());
	}

	reset() {
		this.show(this.begin, Infinity);
	}

	/** @param {number} factor @param {number} [fixed] the time that keeps its place */
	scale(factor, fixed = this.from + this.length / 2) {
		this.show(fixed + (this.from + this.length / 2 - fixed) * factor, this.length * factor);
	}

	/** @param {number} share of the length */
	pan(share) {
		this.show(this.from + this.length * (0.5 + share), this.length);
	}

	/** @param {number} x @param {number} width */
	timeAt(x, width) {
		return this.from + (this.length * x) / width;
	}

	/** Far outside the canvas, it is held near its edge.
	 * @param {number} time @param {number} width */
	xAt(time, width) {
		return clamp(((time - this.from) / this.length) * width, -1e6, 1e6);
	}

	/** " at 1.25 s", or nothing without times.
	 * @param {number} time @param {number} step */
	at(time, step) {
		return this.timed ? ` at ${formatTime(time, step)}` : '';
	}
}

/** @param {CanvasRenderingContext2D} pen */
function setFont(pen) {
	pen.font = '11px system-ui, sans-serif';
	pen.textBaseline = 'middle';
}

/** Writes the text from `left` if it fits before `right`, and says whether it did.
 * @param {CanvasRenderingContext2D} pen @param {string} text @param {number} left @param {number} right @param {number} y */
function writeWithin(pen, text, left, right, y) {
	const fits = right - left > 20 && pen.measureText(visible(text)).width <= right - left;
	if (fits) pen.fillText(visible(text), left, y);
	return fits;
}

/** Stripes over the gaps, as one shape, so that gaps that overlap hide no more than one does.
 * @param {CanvasRenderingContext2D} pen @param {View} view @param {Notice[]} gaps @param {number} width @param {number} height */
function paintGaps(pen, view, gaps, width, height) {
	if (!gaps.length) return;
	pen.save();
	pen.beginPath();
	for (const gap of gaps) {
		const left = view.xAt(gap.from_ns, width);
		pen.rect(left, 0, Math.max(3, view.xAt(gap.to_ns, width) - left), height);
	}
	pen.clip();
	pen.fillStyle = pen.strokeStyle = colour('gap');
	pen.globalAlpha = 0.1;
	pen.fillRect(0, 0, width, height);
	pen.globalAlpha = 0.4;
	pen.beginPath();
	for (let x = -height; x < width; x += 7) {
		pen.moveTo(x, height);
		pen.lineTo(x + height, 0);
	}
	pen.stroke();
	pen.restore();
}

/** @param {View} view @returns {Track['paint']} */
function axisPainter(view) {
	return (pen, width, height) => {
		setFont(pen);
		const finest = formatTime(view.to, view.length / 20);
		const least = Math.max(1, (view.length * (pen.measureText(finest).width + 24)) / width);
		const decade = 10 ** Math.floor(Math.log10(least));
		const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
		pen.fillStyle = colour('muted');
		for (let time = Math.ceil(view.from / step) * step; time <= view.to; time += step) {
			const x = Math.round(view.xAt(time, width));
			pen.fillRect(x, height - 14, 1, 14);
			if (x + 4 + pen.measureText(formatTime(time, step)).width < width) pen.fillText(formatTime(time, step), x + 4, height - 9);
		}
	};
}

class Tracks {
	/** @param {View} view @param {Notice[]} marks @param {(gap: Notice) => string} explainGap */
	constructor(view, marks, explainGap) {
		this.view = view;
		this.marks = marks;
		this.explainGap = explainGap;
		/** @type {Map<Element, TrackRow>} by node, in the order of the page */
		this.rows = new Map();
		/** @type {?{row: TrackRow, reading: Reading, time: number}} */
		this.selected = null;
		/** @type {?{row: TrackRow, x: number}} */
		this.drag = null;
		this.band = element('div', 'band');
		this.band.hidden = true;
		this.inspector = new Inspector(() => this.deselect());
		this.node = element('div', 'tracks', this.band);
		this.reset = button('Reset zoom', () => view.reset());
		this.controls = element('div', 'controls',
			button('\u2190', () => view.pan(-0.5), 'Earlier'), button('\u2192', () => view.pan(0.5), 'Later'),
			button('+', () => this.scale(0.5), 'Zoom in'), button('\u2212', () => this.scale(2), 'Zoom out'), this.reset);
		this.nearness = new IntersectionObserver((entries) => this.noteNearness(entries), {rootMargin: '400px'});
		/** @type {TrackRow} */
		this.axis = this.makeRow({name: '', summary: '', height: 20, gaps: [], paint: axisPainter(view),
			read: (time, step) => ({from: time, to: time, lines: [formatTime(time, step)]})});
		this.axis.node.classList.add('axis');
		if (view.timed) this.node.append(this.axis.node);

		view.listeners.push(() => this.draw());
		addEventListener('keydown', (event) => event.key === 'Escape' && this.drag && (this.endDrag(), event.stopPropagation()), true);
		addEventListener('beforeprint', () => this.rows.forEach((row) => this.paint(row)));
		matchMedia(DARK_MEDIA).addEventListener('change', () => this.draw());
		new ResizeObserver(() => this.outerWidth !== this.node.clientWidth && this.draw()).observe(this.node);
		this.outerWidth = 0;
		/** Of every canvas. Asking each in turn while painting would lay the page out again and again. */
		this.width = 0;
	}

	/** @param {Track} track @returns {TrackRow} */
	makeRow(track) {
		const canvas = element('canvas', '');
		const [name, summary] = [element('span', 'name', track.name), element('span', 'summary', track.summary)];
		const row = {track, canvas, node: element('div', 'track', name, canvas, summary), isStale: true, isNear: false};
		name.title = visible(track.name);
		summary.title = visible(track.summary);
		canvas.style.height = `${track.height}px`;
		this.listenToPointer(row);
		return row;
	}

	/** @param {Track} track */
	add(track) {
		const row = this.makeRow(track);
		row.node.tabIndex = this.rows.size ? -1 : 0;
		row.node.setAttribute('role', 'group');
		row.node.ariaLabel = visible(`${track.name}: ${track.summary}`);
		row.node.addEventListener('focus', () => this.rows.forEach(({node}) => (node.tabIndex = node === row.node ? 0 : -1)));
		this.listenToKeys(row);
		this.rows.set(row.node, row);
		this.node.append(row.node);
		this.nearness.observe(row.node);
		return row;
	}

	/** @param {string} text */
	addHeading(text) {
		return this.node.appendChild(element('h3', '', text));
	}

	shownRows() {
		return [...this.rows.values()].filter((row) => !row.node.hidden);
	}

	/** What the track has there, with the marks and gaps.
	 * @param {TrackRow} row @param {number} time @param {number} [depth] @returns {Reading} */
	read({track}, time, depth = 1) {
		const step = this.view.length / this.width;
		/** @param {Notice[]} notices */
		const near = (notices) => notices.filter((notice) => notice.from_ns <= time + 3 * step && notice.to_ns >= time - 3 * step);
		const absence = track.gaps.find((gap) => !gap.partial && gap.from_ns <= time && gap.to_ns >= time);
		const reading = absence ? {from: time, to: time, lines: [`${track.name}${this.view.at(time, step)}: not recorded`]} : track.read(time, step, depth);
		const notes = [...near(track.gaps).map(this.explainGap), ...near(this.marks).map((mark) => `Mark: ${mark.text}`)];
		return {...reading, lines: [...new Set([...reading.lines, ...notes.slice(0, 4)])]};
	}

	/** @param {TrackRow} row @param {Reading} reading @param {number} [time] within it */
	select(row, reading, time = (reading.from + reading.to) / 2) {
		const {view} = this;
		const previous = this.selected?.row;
		const zoom = reading.to > reading.from ? [button('Zoom to it', () => this.zoomToSelected())] : [];
		const details = reading.details?.() ?? [];
		const actions = details.filter((node) => node instanceof HTMLButtonElement);

		this.selected = {row, reading, time};
		this.inspector.show(reading.lines, [element('div', 'actions', ...actions, ...zoom), ...details.filter((node) => !(node instanceof HTMLButtonElement))]);
		if (reading.to < view.from || reading.from > view.to) view.show(time, view.length);
		if (previous) this.paint(previous);
		this.paint(row);
		row.node.focus({preventScroll: true});
		this.inspector.uncover(row.node);
	}

	deselect() {
		const row = this.selected?.row;
		this.selected = null;
		this.inspector.hide();
		if (!row) return;
		this.paint(row);
		row.node.focus({preventScroll: true});
	}

	/** The time that the keys start from. */
	cursor() {
		const {from, to} = this.view;
		const time = this.selected?.time ?? -1;
		return time >= from && time <= to ? time : (from + to) / 2;
	}

	/** @param {number} factor */
	scale(factor) {
		this.view.scale(factor, this.cursor());
	}

	zoomToSelected() {
		const {from = 0, to = 0} = this.selected?.reading ?? {};
		if (to > from) this.view.show((from + to) / 2, 1.5 * (to - from));
		else this.scale(0.25);
	}

	/** @param {TrackRow} row @param {number} direction */
	moveAlong(row, direction) {
		const {view} = this;
		const current = this.selected?.row === row ? this.selected.reading : null;
		const time = current ? clamp(this.cursor() + (direction * view.length) / KEY_STEPS, view.begin, view.end) : this.cursor();
		const next = current && row.track.next?.(current, direction);
		if (next) this.select(row, next);
		else this.select(row, this.read(row, time), time);
	}

	/** @param {TrackRow} row @param {number} by rows */
	moveAcross(row, by) {
		const rows = this.shownRows();
		const next = rows[clamp(rows.indexOf(row) + by, 0, rows.length - 1)];
		this.select(next, this.read(next, this.cursor()), this.cursor());
	}

	/** @param {TrackRow} row */
	listenToKeys(row) {
		const {view} = this;
		const enter = () => (this.selected?.row === row ? this.zoomToSelected() : this.moveAcross(row, 0));
		onKeys(row.node, {
			ArrowLeft: (event) => (event.shiftKey ? view.pan(-0.25) : this.moveAlong(row, -1)),
			ArrowRight: (event) => (event.shiftKey ? view.pan(0.25) : this.moveAlong(row, 1)),
			ArrowUp: () => this.moveAcross(row, -1),
			ArrowDown: () => this.moveAcross(row, 1),
			PageUp: () => this.moveAcross(row, -20),
			PageDown: () => this.moveAcross(row, 20),
			Home: () => this.moveAcross(row, -Infinity),
			End: () => this.moveAcross(row, Infinity),
			Enter: enter,
			' ': enter,
			'+': () => this.scale(0.5),
			'=': () => this.scale(0.5),
			'-': () => this.scale(2),
			0: () => view.reset(),
			h: () => this.selected?.reading.follow?.(),
			Escape: () => (this.selected ? this.deselect() : view.reset()),
		});
	}

	endDrag() {
		this.drag = null;
		this.band.hidden = true;
	}

	/** @param {TrackRow} row */
	listenToPointer(row) {
		const {canvas} = row;
		/** @param {MouseEvent} event */
		const xOf = (event) => clamp(event.clientX - canvas.getBoundingClientRect().left, 0, canvas.clientWidth);
		/** @param {MouseEvent} event */
		const timeOf = (event) => this.view.timeAt(xOf(event), canvas.clientWidth);
		/** @param {MouseEvent} event */
		const readAt = (event) => this.read(row, timeOf(event), event.offsetY / canvas.clientHeight);

		explainOnHover(canvas, (event) => (this.drag ? [] : readAt(event).lines));
		canvas.addEventListener('pointerdown', (event) => {
			if (event.button !== 0) return;
			this.drag = {row, x: xOf(event)};
			canvas.setPointerCapture(event.pointerId);
		});
		canvas.addEventListener('pointermove', (event) => {
			if (this.drag?.row !== row) return;
			const offset = canvas.getBoundingClientRect().left - this.node.getBoundingClientRect().left;
			const width = Math.abs(xOf(event) - this.drag.x);
			this.band.hidden = width <= CLICK_SLACK_PX;
			this.band.style.left = `${offset + Math.min(this.drag.x, xOf(event))}px`;
			this.band.style.width = `${width}px`;
		});
		canvas.addEventListener('pointercancel', () => this.endDrag());
		canvas.addEventListener('pointerup', (event) => {
			if (this.drag?.row !== row) return;
			const {x} = this.drag;
			const anchor = this.view.timeAt(x, canvas.clientWidth);
			this.endDrag();
			if (Math.abs(xOf(event) - x) > CLICK_SLACK_PX) this.view.show((anchor + timeOf(event)) / 2, Math.abs(timeOf(event) - anchor));
			else if (row !== this.axis) this.select(row, readAt(event), timeOf(event));
		});
		// A tap ends in a click, on whatever the inspector has put under the finger by then.
		canvas.addEventListener('touchend', (event) => event.cancelable && event.preventDefault());
		canvas.addEventListener('wheel', (event) => {
			if (!event.ctrlKey) return;
			event.preventDefault();
			this.view.scale(2 ** clamp(event.deltaY / 200, -1, 1), timeOf(event));
		}, {passive: false});
	}

	/** @param {IntersectionObserverEntry[]} entries */
	noteNearness(entries) {
		for (const {target, isIntersecting} of entries) {
			const row = this.rows.get(target);
			if (row) row.isNear = isIntersecting;
			if (row?.isNear && row.isStale) this.paint(row);
		}
	}

	/** @param {TrackRow} row */
	paint(row) {
		const {canvas, track} = row;
		const {view} = this;
		const [width, height, scale] = [this.width, track.height, Math.ceil(devicePixelRatio)];
		const pen = canvas.getContext('2d');
		if (!pen || !width) return;
		row.isStale = false;
		canvas.width = width * scale;
		canvas.height = height * scale;
		pen.scale(scale, scale);
		track.paint(pen, width, height);
		paintGaps(pen, view, track.gaps, width, height);
		pen.fillStyle = colour('mark');
		pen.globalAlpha = this.marks.length > 20 ? 0.25 : 0.8;
		if (row !== this.axis) for (const mark of this.marks) pen.fillRect(view.xAt(mark.from_ns, width), 0, 1, height);
		pen.globalAlpha = 1;
		if (this.selected?.row !== row) return;
		const [left, right] = [this.selected.reading.from, this.selected.reading.to].map((time) => view.xAt(time, width));
		pen.strokeStyle = colour('accent');
		pen.lineWidth = 2;
		pen.strokeRect(left - 1, 1, right - left + 2, height - 2);
	}

	draw() {
		const rows = this.shownRows();
		this.outerWidth = this.node.clientWidth;
		this.width = (rows[0] ?? this.axis).canvas.clientWidth;
		setUsable(this.reset, !this.view.isWhole);
		this.paint(this.axis);
		rows.forEach((row, at) => (at < EAGER_ROWS || row.isNear ? this.paint(row) : (row.isStale = true)));
		if (rows.length && !rows.some((row) => row.node.tabIndex === 0)) rows[0].node.tabIndex = 0;
	}
}
