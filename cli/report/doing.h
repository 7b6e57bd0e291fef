/* What a thread was doing and whom it waited for, as every report shows it. Texts are raw, and the caller frees them.
 */
#pragma once

#include "cli/model/wait_graph.h"
#include "cli/report/report.h"

/* What is waited for: "stats_lock", "row lock", "/srv/index.db", "TCP to 10.0.0.7:5432"; else the call, or "running".
 */
char *doing_object(const struct report *report, const struct doing *doing);
/* "running", "mutex stats_lock", "fdatasync on /srv/wal", "write to the full pipe:[4711]". */
char *doing_text(const struct report *report, const struct doing *doing);
/* That with " in " and at most `frames` of the stack, and with `blocked` before it if the thread is blocked. */
char *doing_with_site(const struct report *report, const struct doing *doing, const char *blocked, uint32_t frames);
/* The keys `state`, `reason`, `class`, `object`, `stack` and `stack_kinds`. */
void doing_write(const struct report *report, struct json *json, const struct doing *doing);
/* "worker/12290", or "unknown" for NULL. */
struct label party_label(const struct party *party);
/* The keys `tid`, `pid` and `thread`. */
void party_write(struct json *json, const struct party *party);
/* Settles the shares, with sites in place of their stacks. */
share_list report_shares(const struct report *report, const struct shares *shares);
/* The one graph of this pass. The first call comes before the model's first entry. */
struct wait_graph *report_wait_graph(const struct report *report);
/* For a report some of whose shares were thinned. */
void report_note_thinned(struct report *report);
