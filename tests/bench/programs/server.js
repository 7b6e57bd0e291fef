// server.js SOCKET TEXT: a web service that renders a little JSON for each request.
'use strict';
const http = require('http');

function render(path) {
	return JSON.stringify(Array.from({length: 10}, (_, rank) => ({path, rank, price: rank * 1.5}))) + process.argv[3];
}

const server = http.createServer((request, response) => response.end(render(request.url)));

server.keepAliveTimeout = 0;
server.listen(process.argv[2], () => console.log('ready'));
