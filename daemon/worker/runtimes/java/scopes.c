/* Which methods a frame stands for, and where in each it is.
 *
 * Compiled code knows that only at its points: the calls, and the polls for a safepoint. A return address is a point.
 * A sample falls between two, and gets only what they agree on, unless the next one closes a loop. */
#include "daemon/worker/runtimes/java/java.h"

#define MOST_POINTS (1 << 20)
#define SCOPE_BYTES 15 /* three numbers */
#define UNKNOWN_BYTECODE (-1)
/* ifeq to goto, and ifnull and ifnonnull, have a signed distance in the next two bytes. */
#define IS_JUMP(code) (((code) >= 153 && (code) <= 167) || (code) == 198 || (code) == 199)

struct nmethod {
	uint64_t method, code;
	uint64_t metadata, scopes, points;
	uint64_t point_count;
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

	*scope = (struct java_scope){address, running < method.code_bytes ? (int32_t)running : UNKNOWN_BYTECODE};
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

/* Java 25 keeps the tables outside the blob. */
static struct nmethod read_nmethod(const struct runtime *runtime, uint64_t blob)
{
	const struct java_offsets *at = &java_of(runtime)->at;
	bool is_whole = java_of(runtime)->layout.blob_has_addresses;
	uint64_t fixed = is_whole ? blob : runtime_read_word(runtime, blob + at->nmethod_immutable);
	uint64_t changing = is_whole ? blob : runtime_read_word(runtime, blob + at->blob_mutable);
	uint32_t points = int_at(runtime, blob + at->nmethod_points);
	uint64_t count = (int_at(runtime, blob + at->nmethod_points_end) - points) / MAX(at->point_bytes, 1);

	return (struct nmethod){
		.method = runtime_read_word(runtime, blob + at->nmethod_method),
		.code = is_whole ? runtime_read_word(runtime, blob + at->blob_code)
				 : blob + int_at(runtime, blob + at->blob_code),
		.metadata = changing + int_at(runtime, blob + at->nmethod_metadata),
		.scopes = is_whole ? runtime_read_word(runtime, blob + at->nmethod_scopes)
				   : fixed + int_at(runtime, blob + at->nmethod_scopes),
		.points = fixed + points,
		.point_count = count <= MOST_POINTS ? count : 0,
	};
}

static uint32_t point_field(const struct runtime *runtime, const struct nmethod *nmethod, uint64_t index,
			    uint64_t field)
{
	uint64_t point = nmethod->points + index * java_of(runtime)->at.point_bytes;

	return index < nmethod->point_count ? int_at(runtime, point + field) : 0;
}

static int32_t point_offset(const struct runtime *runtime, const struct nmethod *nmethod, uint64_t index)
{
	return (int32_t)point_field(runtime, nmethod, index, java_of(runtime)->at.point_offset);
}

/* The first point at or after the offset. */
static uint64_t find_point(const struct runtime *runtime, const struct nmethod *nmethod, int64_t offset)
{
	uint64_t low = 0, high = nmethod->point_count;

	while (low < high) {
		uint64_t middle = (low + high) / 2;

		if (point_offset(runtime, nmethod, middle) < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Each scope has its caller's place among the scopes, its method's among the metadata, and its bytecode. A chain that
 * does not end in the nmethod's own method gives just that. */
static struct chain chain_at(const struct runtime *runtime, const struct nmethod *nmethod, uint64_t point)
{
	const struct java *java = java_of(runtime);
	uint32_t scope = point_field(runtime, nmethod, point, java->at.point_scope);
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

static bool closes_loop(const struct runtime *runtime, struct java_scope scope)
{
	struct java_method method;
	uint8_t code[2];

	return scope.bytecode >= 0 && java_read_method(runtime, scope.method, &method) &&
	       runtime_read(runtime, method.code + scope.bytecode, code, sizeof(code)) && IS_JUMP(code[0]) &&
	       code[1] >= 0x80;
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
	bool is_at_ip = place.compiled.offset & JAVA_AT_IP;
	int64_t offset = (int64_t)(blob + (place.compiled.offset & ~JAVA_AT_IP) - nmethod.code);
	uint64_t point = find_point(runtime, &nmethod, offset);
	bool is_exact = point_offset(runtime, &nmethod, point) == offset;
	struct chain chain = chain_at(runtime, &nmethod, point);

	if (is_exact && !is_at_ip)
		return chain;
	/* Those further points each come after the instructions that they describe. */
	if (java_of(runtime)->flags.places_everywhere)
		return is_exact ? chain_at(runtime, &nmethod, point + 1) : chain;
	if (!is_exact && !closes_loop(runtime, chain.scopes[0])) {
		struct chain before = chain_at(runtime, &nmethod, point - 1);

		keep_common(&chain, &before);
	}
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
