/* The daemon's own small files and directories. */
#pragma once

#include <sys/types.h>

#include "lib/control/message.h"

/* Makes the directory and its missing parents, which anybody may enter. */
int make_directories(const char *path);
/* The names in a directory that do not begin with a dot, sorted. The caller frees them with string_list_free. */
int directory_names(int dir_fd, string_list *names);

/* Replaces the file atomically. With `durable`, it survives a power cut once this returns. */
int message_save(int dir_fd, const char *name, const ProtobufCMessage *message, bool durable);
/* NULL if the file is missing or damaged. The caller frees it with message_free. */
void *message_load(int dir_fd, const char *name, const ProtobufCMessageDescriptor *descriptor);
