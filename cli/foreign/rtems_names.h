/* Puts threads' names together from the THREAD_NAME items that follow a THREAD_ID or THREAD_CREATE. */
#pragma once

#include "cli/foreign/rtems.h"
#include "lib/base/map.h"

struct rtems_name {
	char text[64];
};

/* A map of struct rtems_name, by the place of the item that it follows. The items are still in the file's order. */
struct map rtems_names(const struct rtems_recording *recording);
