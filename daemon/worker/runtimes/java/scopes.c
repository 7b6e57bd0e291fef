/* Which methods a frame stands for, and where in each it is. A place in compiled code that has no scope of its own gets
 * what those on both sides agree on. */
#include "daemon/worker/runtimes/java/java.h"

#define MOST_POINT_BYTES MIB
#define LONGEST_LOOP 1024
/* ifeq to goto have a signed distance in the next two bytes. */
#define IS_JUMP(code) ((code) >= 153 && (code) <= 167)
#define SCOPE_BYTES 15 /* three numbers */
#define UNKNOWN_BYTECODE (-1)

struct nmethod {
	uint64_t method, metadata, scopes;
	struct java_code code;
};

struct chain {
	struct java_scope scopes[JAVA_MOST_SCOPES];
	size_t count;
};

static size_t interpreted_scope(const struct runtime *runtime, uint64_t address, union java_place place,
				struct java_scope *scope)
{
	struct java_method method;

	if (!java_read_method(runtime, address, &method))
		return 0;
	uint32_t saved = place.interpreted.saved - (uint32_t)method.code, running = saved + place.interpreted.beyond;

	*scope = (struct java_scope){.method = address,
				     .bytecode = running < method.code_bytes ? (int32_t)running : UNKNOWN_BYTECODE};
	/* A native method has no bytecode, and may have saved no address. */
	return saved <= method.code_bytes || (method.code_bytes == 0 && place.interpreted.saved == 0);
}

static uint32_t int_at(const struct runtime *runtime, uint64_t address)
{
	return java_read(runtime, address, sizeof(uint32_t));
}

static bool is_still_there(const struct runtime *runtime, uint64_t blob, uint32_t id)
{
	const struct java_offsets *at = &java_of(runtime)->at;

	return java_read(runtime, blob - at->block_bytes + at->block_is_used, 1) == 1 &&
	       java_read(runtime, blob + at->blob_header_bytes, sizeof(uint16_t)) == at->nmethod_bytes &&
	       int_at(runtime, blob + at->nmethod_id) == id;
}

static void read_points(const struct runtime *runtime, uint64_t address, size_t size, struct java_code *code)
{
	const struct java_offsets *at = &java_of(runtime)->at;

	if (size > MOST_POINT_BYTES)
		return;
	_free_ uint8_t *table = xcalloc(1, size + 1);

	if (!at->point_bytes || !runtime_read(runtime, address, table, size))
		return;
	for (size_t i = 0; i < size / at->point_bytes; i++) {
		struct cursor offset = cursor_at(table, size, i * at->point_bytes + at->point_offset);
		struct cursor scope = cursor_at(table, size, i * at->point_bytes + at->point_scope);
		struct java_point point = {.offset = cursor_uint(&offset, sizeof(uint32_t)),
					   .scope = cursor_uint(&scope, sizeof(uint32_t))};

		/* The first and the last only mark the ends. */
		if (point.scope)
			vec_push(&code->points, point);
	}
}

/* Java 25 keeps the tables outside the blob. The caller frees the points. */
static struct nmethod read_nmethod(const struct runtime *runtime, uint64_t blob)
{
	const struct java_offsets *at = &java_of(runtime)->at;
	bool is_whole = java_of(runtime)->layout.blob_has_addresses;
	uint64_t fixed = is_whole ? blob : runtime_read_word(runtime, blob + at->nmethod_immutable);
	uint64_t changing = is_whole ? blob : runtime_read_word(runtime, blob + at->blob_mutable);
	uint32_t points = int_at(runtime, blob + at->nmethod_points);
	struct nmethod nmethod = {
		.method = runtime_read_word(runtime, blob + at->nmethod_method),
		.metadata = changing + int_at(runtime, blob + at->nmethod_metadata),
		.scopes = is_whole ? runtime_read_word(runtime, blob + at->nmethod_scopes)
				   : fixed + int_at(runtime, blob + at->nmethod_scopes),
		.code.address = is_whole ? runtime_read_word(runtime, blob + at->blob_code)
					 : blob + int_at(runtime, blob + at->blob_code),
	};

	read_points(runtime, fixed + points, int_at(runtime, blob + at->nmethod_points_end) - points, &nmethod.code);
	return nmethod;
}

/* Each scope has its caller's place among the scopes, its method's among the metadata, and its bytecode. A chain that
 * does not end in the nmethod's own method gives just that. */
static struct chain chain_at(const struct runtime *runtime, const struct nmethod *nmethod, uint32_t scope)
{
	const struct java *java = java_of(runtime);
	uint8_t bytes[SCOPE_BYTES];
	struct chain chain = {};

	while (scope && chain.count < JAVA_MOST_SCOPES &&
	       runtime_read(runtime, nmethod->scopes + scope, bytes, sizeof(bytes))) {
		struct cursor cursor = cursor_at(bytes, sizeof(bytes), 0);

		scope = java_take_number(java->version, &cursor);
		uint32_t index = java_take_number(java->version, &cursor) - 1;

		chain.scopes[chain.count++] = (struct java_scope){
			.method = runtime_read_word(runtime, nmethod->metadata + index * sizeof(uint64_t)),
			.bytecode = (int32_t)(java_take_number(java->version, &cursor) - 1)};
	}
	if (scope || chain.count == 0 || chain.scopes[chain.count - 1].method != nmethod->method)
		return (struct chain){.scopes = {{nmethod->method, UNKNOWN_BYTECODE}}, .count = 1};
	return chain;
}

/* Whether a later bytecode jumps back to this one. */
static bool begins_loop(const struct runtime *runtime, struct java_scope scope)
{
	struct java_method method;
	uint8_t code[LONGEST_LOOP];

	if (!java_read_method(runtime, scope.method, &method) || (uint32_t)scope.bytecode >= method.code_bytes)
		return false;
	size_t size = MIN(method.code_bytes - (uint32_t)scope.bytecode, sizeof(code));

	if (!runtime_read(runtime, method.code + scope.bytecode, code, size))
		return false;
	for (size_t at = 1; at + 2 < size; at++)
		if (IS_JUMP(code[at]) && (uint16_t)(code[at + 1] << 8 | code[at + 2]) == (uint16_t)-at)
			return true;
	return false;
}

/* Keeps the outer scopes that both have. */
static void keep_common(struct chain *chain, const struct chain *other)
{
	size_t count = 0;

	while (count < MIN(chain->count, other->count)) {
		struct java_scope *own = &chain->scopes[chain->count - 1 - count];
		const struct java_scope *theirs = &other->scopes[other->count - 1 - count];

		if (own->method != theirs->method)
			break;
		count++;
		if (own->bytecode != theirs->bytecode) {
			own->bytecode = UNKNOWN_BYTECODE;
			break;
		}
	}
	memmove(chain->scopes, chain->scopes + chain->count - count, count * sizeof(*chain->scopes));
	chain->count = count;
}

static struct chain compiled_chain(const struct runtime *runtime, uint64_t blob, union java_place place)
{
	struct nmethod nmethod = read_nmethod(runtime, blob);
	uint32_t offset = blob + (place.compiled.offset & ~JAVA_AT_IP) - nmethod.code.address;
	struct java_sides sides = java_sides_of(runtime, &nmethod.code, offset, place.compiled.offset & JAVA_AT_IP);
	struct chain chain = chain_at(runtime, &nmethod, sides.after);

	if (sides.before != sides.after) {
		struct chain before = chain_at(runtime, &nmethod, sides.before);

		/* The compiler has taken the checks out of the loop, and makes them once before it. */
		if (sides.is_in_bare_loop && begins_loop(runtime, before.scopes[0]))
			chain = before;
		else
			keep_common(&chain, &before);
	}
	vec_free(&nmethod.code.points);
	return chain;
}

size_t java_scopes(const struct runtime *runtime, uint64_t first, uint64_t second,
		   struct java_scope scopes[JAVA_MOST_SCOPES])
{
	enum java_frame kind = first & JAVA_FRAME_MASK;
	union java_place place = {.word = second};

	if (kind == JAVA_INTERPRETED)
		return interpreted_scope(runtime, first, place, scopes);
	if (kind != JAVA_COMPILED)
		return 0;
	struct chain chain = compiled_chain(runtime, first - kind, place);

	memcpy(scopes, chain.scopes, sizeof(chain.scopes));
	return is_still_there(runtime, first - kind, place.compiled.id) ? chain.count : 0;
}
