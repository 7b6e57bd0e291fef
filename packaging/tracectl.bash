# shellcheck shell=bash
# Completion for tracectl. Verbs, kinds and flags come from its --help, so they are those of the installed version.

# _tracectl_terms PATTERN WORD...: the first word of the matching rows of `tracectl WORD... --help`.
_tracectl_terms() {
	local pattern=$1
	shift
	"${COMP_WORDS[0]}" "$@" --help 2>/dev/null |
		sed -nE "/^Examples/,\$d; s/^ +(-[a-zA-Z], )?($pattern)( .*)?\$/\2/p"
}

# _tracectl_offer PREFIX: offers the lines of standard input that fit. They are users' text, and are never expanded.
_tracectl_offer() {
	local line
	while IFS= read -r line; do
		[[ -z $line || $1$line != "$current"* ]] || COMPREPLY+=("$(printf '%s%q' "$1" "$line")")
	done
}

_tracectl_words() {
	_tracectl_offer '' < <(printf '%s\n' "$@")
}

# _tracectl_names WORD...: the first column of that listing.
_tracectl_names() {
	_tracectl_offer '' < <("${COMP_WORDS[0]}" "${global[@]}" "$@" --json 2>/dev/null |
		grep -o '{"name":"[^"]*"' | cut -d '"' -f 4)
}

_tracectl_value() {
	case $1 in
	-p | --pid) _tracectl_offer '' < <(cd /proc && printf '%s\n' [0-9]*) ;;
	--comm) _tracectl_offer '' < <(cat /proc/[0-9]*/comm 2>/dev/null) ;;
	--unit) _tracectl_offer '' < <(systemctl list-units --plain --no-legend -t service,scope 2>/dev/null | cut -d ' ' -f 1) ;;
	--return-probes) _tracectl_words auto on off ;;
	--peers) _tracectl_words on off ;;
	--children) _tracectl_words exact late none ;;
	--level) _tracectl_words off timestamps data ;;
	--zones | --stacks)
		_tracectl_offer "${current%"${current##*,}"}" < <("${COMP_WORDS[0]}" events 2>/dev/null |
			sed -n '/^process:/d; /^cost:/d; s/^\([a-z]*\): .*/\1/p')
		;;
	-o | --output | --socket | --cgroup | --password-file | --ca-file) ;; # a file name, which readline completes
	*) return 1 ;;
	esac
}

_tracectl() {
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} global=() words=() at
	COMPREPLY=()

	for ((at = 1; at < COMP_CWORD; at++)); do
		case ${COMP_WORDS[at]} in
		--socket) global=(--socket "${COMP_WORDS[++at]}") ;;
		--)
			((at + 1 < COMP_CWORD)) || _tracectl_offer '' < <(compgen -c -- "$current")
			return
			;;
		*) words+=("${COMP_WORDS[at]}") ;;
		esac
	done
	! _tracectl_value "$previous" || return 0

	local verb=("${words[@]:0:1}")
	case ${words[0]-} in schedule | report | diff | export) [[ ${words[1]--} == -* ]] || verb+=("${words[1]}") ;; esac
	[[ ${words[0]-} != fleet || ${words[1]--} == -* ]] || verb+=("${words[1]}")
	if [[ $current == -* ]]; then
		_tracectl_offer '' < <(_tracectl_terms '--[a-z-]+' "${verb[@]}")
		return
	fi

	case ${verb[*]} in
	'' | report | diff | export) _tracectl_offer '' < <(_tracectl_terms '[a-z][a-z-]*' "${verb[@]}" | grep -vx tracectl) ;;
	why | top) _tracectl_value --comm && _tracectl_value --unit ;;
	fleet) _tracectl_words push report diff ;;
	'fleet report' | 'fleet diff') ((${#words[@]} > 2)) || _tracectl_words findings cpu locks waits growth ;;
	schedule) _tracectl_words add list run remove ;;
	'schedule run' | 'schedule remove') _tracectl_names schedule list ;;
	stop | set | snapshot | mark) _tracectl_names status ;;
	info | dump | report* | diff* | export* | 'fleet push')
		_tracectl_words last
		_tracectl_names list
		_tracectl_offer '' < <(compgen -d -- "$current")
		;;
	esac
}

complete -o default -F _tracectl tracectl
