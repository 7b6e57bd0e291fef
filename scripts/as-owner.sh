#!/bin/sh
# Usage: as-owner.sh COMMAND...
# Runs the command as the owner of the checkout if root is working in somebody else's, so that what it writes is theirs.
set -eu

top=$(dirname "$0")/..
owner=$(stat -c %u "$top")
if [ "$(id -u)" != 0 ] || [ "$owner" = 0 ]; then
	exec "$@"
fi

home=$(getent passwd "$owner" | cut -d: -f6)
groups=--init-groups
[ -n "$home" ] || groups=--clear-groups
HOME=${home:-/nonexistent} exec setpriv --reuid "$owner" --regid "$(stat -c %g "$top")" "$groups" "$@"
