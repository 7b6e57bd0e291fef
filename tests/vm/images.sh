# shellcheck shell=bash disable=SC2154
# Makes what a guest boots from, and keeps it outside the checkout. Sourced by tests/vm/run, which sets $here.
# Each function prints the path of its product; a lock lets several guests start at once.

# shellcheck source=scripts/debian.sh
. "$here/../../scripts/debian.sh"

if [ "$(id -u)" = 0 ]; then
	cache=${TRACERD_VM_CACHE:-/var/cache/tracerd-vm}
else
	cache=${TRACERD_VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tracerd-vm}
fi

# cached PATH MAKER ARGUMENT...: unless PATH exists, runs MAKER ARGUMENT... in an empty directory, where it leaves "out".
cached() {
	local path=$1
	shift
	mkdir -p "$cache"
	if [ ! -e "$path" ]; then
		(
			flock 9
			[ ! -e "$path" ] || exit 0
			rm -rf --one-file-system "$path.new"
			mkdir "$path.new"
			cd "$path.new" || exit
			"$@" >log 2>&1 || die "could not make $path: see $path.new/log"
			mv out "$path"
			rm -rf --one-file-system "$path.new"
		) 9>"$path.lock"
	fi
	echo "$path"
}

# From 6.19 a kernel is split over up to three packages.
unpack_kernel() {
	local series=$1 suite=$2 release package
	debian_use_suite "$suite" || return
	apt-cache -c apt.conf pkgnames linux- >names
	release=$(sed -n "s/^linux-image-\($series\..*-cloud-amd64\)\$/\1/p" names | sort -V | tail -n 1)
	[ -n "$release" ] || { echo "Debian's $suite has no cloud kernel $series" && return 1; }
	grep -Fx --regexp=linux-{image,binary,modules}-"$release" names | xargs apt-get -c apt.conf download || return
	for package in ./*.deb; do
		dpkg-deb -x "$package" all || return
	done
	mkdir -p out/modules &&
		find all -type f -name 'vmlinuz*' -exec mv {} out/vmlinuz \; &&
		find all \( -name 'overlay.ko*' -o -name 'loop.ko*' \) -exec mv {} out/modules \; &&
		[ -e out/vmlinuz ]
}

# kernel_directory SERIES: Debian's newest cloud kernel of that series when it was first asked for, unpacked.
kernel_directory() {
	local suite
	suite=$(awk -v series="$1" '$1 == series "" { print $2 }' "$here/kernels.txt")
	[ -n "$suite" ] || die "Linux $1 is not in tests/vm/kernels.txt"
	cached "$cache/linux-$1" unpack_kernel "$1" "$suite"
}

# Disk 54524143 with one partition of 8 GiB at 1 MiB, so that the kernel can find it by PARTUUID.
write_partition_table() {
	truncate -s 8193M "$1" &&
		printf 'CART\0\0\0\0\0\0\x83\0\0\0\0\x08\0\0\0\0\0\x01' | dd of="$1" bs=1 seek=440 conv=notrunc &&
		printf '\x55\xaa' | dd of="$1" bs=1 seek=510 conv=notrunc
}

make_root() {
	local mirror
	[ "$(id -u)" = 0 ] || { echo "only root can make the guest's file system" && return 1; }
	mirror=$(debian_mirror) || return
	unshare --mount mmdebstrap --variant=apt --include="$2" "$1" root "deb $mirror $1 main" &&
		install -m 755 "$here/boot" root/boot/init && mkdir root/payload && echo guest >root/etc/hostname &&
		printf '127.0.0.1 localhost guest\n' >root/etc/hosts &&
		mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0,offset=1048576 -d root out 8G && write_partition_table out
}

# root_image SUITE LIST...: that release of Debian with the packages that those files name, as an ext4 image.
root_image() {
	local packages key
	packages=$(debian_packages "$@" | paste -sd,)
	key=$(cat - "$here/boot" <<<"$packages" | sha256sum | cut -c1-12)
	cached "$cache/$1-$key.ext4" make_root "$1" "$packages"
}
