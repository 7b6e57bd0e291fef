// storefront.js healthy|periodic-export|slow-filter|blocking-child SOCKET: a web server on one event loop.
'use strict';
const childProcess = require('child_process');
const http = require('http');

const mode = process.argv[2];
const products = Array.from({length: 3000}, (_, id) => ({id, name: `product ${id}`, price: id % 97}));

function exportCatalogue() {
	let bytes = 0;

	for (let copy = 0; copy < 300; copy++)
		bytes += JSON.stringify(products).length;
	return bytes;
}

function isDuplicate(product, count) {
	for (let i = 0; i < count; i++)
		if (products[i] !== product && products[i].name === product.name)
			return true;
	return false;
}

function listProducts(count) {
	return products.slice(0, count).filter((product) => !isDuplicate(product, count)).length;
}

function refreshRates() {
	childProcess.execFileSync('sleep', ['0.2']);
}

function repeat(job) {
	setTimeout(() => {
		job();
		repeat(job);
	}, 700);
}

if (mode === 'periodic-export')
	repeat(exportCatalogue);
if (mode === 'blocking-child')
	repeat(refreshRates);
http.createServer(function handle(request, response) {
	response.end(`${listProducts(mode === 'slow-filter' ? 1000 : 10)} done\n`);
}).listen(process.argv[3], () => console.log('ready'));
