/* What `tracectl why NAME` means by its NAME: the processes of that name, or else a systemd unit. */
#pragma once

#include "lib/settings/settings.h"

/* Adds the target to the settings. */
int named_target_find(const char *name, setting_list *list, struct error *error);
