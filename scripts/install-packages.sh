#!/bin/sh
# Usage: install-packages.sh PURPOSE...
# Installs the Debian packages that scripts/packages/PURPOSE.txt names and this machine lacks. It starts no service.
set -eu

# shellcheck source=scripts/debian.sh
. "$(dirname "$0")/debian.sh"
lists=$(dirname "$0")/packages
policy=/usr/sbin/policy-rc.d

die() {
	echo "install-packages.sh: $*" >&2
	exit 1
}

is_installed() {
	dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

[ $# -gt 0 ] || die "name a purpose: build, demo, demo-fleet, test, lint, vm, bench or incidents"
for purpose; do
	[ -f "$lists/$purpose.txt" ] || die "there is no list $lists/$purpose.txt"
done
if ! command -v dpkg-query >/dev/null; then
	echo "This is not a Debian system: install the equivalents of the packages in $lists yourself." >&2
	exit 0
fi

missing=
for package in $(for purpose; do debian_packages "$(debian_suite)" "$lists/$purpose.txt"; done | sort -u); do
	is_installed "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
[ "$(id -u)" = 0 ] || die "packages are missing; run this again under sudo, or: sudo apt-get install$missing"

echo "Installing the missing packages:$missing"
# The tests start their own servers. This is Debian's way to keep a new package from starting one.
if [ ! -e "$policy" ]; then
	trap 'rm -f "$policy"' EXIT
	trap 'exit 1' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' >"$policy"
	chmod 755 "$policy"
fi
export DEBIAN_FRONTEND=noninteractive
apt-get -qq update || echo "The package lists could not all be updated; trying with those at hand." >&2
# shellcheck disable=SC2086 # one word a package
apt-get -qq -o Dpkg::Use-Pty=0 install --no-install-recommends $missing >/dev/null

# Nor should they start at the next boot.
for package in $missing; do
	case $package in
	postgresql-[0-9]*)
		cluster=/etc/postgresql/${package#postgresql-}/main
		if [ -d "$cluster" ]; then echo manual >"$cluster/start.conf"; fi
		;;
	clickhouse-server | memcached | nginx | redis-server)
		if command -v systemctl >/dev/null; then systemctl -q disable "$package.service" 2>/dev/null || true; fi
		;;
	esac
done
