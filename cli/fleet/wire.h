/* Values as ClickHouse takes and gives them: in SQL text, and in its RowBinary format. */
#pragma once

#include "lib/base/vec.h"
#include "lib/elf/cursor.h"
#include "lib/text/out.h"

/* A string literal. All but letters and digits is written as \xNN, so no text can end it. */
void sql_text(struct out *sql, const char *text);

/* A number of 1 to 8 bytes. */
void row_put_uint(struct out *row, uint64_t value, size_t size);
void row_put_double(struct out *row, double value);
/* What an array begins with. */
void row_put_length(struct out *row, uint64_t length);
void row_put_text(struct out *row, const char *text);

/* The answer to a query. It owns the texts that are read from it. All zeros is an empty one. */
struct answer {
	struct out body;
	struct cursor at;
	VEC(char *) texts;
};

void answer_close(struct answer *answer);

static inline bool answer_has_row(const struct answer *answer)
{
	return answer->at.left > 0;
}

/* Past the end these give 0 or "", and clickhouse_answer_end fails. */
uint64_t answer_uint(struct answer *answer);
double answer_double(struct answer *answer);
/* Never more than the bytes that are left. */
size_t answer_length(struct answer *answer);
const char *answer_text(struct answer *answer) __attribute__((returns_nonnull));
