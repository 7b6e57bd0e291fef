// One thread's lane of the timeline: what it did, stretch by stretch, and the locks that it held.

/**
 * @typedef {object} LaneData
 * @property {string} name
 * @property {string} process
 * @property {number} tid
 * @property {number} pid
 * @property {boolean} peer it is no part of the target, but at the other end of its waits
 * @property {boolean} sampled
 * @property {number} running_ns
 * @property {number[]} state_ns by state, as recorded
 * @property {number[][]} bars its longest stretches, by their beginning: the time since the last one began, length,
 *           state, activity, flags and weight. With an other end: the text of its name, its lane from 1, its
 *           percentage of the time, and its activity and state.
 * @property {string} cells the rest of its time. For each cell, digits of base 64: a share from 0 to 63 for each state,
 *           one for the time of its CPU samples and one for its holds; three for the activity that it mostly waited
 *           in, and three for that of the samples. "." repeats a cell.
 *
 * @typedef {{text: string, object: string, place: string, frames: Frame[]}} Activity
 * @typedef {{name: string, lane?: Lane, percent: number, activity: Activity, state: number}} OtherEnd
 * @typedef {{from: number, to: number, state: number, activity: Activity, flags: number, weight: number, other?: OtherEnd}} Bar
 *
 * @typedef {object} Cells
 * @property {Float32Array} shares of each state in each cell
 * @property {Float32Array} free the share that bars leave
 * @property {Float32Array} sampled
 * @property {Float32Array} held
 * @property {Uint16Array} waits
 * @property {Uint16Array} samples
 */

const [BAR_BEGAN_EARLIER, BAR_ENDED_LATER, BAR_HOLD, BAR_EXACT] = [1, 2, 4, 8];
const CELL_FULL = 63;
/** A hold is a strip along the top of a lane. */
const HOLD_DEPTH = 0.32;
/** The keys pass over narrower bars. */
const REACHABLE_PX = 2;

/** @param {Bar} bar */
const isHold = (bar) => (bar.flags & BAR_HOLD) !== 0;
/** @param {Bar} bar */
const isRun = (bar) => bar.state === RUNNING || bar.state === BUSY;
/** @param {{from: number, to: number}} a @param {{from: number, to: number}} b */
const overlap = (a, b) => Math.max(0, Math.min(a.to, b.to) - Math.max(a.from, b.from));

/** "sleeping in flush < main"
 * @param {number} state @param {Activity} activity */
function doingText(state, {text, place}) {
	const what = state === RUNNING || state === SLEEP || state === NO_CPU || !text ? STATES[state].label : `${state === IDLE ? 'idle, in' : 'blocked on'} ${text}`;
	return place ? `${what} in ${place}` : what;
}

/** Adds the part of each slot that the stretch covers.
 * @param {Bar} bar @param {number} begin @param {number} step @param {number} count of slots
 * @param {(slot: number, part: number) => void} add */
function spread(bar, begin, step, count, add) {
	const [left, right] = [Math.max(0, (bar.from - begin) / step), Math.min(count, (bar.to - begin) / step)];
	for (let slot = Math.floor(left); slot < right; slot++) add(slot, Math.min(right, slot + 1) - Math.max(left, slot));
}

/** @implements {Track} */
class Lane {
	/** @param {LaneData} data @param {Timeline} timeline @param {Notice[]} gaps @param {number} height */
	constructor(data, timeline, gaps, height) {
		this.data = data;
		this.timeline = timeline;
		this.name = data.name;
		this.gaps = gaps;
		this.height = height;
		this.summary = this.summarise();
		/** @type {Bar[] | undefined} */
		this.decodedBars = undefined;
		/** @type {Cells | undefined} */
		this.decodedCells = undefined;
	}

	summarise() {
		const {state_ns: times, running_ns, sampled, peer} = this.data;
		const life = times.reduce((sum, ns) => sum + ns, 0);
		const wait = best([NO_CPU, LOCK, DISK, PEER, SLEEP, OTHER], (state) => times[state]);
		const words = {[NO_CPU]: 'no CPU', [LOCK]: 'on locks', [DISK]: 'on disk', [PEER]: 'on peers', [SLEEP]: 'asleep', [OTHER]: 'held up'};
		return [
			sampled && peer ? 'waits sampled' : `${formatShare(Math.min(1, running_ns / life))} running`,
			wait && times[wait] >= life / 100 ? `${sampled ? '\u2265' : ''}${formatShare(times[wait] / life)} ${words[wait]}` : '',
		].filter(Boolean).join(', ');
	}

	/** @returns {Bar[]} */
	get bars() {
		const {timeline} = this;
		let from = timeline.data.from_ns;
		return (this.decodedBars ??= this.data.bars.map(([after, length, state, activity, flags, weight, ...other]) => ({
			from: (from += after),
			to: from + length,
			state,
			activity: timeline.activity(activity),
			flags,
			weight,
			other: other.length ? {name: timeline.data.texts[other[0]] || 'another thread', lane: timeline.lanes[other[1] - 1],
				percent: other[2], activity: timeline.activity(other[3]), state: other[4]} : undefined,
		})));
	}

	/** @returns {Cells} */
	get cells() {
		return (this.decodedCells ??= this.decodeCells());
	}

	decodeCells() {
		const {from_ns, to_ns, cell_ns, digits} = this.timeline.data;
		const count = Math.floor((to_ns - from_ns) / cell_ns) + 1;
		const text = this.data.cells;
		const cells = {shares: new Float32Array(count * STATES.length), free: new Float32Array(count).fill(1),
			sampled: new Float32Array(count), held: new Float32Array(count), waits: new Uint16Array(count), samples: new Uint16Array(count)};
		/** @type {number[]} */
		let values = [];
		/** @param {number} at */
		const number = (at) => values[at] * 4096 + values[at + 1] * 64 + values[at + 2];

		for (let cell = 0, at = 0; cell < count; cell++) {
			if (text[at] === '.') at++;
			else values = [...text.slice(at, (at += STATES.length + 8))].map((digit) => digits.indexOf(digit));
			for (let state = 0; state < STATES.length; state++) cells.shares[cell * STATES.length + state] = values[state] / CELL_FULL;
			cells.sampled[cell] = values[STATES.length] / CELL_FULL;
			cells.held[cell] = values[STATES.length + 1] / CELL_FULL;
			cells.waits[cell] = number(STATES.length + 2);
			cells.samples[cell] = number(STATES.length + 5);
		}
		for (const bar of this.bars) if (!isHold(bar)) spread(bar, from_ns, cell_ns, count, (cell, part) => (cells.free[cell] -= part));
		return cells;
	}

	/** @param {number} from @param {number} to @returns {[first: number, end: number]} */
	cellsIn(from, to) {
		const {from_ns, cell_ns} = this.timeline.data;
		const first = clamp(Math.floor((from - from_ns) / cell_ns), 0, this.cells.free.length - 1);
		return [first, clamp(Math.ceil((to - from_ns) / cell_ns), first + 1, this.cells.free.length)];
	}

	/** @param {Float32Array} values of each cell @param {number} from @param {number} length */
	mean(values, from, length) {
		const [first, end] = this.cellsIn(from, from + length);
		let sum = 0;
		for (let cell = first; cell < end; cell++) sum += values[cell];
		return sum / (end - first);
	}

	/** Each state's share of each of `count` columns of time. The bars are exact, and the cells fill what they leave.
	 * @param {number} from @param {number} step @param {number} count */
	columns(from, step, count) {
		const states = STATES.length;
		const shares = new Float32Array(count * states);
		const open = new Float32Array(count).fill(1);
		const {cells} = this;

		for (const bar of this.bars)
			if (!isHold(bar)) spread(bar, from, step, count, (x, part) => {
				shares[x * states + bar.state] += part;
				open[x] -= part;
			});
		const rest = new Float32Array(states);
		for (let x = 0; x < count; x++) {
			if (open[x] < 0.01) continue;
			const [first, end] = this.cellsIn(from + x * step, from + (x + 1) * step);
			let [free, used] = [0, 0];
			rest.fill(0);
			for (let cell = first; cell < end; cell++) {
				free += cells.free[cell];
				for (let state = 0; state < states; state++) {
					rest[state] += cells.shares[cell * states + state];
					used += cells.shares[cell * states + state];
				}
			}
			for (let state = 0; used && state < states; state++) shares[x * states + state] += (rest[state] / Math.max(free, used)) * open[x];
		}
		return this.withSamples(shares, from, step);
	}

	/** Between sampled waits, CPU samples tell how much of the time the thread ran.
	 * @param {Float32Array} shares of columns @param {number} from @param {number} step */
	withSamples(shares, from, step) {
		for (let at = 0, x = 0; at < shares.length; at += STATES.length, x++) {
			if (!shares[at + BUSY]) continue;
			const running = clamp(this.mean(this.cells.sampled, from + x * step, step) - shares[at + RUNNING], 0, shares[at + BUSY]);
			shares[at + RUNNING] += running;
			shares[at + BUSY] -= running;
		}
		return shares;
	}

	/** @type {Track['paint']} */
	paint(pen, width, height) {
		const {view, highlighted} = this.timeline;
		const shares = this.columns(view.from, view.length / width, width);
		const tops = new Float32Array(width).fill(height);
		const inView = this.bars.filter((bar) => bar.to > view.from && bar.from < view.to);
		/** @param {Bar} bar */
		const edges = (bar) => [Math.max(0, view.xAt(bar.from, width)), Math.min(width, view.xAt(bar.to, width))];

		STATES.forEach(({name}, state) => {
			pen.fillStyle = colour(name);
			for (let x = 0, end = 1; x < width; x = end++) {
				const share = shares[x * STATES.length + state];
				if (share < 0.005) continue;
				while (end < width && tops[end] === tops[x] && shares[end * STATES.length + state] === share) end++;
				tops.fill(tops[x] - share * height, x, end);
				pen.fillRect(x, tops[x], end - x, share * height);
			}
		});
		this.paintLabels(pen, inView, edges, height);
		if (highlighted.size) this.paintHighlights(pen, inView.filter((bar) => highlighted.has(bar)), edges, width, height);

		const depth = Math.round(height * HOLD_DEPTH);
		pen.fillStyle = colour('hold');
		for (const [left, right] of inView.filter(isHold).map(edges)) pen.fillRect(left, 0, right - left, depth);
		if (!this.cells.held.some(Boolean)) return;
		for (let x = 0; x < width; x++) pen.fillRect(x, 0, 1, depth * this.mean(this.cells.held, view.timeAt(x, width), view.length / width));
	}

	/** Dims all else. A bar that is pale itself is underlined too.
	 * @param {CanvasRenderingContext2D} pen @param {Bar[]} bars @param {(bar: Bar) => number[]} edges
	 * @param {number} width @param {number} height */
	paintHighlights(pen, bars, edges, width, height) {
		let x = 0;
		pen.fillStyle = colour('veil');
		for (const [left, right] of [...bars.map(edges), [width, width]]) {
			if (left > x) pen.fillRect(x, 0, left - x, height);
			x = Math.max(x, right, left + 1);
		}
		pen.fillStyle = colour('accent');
		for (const [left, right] of bars.filter(({state}) => [IDLE, SLEEP, BUSY].includes(state)).map(edges))
			pen.fillRect(left, height - 3, Math.max(1, right - left), 3);
	}

	/** @param {CanvasRenderingContext2D} pen @param {Bar[]} bars @param {(bar: Bar) => number[]} edges @param {number} height */
	paintLabels(pen, bars, edges, height) {
		const [onStrong, onPale] = [colour('card'), colour('text')];
		const holds = bars.filter(isHold);
		setFont(pen);
		for (const bar of bars) {
			const [left, right] = edges(bar);
			if (right - left < 60 || isHold(bar) || isRun(bar)) continue;
			const hold = holds.find((other) => overlap(bar, other) > (bar.to - bar.from) / 2);
			const text = bar.state === SLEEP ? 'sleeping' : bar.activity.text;
			const y = hold ? (height * (1 + HOLD_DEPTH)) / 2 + 1 : height / 2 + 1;
			pen.fillStyle = bar.state === IDLE || bar.state === SLEEP ? onPale : onStrong;
			if (!hold || !writeWithin(pen, `${text}, holding ${hold.activity.object}`, left + 5, right - 3, y)) writeWithin(pen, text, left + 5, right - 3, y);
		}
	}

	/** The activities of the CPU samples in a stretch, one for each cell that has any.
	 * @param {{from: number, to: number}} span */
	samplesIn({from, to}) {
		return [...this.cells.samples.subarray(...this.cellsIn(from, to))].filter(Boolean).map((number) => this.timeline.activity(number));
	}

	/** @param {Activity[]} activities */
	static commonest(activities) {
		/** @type {Map<string, number>} */
		const counts = new Map();
		for (const {text, place} of activities) counts.set(text + place, (counts.get(text + place) ?? 0) + 1);
		return best(activities, ({text, place}) => counts.get(text + place) ?? 0);
	}

	/** @type {Track['read']} */
	read(time, step, depth) {
		const spot = {from: time - step / 2, to: time + step / 2};
		const hold = depth <= HOLD_DEPTH && best(this.bars, (bar) => (isHold(bar) ? overlap(bar, spot) : 0));
		const bar = hold || best(this.bars, (other) => (isHold(other) ? 0 : overlap(other, spot) - step / 3));
		return bar ? this.readBar(bar) : this.readMixture(time, step);
	}

	/** Where no one stretch fills the pixel.
	 * @param {number} time @param {number} step @returns {Reading} */
	readMixture(time, step) {
		const {view, data} = this.timeline;
		const spot = {from: time - step / 2, to: time + step / 2};
		const shares = [...this.columns(spot.from, step, 1)].map((share) => Math.round(share * 100) / 100);
		const lines = shares.flatMap((share, state) => (share ? [`${formatShare(share)} ${STATES[state].label}`] : []));
		const waits = [...this.cells.waits.subarray(...this.cellsIn(spot.from, spot.to))].filter(Boolean);
		const wait = Lane.commonest(waits.map((number) => this.timeline.activity(number)));
		const sample = Lane.commonest(this.samplesIn(spot));
		const frames = (wait ?? sample)?.frames;
		const title = `${this.name}${view.at(time, step)}`;

		if (!lines.length) return {from: time, to: time, lines: [title, 'not alive, or its state is not known']};
		if (wait) lines.push(`mostly blocked on ${wait.text}${wait.place && ` in ${wait.place}`}`);
		if (this.mean(this.cells.held, spot.from, step)) lines.push('it held locks that others waited for');
		if (sample) lines.push(`sampled ${doingText(RUNNING, sample)}`);
		if (view.timed)
			lines.push(step > data.cell_ns ? 'Zoom in to tell single stretches apart.' : `Short stretches are added up over ${formatDuration(data.cell_ns)}.`);
		return {...spot, lines: [title, ...lines], details: () => (frames?.length ? [stackNode(frames)] : [])};
	}

	/** " for 20 ms, from 1.25 s"
	 * @param {Bar} bar */
	lengthText(bar) {
		const isPart = bar.flags & (BAR_BEGAN_EARLIER | BAR_ENDED_LATER) || (isHold(bar) && !(bar.flags & BAR_EXACT));
		if (!this.timeline.view.timed) return '';
		return ` for ${isPart ? 'at least ' : ''}${formatDuration(bar.to - bar.from)}, from ${formatTime(bar.from, Math.min(1e8, (bar.to - bar.from) / 10))}`;
	}

	/** @param {Bar} bar @returns {Reading} */
	readBar(bar) {
		if (isHold(bar)) return this.readHold(bar);
		const {other, state} = bar;
		const activity = (isRun(bar) && Lane.commonest(this.samplesIn(bar))) || bar.activity;
		const holds = this.bars.filter((hold) => isHold(hold) && overlap(hold, bar) > (bar.to - bar.from) / 2);
		const role = state === LOCK ? 'holder' : state === NO_CPU ? 'thread that had the CPU' : 'other end';
		const follow = other?.lane && (() => other.lane?.showCause(bar));
		const lines = [`${this.name}: ${STATES[state].label}${this.lengthText(bar)}`];

		if (!isRun(bar) && activity.text && activity.text !== STATES[state].label) lines.push(`${state === NO_CPU ? '' : 'on '}${activity.text}`);
		if (activity.place) lines.push(`${isRun(bar) ? 'sampled mostly ' : ''}in ${activity.place}`);
		if (state === BUSY) lines.push(`by CPU samples, running for about ${formatShare(this.columns(bar.from, bar.to - bar.from, 1)[RUNNING])} of it`);
		if (other) {
			const verb = state === LOCK ? 'held by' : state === NO_CPU ? 'the CPU went to' : state === IDLE ? 'woken by' : 'waiting for';
			lines.push(`${verb} ${other.name}${other.percent < 100 ? ` for ${other.percent}% of that time` : ''}`);
			if (other.activity.text) lines.push(`which was ${doingText(other.state, other.activity)}`);
		} else if (state === LOCK) {
			lines.push('its holder is not known');
		}
		lines.push(...holds.slice(0, 3).map((hold) => `while it held ${hold.activity.object}`));
		if (bar.flags & BAR_BEGAN_EARLIER) lines.push('Its beginning was not recorded.');
		if (bar.flags & BAR_ENDED_LATER) lines.push('Its end was not recorded.');
		if (bar.weight > 1) lines.push(`Short waits were sampled: this one stands for ${formatCount(bar.weight)}.`);
		return {from: bar.from, to: bar.to, lines, bar, follow, details: () => [
			...(follow ? [button(`Go to the ${role}, ${other.name}`, follow)] : []),
			...(activity.frames.length ? [stackNode(activity.frames)] : []),
		]};
	}

	/** @param {Bar} hold @returns {Reading} */
	readHold(hold) {
		const {object, place} = hold.activity;
		const doing = best(this.bars, (bar) => (isHold(bar) ? 0 : overlap(bar, hold) - (hold.to - hold.from) / 3));
		const activity = doing && ((isRun(doing) && Lane.commonest(this.samplesIn(hold))) || doing.activity);
		const lines = [`${this.name}: held ${object || 'a lock'}${this.lengthText(hold)}`];
		const waiters = this.timeline.lanes.flatMap((lane) => {
			const wait = best(lane.bars, (bar) => (bar.state === LOCK && !isHold(bar) && bar.activity.object === object ? overlap(bar, hold) : 0));
			return wait && lane !== this ? [{lane, wait}] : [];
		});

		if (doing && activity) lines.push(`meanwhile it was ${doingText(isRun(doing) && activity.place ? RUNNING : doing.state, activity)}`);
		if (place) lines.push(`released in ${place}`);
		if (waiters.length) lines.push(`${counted(waiters.length, 'thread')} waited for it`);
		if (!(hold.flags & BAR_EXACT)) lines.push('A hold is seen only while another thread waits for it.');
		const visits = waiters.slice(0, 3).map(({lane, wait}) => ({name: lane.name, visit: () => this.timeline.select(lane, wait)}));
		return {from: hold.from, to: hold.to, lines, bar: hold, follow: visits[0]?.visit, details: () => [
			...visits.map(({name, visit}) => button(`Go to the waiter ${name}`, visit)),
			...(activity?.frames.length ? [stackNode(activity.frames)] : []),
		]};
	}

	/** Selects this thread's part in another's wait: its hold of the lock, or else what it did meanwhile.
	 * @param {Bar} wait */
	showCause(wait) {
		const hold = best(this.bars, (bar) => (isHold(bar) && bar.activity.object === wait.activity.object ? overlap(bar, wait) : 0));
		this.timeline.select(this, hold ?? best(this.bars, (bar) => (isHold(bar) ? 0 : overlap(bar, wait))) ?? (wait.from + wait.to) / 2);
	}

	/** The next bar that is wide enough to see, unless the keys' own step would come to something else first.
	 * @param {Reading} after @param {number} direction */
	next(after, direction) {
		const {view} = this.timeline;
		const least = (view.length * REACHABLE_PX) / this.timeline.tracks.width;
		const bars = this.bars.filter((bar) => bar === after.bar || bar.to - bar.from >= least);
		const ordered = direction > 0 ? bars : bars.reverse();
		const bar = after.bar ? ordered[ordered.indexOf(after.bar) + 1] : ordered.find(({from}) => (from - after.from) * direction > 0);
		const edge = direction > 0 ? after.to : after.from;
		const stride = view.length / KEY_STEPS;

		if (bar && (direction > 0 ? bar.from - edge : edge - bar.to) <= stride) return this.readBar(bar);
		const time = edge + direction * stride;
		return time >= view.begin && time <= view.end ? this.read(time, least / REACHABLE_PX, 1) : after;
	}
}
