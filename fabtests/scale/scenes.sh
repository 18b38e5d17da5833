# shellcheck shell=bash
# scenes.sh: runs the measuring programs, for the test and for the benchmark.

scale_source=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
scale_build=$(readlink -m "${RIPSTOP_BUILD:-.}")
export FI_PROVIDER=ripstop FI_PROVIDER_PATH=$scale_build/.libs IPATH_NO_BACKTRACE=1

# crowd LINK SCENE OPTION...: over that link alone.
crowd() {
	FI_RIPSTOP_LINKS=$1 "$scale_build/fabtests/scale/crowd" "${@:2}"
}

# crowd_on_hosts HOSTS SCENE OPTION...
crowd_on_hosts() {
	"$scale_source/on-hosts" "$1" "$scale_build/fabtests/scale/crowd" "${@:2}"
}

# depth KIND DEPTH [ROUNDS [fresh]]: runs under the command in $under, if there is one.
depth() {
	FI_RIPSTOP_UNEXPECTED_HEADERS=1G ${under:-} "$scale_build/fabtests/scale/depth" "$@"
}

count_instructions() {
	local under="valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null"
	local log
	log=$(depth "$@" 2>&1) || {
		echo "$log" >&2
		return 1
	}
	awk '$2 == "I" && $3 == "refs:" { gsub(",", "", $4); print $4 }' <<<"$log"
}

# instructions KIND DEPTH ROUNDS [fresh]: what one operation takes, beyond all opening and closing.
instructions() {
	local none all
	{
		all=$(count_instructions "$@") && read -r none || return
	} < <(count_instructions "$1" 1 "${@:3}")
	echo "instructions $(((all - none) / ($2 - 1) / $3))"
}
