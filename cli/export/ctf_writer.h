/* Writes CTF 1.8 traces as LTTng lays them out: a stream file per CPU and a metadata file in text. An event is declared
 * by its first use, so the metadata has no event that the traces lack. */
#pragma once

#include "cli/export/directory.h"
#include "lib/base/map.h"
#include "lib/trace/reader.h"

enum ctf_type {
	CTF_SIGNED,
	CTF_UNSIGNED,
	CTF_HEXADECIMAL,
	CTF_STRING,
};

/* Names are static strings: declarations are found by their addresses. */
struct ctf_field {
	const char *name;
	enum ctf_type type;
	uint64_t number;
	struct bytes text; /* raw */
};

struct ctf_event {
	const char *prefix, *name;
	const struct ctf_field *fields;
	size_t field_count;
};

/* clang-format off */
#define CTF_INT(name, value) {name, CTF_SIGNED, (uint64_t)(value)}
#define CTF_UINT(name, value) {name, CTF_UNSIGNED, (value)}
#define CTF_HEX(name, value) {name, CTF_HEXADECIMAL, (value)}
#define CTF_BYTES(name, value) {name, CTF_STRING, .text = (value)}
#define CTF_TEXT(name, value) CTF_BYTES(name, bytes_of(value))
#define CTF_EVENT(prefix, name, ...) \
	(&(struct ctf_event){prefix, name, (struct ctf_field[]){__VA_ARGS__}, ARRAY_SIZE(((struct ctf_field[]){__VA_ARGS__}))})
/* clang-format on */

/* Where and when an event happens. */
struct ctf_place {
	uint64_t time_ns; /* never less than that of an earlier event */
	uint32_t cpu, tid, pid;
	const char *name; /* of the thread; user space only */
	uint64_t ip;      /* user space only */
};

/* The kernel or user space: the traces of one domain share their declarations. */
struct ctf_domain {
	bool is_kernel;
	struct directory *directory;
	const struct trace_summary *summary;
	struct map ids;
	struct out declarations;
	VEC(struct ctf_trace *) traces;
};

#define CTF_DOMAIN(kernel, output, capture) \
	((struct ctf_domain){kernel, output, capture, MAP_OF(uint32_t), OUT_TO_MEMORY})

uint32_t ctf_declare(struct ctf_domain *domain, const struct ctf_event *event);
/* Writes what is left of each trace and its metadata, with the summary's warnings, and frees them all. */
void ctf_domain_finish(struct ctf_domain *domain);

/* A trace in a new directory of this name. The domain owns it. */
struct ctf_trace *ctf_trace_new(struct ctf_domain *domain, const char *name);
void ctf_write(struct ctf_trace *trace, const struct ctf_place *place, const struct ctf_event *event);
/* Counts events as discarded from here on in the stream. */
void ctf_discard(struct ctf_trace *trace, const struct ctf_place *place, uint64_t count);
/* Writes out the trace's packets and gives their memory back. */
void ctf_trace_flush(struct ctf_trace *trace);
