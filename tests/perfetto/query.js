// SPDX-License-Identifier: MIT
//
// Usage: node query.js FOLDER EXPORT SQL...
//
// Loads an export into Perfetto's trace processor, and prints the rows of each query with a space
// between the cells. FOLDER has the two files that tests/perfetto/fetch installs. They were built
// for a browser's worker, so this script stands in for the browser and speaks the worker's protocol.
'use strict';

const fs = require('fs');
const path = require('path');
const v8 = require('v8');
const vm = require('vm');

// The numbers of fields and values in Perfetto's trace_processor.proto.
const STREAM_MESSAGE = 1;
const RPC = { sequence: 1, request: 2, fatalError: 5, data: 101, query: 103, appended: 201, rows: 203 };
const METHOD = { append: 1, finalize: 2, query: 3 };
const QUERY_SQL = 1;
const RESULT = { columnName: 1, error: 2, batch: 3 };
const BATCH = { kinds: 1, integers: 2, reals: 3, texts: 5 };
const CELL = { null: 1, integer: 2, real: 3, text: 4 };

const CHUNK_BYTES = 1 << 24;

function fail(message) {
	console.error(`trace processor: ${message}`);
	process.exit(1);
}

function varint(value) {
	return value < 128 ? [value] : [value % 128 + 128, ...varint(Math.floor(value / 128))];
}

// Encodes a field whose value is a number or a buffer.
function field(number, value) {
	if (typeof value === 'number')
		return Buffer.from([...varint(number * 8), ...varint(value)]);
	return Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(value.length)]), value]);
}

class Reader {
	constructor(bytes) {
		this.bytes = bytes;
		this.at = 0;
	}

	varint() {
		let value = 0n;

		for (let shift = 0n; ; shift += 7n) {
			const byte = this.bytes[this.at++];

			value |= BigInt(byte & 127) << shift;
			if (byte < 128)
				return BigInt.asIntN(64, value);
		}
	}

	take(count) {
		this.at += count;
		return this.bytes.subarray(this.at - count, this.at);
	}
}

// Returns the values that a message has for one field. The replies have only varints and buffers.
function values(bytes, number) {
	const reader = new Reader(bytes), found = [];

	while (reader.at < bytes.length) {
		const tag = Number(reader.varint());
		const value = tag % 8 ? reader.take(Number(reader.varint())) : reader.varint();

		if (tag >> 3 === number)
			found.push(value);
	}
	return found;
}

function cells(batch) {
	const [kinds, integers, reals, texts] = [BATCH.kinds, BATCH.integers, BATCH.reals, BATCH.texts]
		.map(number => new Reader(Buffer.concat(values(batch, number))));
	const readers = {
		[CELL.null]: () => 'NULL',
		[CELL.integer]: () => integers.varint(),
		[CELL.real]: () => reals.take(8).readDoubleLE(),
		[CELL.text]: () => texts.take(texts.bytes.indexOf(0, texts.at) + 1 - texts.at).subarray(0, -1),
	};

	return Array.from(kinds.bytes, kind => String(readers[kind]()));
}

// Returns a function that sends one request, and returns the replies to it.
async function processorStart(folder) {
	const wasm = fs.readFileSync(path.join(folder, 'trace_processor.wasm'));
	const bundle = path.join(folder, 'engine_bundle.js');
	const received = [];
	const port = { postMessage: bytes => received.push(bytes) };
	let sequence = 0;

	Object.assign(globalThis, {
		self: globalThis,
		location: { href: '' },
		importScripts() {},
		XMLHttpRequest: class {
			response = wasm;
			open() {}
			send() {}
		},
	});
	vm.runInThisContext(fs.readFileSync(bundle, 'utf8'), { filename: bundle });
	await new Promise(resolve => setTimeout(resolve));
	globalThis.onmessage({ data: port });
	return (method, ...fields) => {
		const request = [field(RPC.sequence, sequence++), field(RPC.request, method), ...fields];

		port.onmessage({ data: field(STREAM_MESSAGE, Buffer.concat(request)) });
		const replies = values(Buffer.concat(received.splice(0)), STREAM_MESSAGE);

		replies.flatMap(reply => values(reply, RPC.fatalError)).forEach(fail);
		return replies;
	};
}

// Returns the results in some replies, or ends the script if one of them has an error.
function results(replies, number) {
	const found = replies.flatMap(reply => values(reply, number));

	found.flatMap(result => values(result, RESULT.error)).filter(text => text.length).forEach(fail);
	return found;
}

async function main(folder, file, ...queries) {
	const call = await processorStart(folder);
	const trace = fs.readFileSync(file);

	for (let at = 0; at < trace.length; at += CHUNK_BYTES)
		results(call(METHOD.append, field(RPC.data, trace.subarray(at, at + CHUNK_BYTES))), RPC.appended);
	call(METHOD.finalize);
	for (const sql of queries) {
		const parts = results(call(METHOD.query, field(RPC.query, field(QUERY_SQL, Buffer.from(sql)))), RPC.rows);
		const width = values(parts[0], RESULT.columnName).length;
		const all = parts.flatMap(part => values(part, RESULT.batch)).flatMap(cells);

		for (let at = 0; at < all.length; at += width)
			console.log(all.slice(at, at + width).join(' '));
	}
}

// The optimising compiler would take several times as long as a test's queries.
v8.setFlagsFromString('--liftoff-only');
main(...process.argv.slice(2));
