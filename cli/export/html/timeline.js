// The timeline: marks, what is missing, a lane for each thread and the live heap; and the search for a finding's
// evidence among the lanes.

/**
 * @typedef {object} TimelineData
 * @property {number} from_ns
 * @property {number} to_ns
 * @property {number} cell_ns
 * @property {string} digits
 * @property {number} threads how many there are, of which the most important have lanes
 * @property {LaneData[]} lanes the most important first
 * @property {number[][]} activities two texts, what it is and its object, and a stack
 * @property {string[]} texts
 * @property {number[][]} stacks the text of its place, then its frames
 * @property {Frame[]} frames
 * @property {number} heap_cell_ns
 * @property {number[]} heap the most live bytes in each cell; empty without heap events
 * @property {Chart[]} charts
 * @property {number} processes how many could have charts
 * @property {Notice[]} marks
 * @property {Notice[]} gaps
 *
 * @typedef {object} Clue what to look for in the lanes
 * @property {string} title
 * @property {?number} [tid] the thread to prefer
 * @property {number} [state] RUNNING for time on a CPU, another state, or none for any wait
 * @property {?string} [object]
 * @property {?string} [name] of a function
 * @property {string[]} [stack] the texts of its frames
 */

const LANES_AT_FIRST = 24;
const COMPARED_FRAMES = 16;
/** About what a CPU sample stands for. It only ranks bars. */
const SAMPLE_NS = 1e7;

/** What the timeline and the charts have in common: the view, and how gaps are told. */
class TimeBase {
	/** @param {PageData} data */
	constructor({timeline, capture, coverage}) {
		this.data = timeline;
		this.coverage = coverage;
		this.view = new View(timeline.from_ns, timeline.to_ns, capture.timed);
	}

	newTracks() {
		return new Tracks(this.view, this.data.marks, (gap) => this.explainGap(gap));
	}

	/** @param {Notice[]} gaps */
	subjectsOf(gaps) {
		return subjectsOf(this.coverage.filter((zone) => gaps.some((gap) => zone.bit & (gap.zones ?? 0))), this.coverage);
	}

	/** @param {Notice} gap */
	explainGap(gap) {
		const subjects = capitalised(this.subjectsOf([gap]));
		if (gap.cause === 'losing events') return `${subjects} are incomplete here: ${gap.text}.`;
		if (gap.cause === 'not attached') return `${subjects} are missing here for process ${gap.pid}${gap.text.replace(/^[^:]*/, '')}.`;
		return `${subjects} are missing here: ${GAP_REASONS[gap.cause ?? ''] ?? gap.text}.`;
	}

	/** The gaps in a zone's events. Without a pid, that of one process takes only a part of them.
	 * @param {string} zone @param {number} [pid] */
	gapsOf(zone, pid) {
		const bit = this.coverage.find((item) => item.zone === zone)?.bit ?? 0;
		return this.data.gaps.filter((gap) => bit & (gap.zones ?? 0) && (!gap.pid || !pid || gap.pid === pid))
			.map((gap) => (gap.pid && !pid ? {...gap, partial: true} : gap));
	}
}

/** A row of marks or gaps, with their texts where there is room.
 * @param {View} view @param {string} name @param {string} summary @param {Notice[]} given
 * @param {(notice: Notice) => string} label @param {(notice: Notice) => string} explain @returns {Track} */
function noticeTrack(view, name, summary, given, label, explain) {
	const notices = [...given].sort((a, b) => a.from_ns - b.from_ns);
	/** @param {number} from @param {number} to */
	const within = (from, to) => notices.filter((notice) => notice.from_ns <= to && notice.to_ns >= from);
	/** @param {Notice[]} found @param {number} step @returns {Reading} */
	const reading = (found, step) => ({
		from: found[0].from_ns,
		to: found[0].to_ns,
		lines: [`${name}${view.at(found[0].from_ns, step)}${view.timed && found[0].to_ns > found[0].from_ns ? `, for ${formatDuration(found[0].to_ns - found[0].from_ns)}` : ''}`,
			...new Set(found.slice(0, 6).map(explain))],
	});

	return {
		name, summary, height: 18, gaps: [],
		paint(pen, width, height) {
			const shown = within(view.from, view.to);
			paintGaps(pen, view, shown.filter((notice) => notice.zones), width, height);
			setFont(pen);
			shown.forEach((notice, at) => {
				const left = Math.max(0, view.xAt(notice.from_ns, width));
				const right = Math.min(width, view.xAt(shown[at + 1]?.from_ns ?? view.to, width));
				pen.fillStyle = colour('mark');
				if (!notice.zones) pen.fillRect(left - 1, 0, Math.max(3, view.xAt(notice.to_ns, width) - left), height);
				pen.fillStyle = colour('text');
				writeWithin(pen, label(notice), left + 6, right - 2, height / 2 + 1);
			});
		},
		read(time, step) {
			const found = within(time - 6 * step, time + 6 * step);
			return found.length ? reading(found, step) : {from: time, to: time, lines: [`${name}${view.at(time, step)}: none`]};
		},
		next(after, direction) {
			const notice = (direction > 0 ? notices : [...notices].reverse()).find(({from_ns}) => (from_ns - after.from) * direction > 0);
			return notice ? reading(notices.filter(({from_ns}) => from_ns === notice.from_ns), view.length / 1000) : after;
		},
	};
}

class Timeline {
	/** @param {TimeBase} base */
	constructor(base) {
		const {data, view} = base;
		const hasStates = base.coverage.some(({zone, share}) => zone === 'sched' && share > 0);
		this.base = base;
		this.data = data;
		this.view = view;
		this.tracks = base.newTracks();
		/** @type {Activity[]} */
		this.activities = [];
		/** @type {Set<Bar>} */
		this.highlighted = new Set();
		/** @type {Lane[]} */
		this.lanes = data.lanes.map((lane) => new Lane(lane, this, base.gapsOf(hasStates ? 'sched' : 'lockwait', lane.pid), data.lanes.length > 12 ? 20 : 24));
		/** @type {Set<Lane>} */
		this.wanted = new Set(this.lanes.length > 1.5 * LANES_AT_FIRST ? this.lanes.slice(0, LANES_AT_FIRST) : this.lanes);
		/** @type {Map<Lane, TrackRow>} */
		this.rows = new Map();
		/** @type {Map<number, HTMLElement>} by pid */
		this.headings = new Map();
		this.filter = searchBox('Find threads', () => this.arrange());
		this.more = button('', () => this.showAll());
		this.status = element('p', 'status');
		this.status.hidden = true;

		this.addNotices();
		this.addLanes();
		this.heapRow = data.heap.length ? this.tracks.add(heapTrack(base)) : null;
	}

	/** @param {number} number @returns {Activity} */
	activity(number) {
		const {activities, texts, stacks, frames} = this.data;
		const [text, object, stack] = activities[number];
		return (this.activities[number] ??= {text: texts[text], object: texts[object], place: texts[stacks[stack][0]],
			frames: stacks[stack].slice(1).map((frame) => frames[frame])});
	}

	addNotices() {
		const {base, view, data: {marks, gaps}} = this;
		/** @param {Notice} gap */
		const rowOf = ({cause}) => (cause === 'losing events' ? 'Events lost' : cause === 'sampled in bursts' ? 'Only sampled' : 'Not recorded');

		if (marks.length) this.tracks.add(noticeTrack(view, 'Marks', '', marks, (mark) => mark.text, (mark) => `Mark: ${mark.text}`));
		for (const name of new Set(gaps.map(rowOf))) {
			const own = gaps.filter((gap) => rowOf(gap) === name);
			this.tracks.add(noticeTrack(view, name, base.subjectsOf(own).replace(/^events$/, ''), own, () => '', (gap) => base.explainGap(gap)));
		}
	}

	addLanes() {
		const lanes = [...this.lanes].sort(({data: a}, {data: b}) => Number(a.peer) - Number(b.peer) || a.pid - b.pid || a.tid - b.tid);
		const processes = new Set(lanes.map(({data}) => data.pid)).size;

		for (const lane of lanes) {
			const {process, pid, peer} = lane.data;
			// Where most processes have one thread, headings would only repeat the lanes' names.
			if (processes > 1 && (processes <= lanes.length / 2 || processes <= 3) && !this.headings.has(pid))
				this.headings.set(pid, this.tracks.addHeading(`Process ${process}/${pid}${peer ? ', a peer of the program' : ''}`));
			this.rows.set(lane, this.tracks.add(lane));
		}
	}

	/** Shows the lanes that the search matches, or else those that are wanted. */
	arrange() {
		const text = this.filter.value.trim().toLowerCase();
		const shown = this.lanes.filter((lane) =>
			(text ? visible(`${lane.name} ${lane.data.process}/${lane.data.pid}`).toLowerCase().includes(text) : this.wanted.has(lane)));
		const [lanes, processes] = [new Set(shown), new Set(shown.map(({data}) => data.pid))];

		this.rows.forEach(({node}, lane) => (node.hidden = !lanes.has(lane)));
		this.headings.forEach((node, pid) => (node.hidden = !processes.has(pid)));
		this.more.hidden = shown.length === this.lanes.length;
		this.more.textContent = `Show all ${formatCount(this.lanes.length)} threads (${formatCount(shown.length)} ${text ? 'match' : 'are shown'})`;
		this.tracks.draw();
	}

	showAll() {
		const first = [...this.rows.values()].find(({node}) => node.hidden);
		this.wanted = new Set(this.lanes);
		this.filter.value = '';
		this.arrange();
		first?.node.focus();
	}

	section() {
		const {lanes, gaps, marks, threads} = this.data;
		const keys = STATES.filter((_, state) => lanes.some((lane) => lane.state_ns[state] > 0 || (state === RUNNING && lane.sampled)));
		const node = section('timeline', 'Timeline', ...(lanes.length > LANES_AT_FIRST ? [this.filter] : []), this.tracks.controls);

		if (lanes.some((lane) => lane.bars.some((bar) => bar[4] & BAR_HOLD))) keys.push({name: 'hold', label: 'holds a lock that others wait for'});
		if (gaps.length) keys.push({name: 'gap', label: 'events missing, or only sampled'});
		if (marks.length) keys.push({name: 'mark', label: 'mark'});
		node.append(
			instructions(`${lanes.length ? 'Each thread has a row. ' : ''}${this.view.timed ? '' : 'Events are in order, not to scale. '}` +
				'Click or tap a bar for its details; drag across to zoom.',
			'arrows move, Enter zooms to the bar, + and \u2212 zoom, 0 resets, h goes to the holder.'),
			legend(keys), this.status, this.tracks.node, this.more,
			smallPrint(threads > lanes.length ? [`The page has the ${formatCount(lanes.length)} busiest of ${formatCount(threads)} threads.`] : []),
			this.tracks.inspector.node);
		return node;
	}

	/** @param {Lane} lane @param {Bar | number} what a bar, or a time */
	select(lane, what) {
		const row = this.rows.get(lane);
		if (!row) return;
		if (row.node.hidden) {
			this.wanted.add(lane);
			this.filter.value = '';
			this.arrange();
		}
		this.tracks.select(row, typeof what === 'number' ? this.tracks.read(row, what) : lane.readBar(what));
	}

	/** @param {Clue} clue @param {Activity} activity */
	static fits({object, name, stack, state}, activity) {
		const frames = activity.frames.filter(([, , kind]) => kind !== 'kernel');
		if (state === RUNNING) return !name || frames.some(([text]) => text === name);
		if (object && activity.object === object) return true;
		if (!object && name && !stack) return frames.some(([text]) => text === name);
		return !!stack?.length && stack.slice(0, COMPARED_FRAMES).every((text, at) => frames[at] && text.startsWith(frames[at][0].replace(/\.\.\.$/, '')));
	}

	/** How much of the bar is evidence.
	 * @param {Clue} clue @param {Lane} lane @param {Bar} bar */
	static weigh(clue, lane, bar) {
		if (isHold(bar) || isRun(bar) !== (clue.state === RUNNING)) return 0;
		if (!isRun(bar)) return (clue.state === NO_CPU ? bar.state === NO_CPU : Timeline.fits(clue, bar.activity)) ? bar.to - bar.from : 0;
		const samples = lane.samplesIn(bar);
		const fitting = samples.filter((sample) => Timeline.fits(clue, sample)).length;
		if (!clue.name && bar.state === RUNNING) return bar.to - bar.from;
		return fitting >= samples.length / 2 ? Math.min(bar.to - bar.from, fitting * Math.max(SAMPLE_NS, lane.timeline.data.cell_ns)) : 0;
	}

	/** The time of a cell that fits, for evidence that is all in stretches too short to have bars.
	 * @param {Clue} clue @param {Lane} lane */
	findInCells(clue, lane) {
		const numbers = clue.state === RUNNING ? lane.cells.samples : lane.cells.waits;
		const cell = numbers.findIndex((number) => number > 0 && Timeline.fits(clue, this.activity(number)));
		return this.data.from_ns + (cell < 0 ? (this.data.to_ns - this.data.from_ns) / 2 : (cell + 0.5) * this.data.cell_ns);
	}

	/** Highlights the bars that fit, and selects the longest.
	 * @param {Clue} clue */
	showEvidence(clue) {
		const own = this.lanes.find(({data}) => data.tid === clue.tid);
		const found = this.lanes.flatMap((lane) => lane.bars.map((bar) => ({lane, bar, weight: Timeline.weigh(clue, lane, bar)}))).filter(({weight}) => weight);
		const top = best(found, ({lane, weight}) => (lane === own ? weight : 0)) ?? best(found, ({weight}) => weight);
		const lane = top?.lane ?? own ?? this.lanes[0];

		this.highlighted = new Set(found.map(({bar}) => bar));
		this.status.hidden = false;
		this.status.replaceChildren(
			element('span', '', `${clue.title}: ${found.length ? `${counted(found.length, 'bar')} highlighted` : `no single bar shows it; ${lane.name} is selected`}. `),
			button('Clear', () => this.clearEvidence()));
		for (const each of [lane, top?.bar.other?.lane]) if (each) this.wanted.add(each);
		this.filter.value = '';
		if (top) this.view.show((top.bar.from + top.bar.to) / 2, 12 * (top.bar.to - top.bar.from));
		else this.view.reset();
		this.arrange();
		goTo('timeline');
		this.select(lane, top?.bar ?? this.findInCells(clue, lane));
	}

	clearEvidence() {
		this.highlighted.clear();
		this.status.hidden = true;
		this.view.reset();
		this.tracks.deselect();
	}

	/** Selects the live heap at its peak. */
	showHeap() {
		const {heap, heap_cell_ns, from_ns} = this.data;
		this.view.reset();
		goTo('timeline');
		if (this.heapRow) this.tracks.select(this.heapRow, this.tracks.read(this.heapRow, from_ns + heap.indexOf(Math.max(...heap)) * heap_cell_ns));
	}
}
