#!/bin/sh
# Usage: deb.sh BUILD VERSION OUTPUT
# Makes a Debian package of the built programs. It needs no root. As with Debian's own tools, DEBFULLNAME and DEBEMAIL
# name its maintainer. The project has no address of its own, so the default is one that reaches nobody.
set -eu
umask 022

build=$1 version=$2 output=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/tracerd

packaging/install.sh "$build" "$root" /usr
strip "$root/usr/bin/tracectl" "$root/usr/sbin/tracerd"
gzip -9n "$root"/usr/share/man/*/*
install -m 644 packaging/debian/copyright "$root/usr/share/doc/tracerd"
maintainer="${DEBFULLNAME:-The tracerd project} <${DEBEMAIL:-maintainers@tracerd.example}>"
# Escaped for the replacement of a sed command.
maintainer=$(printf '%s' "$maintainer" | sed 's#[/&\\]#\\&#g')
date=$(date -uR -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
sed "s/@VERSION@/$version/; s/@MAINTAINER@/$maintainer/; s/@DATE@/$date/" packaging/debian/changelog |
	gzip -9n >"$root/usr/share/doc/tracerd/changelog.gz"

mkdir "$root/DEBIAN"
install packaging/debian/postinst packaging/debian/prerm packaging/debian/postrm "$root/DEBIAN"
(cd "$root" && find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles)
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)

: >"$work/debian/control" # dpkg-shlibdeps runs only in what looks like a source package
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/tracectl" "$root/usr/sbin/tracerd")
sed -e "s/@MAINTAINER@/$maintainer/" \
	-e "s/@VERSION@/$version/; s/@SIZE@/$(du -sk "$root" | cut -f 1)/; s#@LIBRARIES@#${libraries#*=}#" \
	packaging/debian/control >"$root/DEBIAN/control"
dpkg-deb --root-owner-group -Zgzip --build "$root" "$output"
