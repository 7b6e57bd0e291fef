# shellcheck shell=sh
# What scripts need to know about the Debian system under them. Sourced.

# Prints this system's code name, such as bookworm.
debian_suite() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# Prints the address that this machine's apt takes Debian from. The label is known only after an `apt-get update`.
debian_mirror() {
	# shellcheck disable=SC2016 # the parentheses are apt's
	{
		apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'
		apt-get indextargets --format '$(REPO_URI)' --no-release-info "Release: $(debian_suite)"
	} | grep -m 1 . && return
	echo "apt has no Debian mirror among its sources" >&2
	return 1
}

# debian_packages SUITE LIST...: prints the packages that those files name. A line "SUITE: NAME" is for that suite alone.
debian_packages() (
	suite=$1
	shift
	sed "s/ *#.*//; s/^$suite: *//; /: /d; /^\$/d" "$@" | LC_ALL=C sort -u
)
