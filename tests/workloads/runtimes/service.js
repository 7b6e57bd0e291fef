// service.js MODE: says "ready", and works until its input ends.
'use strict';
const childProcess = require('child_process');
const events = require('events');
const fs = require('fs');
const threads = require('worker_threads');
const vm = require('vm');

function tax(price) {
	return Math.pow(price, 1.01);
}

function depth(n) {
	return n < 2 ? n : depth(n - 1) + depth(n - 2);
}

function encodeOrders() {
	const orders = Array.from({length: 200}, (_, id) => ({id, name: `order ${id}`, price: tax(id)}));

	orders.sort((a, b) => b.price - a.price);
	return JSON.parse(JSON.stringify(orders)).map((order) => order.name.replace(/r (\d+)/, '$1')).join() + depth(15);
}

function scramble(n) {
	for (let i = 0; i < 200; i++)
		n = (n * 31 + i) % 1000003;
	return n;
}

function renderReport() {
	let sum = 0;

	for (const end = process.cpuUsage().user + 150000; process.cpuUsage().user < end; )
		for (let i = 0; i < 1000; i++)
			sum += scramble(i);
	return sum;
}

// The function made_N is all on line N % 50 + 1 of made_N.js.
const kept = [];
let made = 0;

function makeFunction(isDropped) {
	const name = `made_${++made}`;
	const source = `${'\n'.repeat(made % 50)}(function ${name}() { let s = 0; for (let i = 0; i < 1e5; i++) s += i % 7; return s; })`;

	kept.push(vm.runInThisContext(source, `${name}.js`));
	kept.slice(-8).forEach((each) => each());
	if (isDropped && made % 7)
		kept.pop();
	if (made % 8 === 0)
		gc();
}

function forEver(work) {
	setImmediate(function turn() {
		work();
		setImmediate(turn);
	});
}

// From the first input on, the job interrupts a loop of short turns three times.
function stallIn(job) {
	let turns = 0;

	process.stdin.once('data', () => setInterval(function serve() {
		if (++turns === 400)
			console.log('done');
		else if (turns % 100 === 0 && turns < 400)
			job();
	}, 4));
}

const modes = {
	busy: () => forEver(encodeOrders),
	moved: () => forEver(() => makeFunction(false)),
	freed: () => forEver(() => makeFunction(true)),
	backtrack: () => forEver(function validate() { /^(a+)+$/.test(`${'a'.repeat(22)}!`); }),
	compute: () => stallIn(renderReport),
	child: () => stallIn(function convertImage() { childProcess.execFileSync('sleep', ['0.2']); }),
	sleep: () => stallIn(function backOff() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200); }),
	// It starts libuv's pool and a worker, which then have nothing to do.
	async idle() {
		const source = 'setInterval(() => {}, 1e6); require("worker_threads").parentPort.postMessage(0)';

		await fs.promises.readFile(__filename);
		await events.once(new threads.Worker(source, {eval: true}), 'message');
	},
};

Promise.resolve(modes[process.argv[2]]()).then(() => console.log('ready'));
process.stdin.on('end', () => process.exit()).resume();
