/* Tells when a probed file is written to. Probes belong to an inode and an offset, so in a file that has been
 * overwritten in place, as cp does it, they would land inside the new code's instructions. */
#pragma once

struct rewrites;

/* `changed` is called on a thread of its own, also for changes that do not matter. */
struct rewrites *rewrites_new(void (*changed)(void *context), void *context);
void rewrites_free(struct rewrites *rewrites);
/* One thread at a time. A file may be added again. */
int rewrites_watch(struct rewrites *rewrites, int file_fd);
void rewrites_unwatch(struct rewrites *rewrites, int file_fd);
