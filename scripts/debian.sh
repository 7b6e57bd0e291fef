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

# Makes apt read one suite of Debian, with its lists in the current directory. The machine's own lists are left alone.
debian_use_suite() (
	mirror=$(debian_mirror) || return
	mkdir -p lists/partial archives/partial
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >sources.list
	cat >apt.conf <<-EOF
		Dir::Etc::SourceList "$PWD/sources.list";
		Dir::Etc::SourceParts "/dev/null";
		Dir::State::Lists "$PWD/lists";
		Dir::State::Status "/dev/null";
		Dir::Cache "$PWD";
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
	EOF
	apt-get -c apt.conf --error-on=any update
)
