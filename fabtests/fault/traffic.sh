# shellcheck shell=bash
# traffic.sh: starts, follows and ends the traffic program in a lab, in the current folder.
#
# All ranks write to job.out and job.err.

# shellcheck source=fabtests/mpi/stack.sh
. "$RIPSTOP_SOURCE/fabtests/mpi/stack.sh"

PATH=$RIPSTOP_SOURCE/contrib/lab:$PATH
export FI_RIPSTOP_IFACE=^launch FI_RIPSTOP_REPORT=1
pids=()

# start_ranks 'HOST...' [OPTION...]: one rank at libfabric's API for each host number.
start_ranks() {
	local hosts rank
	read -ra hosts <<<"$1"
	for rank in "${!hosts[@]}"; do
		lab on "host${hosts[rank]}" env FI_PROVIDER_PATH="$RIPSTOP_BUILD/.libs" \
			${preload:+"LD_PRELOAD=$preload"} "$RIPSTOP_BUILD/fabtests/fault/traffic" \
			--rank "$rank" --ranks "${#hosts[@]}" "${@:2}" >>job.out 2>>job.err &
		pids+=($!)
	done
}

# build_mpi_traffic PROGRAM: for the MPI that stack_select has chosen.
build_mpi_traffic() {
	stack_build "$1" "$RIPSTOP_SOURCE"/fabtests/fault/{traffic,over_mpi}.c
}

rounds() {
	local count=0
	[[ ! -s progress ]] || read -r count _ <progress
	echo "$count"
}

# within SECONDS COMMAND...: fails unless the command succeeds that soon.
within() {
	local deadline=$((SECONDS + $1))
	until "${@:2}"; do
		((SECONDS <= deadline)) || return 1
		sleep 0.05
	done
}

has_reached() {
	(($(rounds) >= $1))
}

has_ended() {
	! kill -0 "$1" 2>/dev/null
}

# sent_on LINK [HOST]: the bytes that a host, by default host1, has sent on the link.
sent_on() {
	lab sent "$1" "${2:-host1}"
}
