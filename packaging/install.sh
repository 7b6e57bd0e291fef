#!/bin/sh
# Usage: install.sh BUILD DESTDIR PREFIX
# Installs the built programs and all that goes with them. An existing configuration is left alone.
set -eu
umask 022

build=$1 destdir=$2 prefix=$3
to=$destdir$prefix
etc=$destdir/etc/tracerd

data() {
	install -D -m 644 "$1" "$2"
}

install -D "$build/tracectl" "$to/bin/tracectl"
install -D "$build/tracerd" "$to/sbin/tracerd"

data systemd/tracerd.socket "$to/lib/systemd/system/tracerd.socket"
sed "s|@SBINDIR@|$prefix/sbin|" systemd/tracerd.service >"$to/lib/systemd/system/tracerd.service"
data systemd/tracerd.sysusers "$to/lib/sysusers.d/tracerd.conf"
[ -e "$etc/tracerd.conf" ] || data systemd/tracerd.conf "$etc/tracerd.conf"
data systemd/nightly.conf.example "$etc/captures.d/nightly.conf.example"

data packaging/tracectl.bash "$to/share/bash-completion/completions/tracectl"
for page in docs/man/*.[0-9]; do
	data "$page" "$to/share/man/man${page##*.}/${page##*/}"
done
for file in docs/*.md docs/*.png proto/log.proto systemd/tracerd.rules.yml; do
	data "$file" "$to/share/doc/tracerd/${file##*/}"
done
for header in include/*.h; do
	[ ! -e "$header" ] || data "$header" "$to/$header"
done

[ -n "$destdir" ] || echo "To start the service: systemd-sysusers && systemctl enable --now tracerd"
