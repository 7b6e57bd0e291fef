# shellcheck shell=bash disable=SC2154
# Makes what a guest boots from, and keeps it outside the checkout. Sourced by tests/vm/run, which sets $here.
# Each function prints the path of its product; a lock lets several guests start at once.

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

unpack_kernel() {
	apt-get download "$1" && dpkg-deb -x ./*.deb all && mkdir -p out/modules && mv all/boot/vmlinuz-* out/vmlinuz &&
		find all \( -name 'overlay.ko*' -o -name 'loop.ko*' \) -exec mv {} out/modules \;
}

# kernel_directory SERIES: the newest cloud kernel of that series that apt knows, unpacked.
kernel_directory() {
	local package
	package=$(apt-cache pkgnames "linux-image-$1." | grep -- '-cloud-amd64$' | sort -V | tail -n 1) ||
		die "apt knows no cloud kernel $1: run apt-get update on Debian 12"
	cached "$cache/$package" unpack_kernel "$package"
}

# Disk 54524143 with one partition of 8 GiB at 1 MiB, so that the kernel can find it by PARTUUID.
write_partition_table() {
	truncate -s 8193M "$1" &&
		printf 'CART\0\0\0\0\0\0\x83\0\0\0\0\x08\0\0\0\0\0\x01' | dd of="$1" bs=1 seek=440 conv=notrunc &&
		printf '\x55\xaa' | dd of="$1" bs=1 seek=510 conv=notrunc
}

make_root() {
	[ "$(id -u)" = 0 ] || { echo "only root can make the guest's file system" && return 1; }
	unshare --mount mmdebstrap --variant=apt --include="$1" bookworm root &&
		install -m 755 "$here/boot" root/boot/init && mkdir root/payload && echo guest >root/etc/hostname &&
		printf '127.0.0.1 localhost guest\n' >root/etc/hosts &&
		mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0,offset=1048576 -d root out 8G && write_partition_table out
}

# root_image LIST...: Debian 12 with the packages that those files name, as an ext4 image.
root_image() {
	local packages key
	packages=$(sed 's/ *#.*//; /^$/d' "$@" | LC_ALL=C sort -u | paste -sd,)
	key=$(cat - "$here/boot" <<<"$packages" | sha256sum | cut -c1-12)
	cached "$cache/root-$key.ext4" make_root "$packages"
}
