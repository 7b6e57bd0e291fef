/* The process that reads DWARF for a worker, and the messages between the two. DWARF is large, intricate and a target's
 * to write, so it is read where it can neither delay the worker nor use its privileges. */
#pragma once

#include "lib/text/out.h"
#include "lib/trace/symbol_source.h"

/* The reader's end of a SOCK_SEQPACKET pair. */
#define DWARF_READER_FD 3
#define DWARF_ANSWER_MAX_BYTES (64 * KIB)

/* It comes with the descriptor of the DWARF, and then that of its shared part if it has one. Without any, it
 * tells the reader to close that file, and gets no answer. */
struct dwarf_question {
	uint64_t file_id, address;
};

/* An answer is one byte that says whether the file could be read, and then a line, a function and a file for each
 * frame, innermost first. The last frame is the function that holds the address, which the worker has named itself. */
void dwarf_answer_write(struct out *out, bool is_readable, const struct location *location);
/* Adds the frames to `naming`. Returns 1 if there were any, 0 if not, and -EBADMSG if the file could not be read or
 * the answer is malformed. */
int dwarf_answer_read(struct bytes answer, struct naming *naming);

/* `tracerd --dwarf-reader`. It ends when the worker closes the socket. */
int dwarf_reader_main(void);
