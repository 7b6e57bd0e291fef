// node --allow-natives-syntax parked.js: a thread for each kind of frame. Each prints the stack that V8 itself sees, and
// waits. A line of input makes them all wait once more.
'use strict';
const fs = require('fs');
const url = require('url');
const vm = require('vm');
const threads = require('worker_threads');

const gate = threads.workerData?.gate ?? new Int32Array(new SharedArrayBuffer(4));
let isWarm = false;

function describe(site) {
	const file = site.getFileName();
	// A name that is computed, such as a symbol's, is the closure's and not the function's.
	const name = site.getFunctionName()?.replace(/^\[.*/, '') ?? '';

	return `${name} ${file.startsWith('file:') ? url.fileURLToPath(file) : file}:${site.getLineNumber()};`;
}

function report(error) {
	const sites = error.stack.filter((site) => site.getFileName() && !site.isAsync());

	fs.writeSync(1, `[${sites.map(describe).join('')}]\n`);
}

function park() {
	if (!isWarm)
		return 1;
	for (report(new Error()); ; ) Atomics.wait(gate, 0, 0);
}

function innermostInlined(n) {
	return park() + n;
}

const middleInlined = vm.runInThisContext('(inner) => function middleInlined(n) {\n\treturn inner(n) * 2;\n}', 'other.js')(innermostInlined);

function warm(...functions) {
	for (const each of functions)
		%PrepareFunctionForOptimization(each);
	for (let i = 0; i < 3; i++)
		functions[0](i);
}

// Its operands need two bytes, and it has too many variables for V8 to list their names in place.
function largeFunction(name) {
	const names = Array.from({length: 300}, (_, i) => `v${i}`);
	const body = names.map((each, i) => `let ${each} = Math.abs(${i});\n`).join('');

	return vm.runInThisContext(`(function ${name}(call) {\n${body}call();\nreturn () => [${names}];\n})`, 'large.js');
}

const cases = {
	interpreted() {
		isWarm = true;
		largeFunction('largeInterpreted')(park);
	},
	baseline() {
		const large = largeFunction('largeBaseline');

		large(park);
		%CompileBaseline(large);
		isWarm = true;
		large(park);
	},
	optimised() {
		function outerOptimised(n) {
			const first = Math.sqrt(n);

			return first + middleInlined(n);
		}
		warm(outerOptimised, middleInlined, innermostInlined);
		%OptimizeFunctionOnNextCall(outerOptimised);
		outerOptimised(2);
		isWarm = true;
		outerOptimised(3);
	},
	replacedOnTheStack() {
		function longLoop() {
			for (let i = 0; i < 20; i++) {
				if (i === 5)
					%OptimizeOsr();
				isWarm = i === 19;
				park();
			}
		}
		%PrepareFunctionForOptimization(longLoop);
		longLoop();
	},
	async kindsOfFunction() {
		class Order {
			constructor() {
				this.total;
			}
			get total() {
				return [1].map(() => lines().next());
			}
		}
		function* lines() {
			yield JSON.stringify({toJSON: park});
		}
		await null;
		isWarm = true;
		new Order();
	},
	unusualSource() {
		const source = '// é\r\n// \u2028\r(function größe(call) {\n(function 计算() {\r\n(function 𠮷() {\ncall();\n})();\n})();\n})';

		isWarm = true;
		vm.runInThisContext(source, {filename: '/srv/🛒.js', lineOffset: 100})(park);
	},
	async module() {
		fs.writeFileSync('a module.mjs', '\nexport function fromModule(call) {\n\tcall();\n}\n');
		const {fromModule} = await import(url.pathToFileURL('a module.mjs'));

		isWarm = true;
		fromModule(park);
	},
};

if (threads.isMainThread) {
	for (const name in cases)
		new threads.Worker(__filename, {workerData: {name, gate}}).unref();
	console.log(`cases=${Object.keys(cases).length}`);
	process.stdin.on('data', () => Atomics.notify(gate, 0));
} else {
	Error.stackTraceLimit = Infinity;
	Error.prepareStackTrace = (error, sites) => sites;
	%NeverOptimizeFunction(park);
	cases[threads.workerData.name]();
}
