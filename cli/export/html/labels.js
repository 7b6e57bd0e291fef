// What the keys of the reports' JSON are called on the page. A time says whose it is.

/** By the path of a key, "locks.holders.wait_ns", or by any ending of that. The longest that fits is taken.
 * @type {Record<string, string>} */
const LABELS = {
	tid: 'Thread id',
	pid: 'Process id',
	p50_ns: 'Median',
	p99_ns: '99th percentile',
	max_ns: 'Longest',
	kernel_stack: 'In the kernel',
	runnable_ns: 'Waiting for a CPU',
	time_ns: 'At',
	roots: 'What the waiting came down to',
	'roots.wait_ns': 'Kept others waiting, added up',
	'other_ends.wait_ns': 'Kept others waiting, added up',
	'other_activity.wait_ns': 'Kept others waiting, added up',

	'locks.name': 'Lock',
	'locks.wait_ns': 'Waiting, all threads',
	'locks.count': 'Waits',
	'locks.p50_ns': 'Median wait',
	'locks.p99_ns': '99th percentile wait',
	'locks.max_ns': 'Longest wait',
	'locks.hold_count': 'Holds',
	'locks.hold_ns': 'Held in all',
	hold_p50_ns: 'Median hold',
	hold_p99_ns: '99th percentile hold',
	hold_max_ns: 'Longest hold',
	wakeup_ns: 'Waiters woken but without a CPU',
	waiters: 'Where threads waited for it',
	'waiters.count': 'Waits',
	'waiters.wait_ns': 'They waited, added up',
	holders: 'Who held it meanwhile',
	'holders.wait_ns': 'Kept others waiting, added up',
	'holders.stack': 'Released in',
	holder_activity: 'What the holder was doing',
	'holder_activity.wait_ns': 'Kept others waiting, added up',

	'waits.object': 'Waiting for',
	'waits.class': 'Kind',
	'waits.wait_ns': 'Waiting, all threads',
	'waits.count': 'Waits',
	'waits.counts': 'Part of the work',
	'waits.nagle': "Held up by Nagle's algorithm",
	'waits.threads': 'Who waited',
	'waits.threads.wait_ns': 'It waited',
	other_ends: 'Who was at the other end',
	'other_ends.stack': 'Ended the wait in',
	other_activity: 'What the other end was doing',
	replies: 'Requests of event loops',
	'replies.wait_ns': 'Requests waited, added up',

	'threads.name': 'Thread',
	latency_p50_ns: 'Median wait for a CPU',
	latency_p99_ns: '99th percentile wait for a CPU',
	latency_max_ns: 'Longest wait for a CPU',
	mostly_on: 'Mostly waiting on',
	'blocked_on.blocked_ns': 'This thread waited',
	'woken_by.blocked_ns': 'This thread had waited',

	'cpu.name': 'Function',
	'cpu.stack': 'Commonest stack',
	kernel_ns: 'Of self, in the kernel',
	kernel_rows: 'Functions of the kernel',
	'syscalls.name': 'System call',
	'syscalls.count': 'Calls',
	'syscalls.cpu_ns': 'On a CPU',
	'heap.stack': 'Allocated in',
	'heap.count': 'Allocations',
	'heap.live_bytes': 'Not freed',
	'heap.live_blocks': 'Blocks not freed',
	'goroutines.mean': 'Goroutines, on average',
	'goroutines.first': 'At first',
	'goroutines.last': 'At the end',
	'growth.stack': 'Made in',
	'growth.parts': 'Where the change in memory is',
	'parts.bytes': 'Change',
};

/** The columns of the lists inside a report, by their key. The other keys open beneath a row.
 * @type {Record<string, string[]>} */
const LIST_COLUMNS = {
	holders: ['thread', 'tid', 'wait_ns', 'stack'],
	other_ends: ['thread', 'tid', 'wait_ns', 'stack'],
	holder_activity: ['reason', 'wait_ns', 'stack'],
	other_activity: ['reason', 'wait_ns', 'stack'],
	roots: ['thread', 'tid', 'reason', 'wait_ns', 'stack'],
	kernel_rows: ['name', 'self_ns', 'samples', 'stack'],
};

/** @param {string} path of a key: the report's name and the keys of the lists that it is in, joined by dots @returns {string} */
function labelOf(path) {
	const keys = path.split('.');
	const known = keys.map((_, at) => LABELS[keys.slice(at).join('.')]).find(Boolean);
	if (known) return known;
	if (path.endsWith('_interval')) return `${labelOf(path.replace(/_interval$/, ''))}, likely range`;
	return capitalised(keys[keys.length - 1].replace(/_(ns|bytes|percent)$/, '').replace(/_/g, ' ')).replace(/\bcpu\b/i, 'CPU');
}
