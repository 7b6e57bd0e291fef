// Asks Perfetto's trace processor about a trace: node perfetto-sql.js UI_DIRECTORY TRACE QUERY...
// Each query selects one value, which is printed on a line of its own.
// The processor is the WebAssembly build inside Perfetto's web UI. It expects to be a web worker, so it runs in a
// context that looks like one, and is spoken to in its protobuf RPC.
'use strict';
const {readFileSync} = require('node:fs');
const {basename, join} = require('node:path');
const {runInNewContext} = require('node:vm');

const [uiDirectory, tracePath, ...queries] = process.argv.slice(2);

const METHOD = {append: 1, finish: 2, query: 3};
// Field numbers, from the outermost message inwards.
const APPEND_ERROR = [1, 201, 2];
const QUERY_ERROR = [1, 203, 2];
const QUERY_TEXT = [1, 203, 3, 5];

function encodeNumber(value) {
	return value < 0x80 ? [value] : [0x80 | (value & 0x7f), ...encodeNumber(value >>> 7)];
}

function wrap(field, body) {
	return Buffer.concat([Buffer.from([...encodeNumber((field << 3) | 2), ...encodeNumber(body.length)]), body]);
}

// Every length-delimited value that the path of field numbers leads to.
function* find(message, [field, ...rest]) {
	let offset = 0;
	const number = () => {
		const byte = message[offset++];
		return byte < 0x80 ? byte : (byte & 0x7f) + 0x80 * number();
	};

	while (offset < message.length) {
		const tag = number();
		const valueOrLength = number();
		if (tag % 8 !== 2) continue;
		const body = message.subarray(offset, offset + valueOrLength);
		offset += valueOrLength;
		if (tag >>> 3 === field) yield* rest.length ? find(body, rest) : [body];
	}
}

class Processor {
	#sequence = 0;
	#received = [];
	#port = {postMessage: (chunk) => this.#received.push(Buffer.from(chunk))};

	async start() {
		const worker = {console, performance, setTimeout, clearTimeout, TextDecoder, Uint8Array};
		worker.self = worker;
		worker.location = {href: ''};
		worker.importScripts = () => {};
		worker.XMLHttpRequest = class {
			status = 200;
			open(method, url) {
				this.response = readFileSync(join(uiDirectory, basename(url)));
			}
			send() {
				this.onload?.();
			}
		};
		runInNewContext(readFileSync(join(uiDirectory, 'engine_bundle.js'), 'utf8'), worker);
		await new Promise(setImmediate); // it finishes starting in promise callbacks
		worker.onmessage({data: this.#port});
	}

	#call(method, argument, errorPath) {
		const head = Buffer.from([1 << 3, ...encodeNumber(this.#sequence++), 2 << 3, method]);
		this.#port.onmessage({data: wrap(1, Buffer.concat([head, argument]))});
		const reply = Buffer.concat(this.#received.splice(0));
		for (const error of find(reply, errorPath)) if (error.length) throw new Error(error.toString());
		return reply;
	}

	load(trace) {
		this.#call(METHOD.append, wrap(101, trace), APPEND_ERROR);
		this.#call(METHOD.finish, Buffer.alloc(0), APPEND_ERROR);
	}

	value(query) {
		const sql = Buffer.from(`select ifnull(cast((${query}) as text), 'NULL')`);
		const [text] = find(this.#call(METHOD.query, wrap(103, wrap(1, sql)), QUERY_ERROR), QUERY_TEXT);
		return text.subarray(0, -1).toString();
	}
}

async function main() {
	const processor = new Processor();
	await processor.start();
	processor.load(readFileSync(tracePath));
	for (const query of queries) console.log(processor.value(query));
}

main().catch((error) => {
	console.error(error.message);
	process.exit(1);
});
