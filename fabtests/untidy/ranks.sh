# shellcheck shell=bash
# ranks.sh: ranks of the traffic program with no settings, each under a command of its own.

# shellcheck source=fabtests/fault/scene.sh
. "$RIPSTOP_SOURCE/fabtests/fault/scene.sh"

lab_shape=(--links 1)
ranks=2
traffic_options=()

# start_rank [COMMAND...]: the next rank, under a command such as `lab on host2`.
start_rank() {
	"$@" env FI_PROVIDER_PATH="$RIPSTOP_BUILD/.libs" "$RIPSTOP_BUILD/fabtests/fault/traffic" \
		--rank "${#pids[@]}" --ranks "$ranks" --gentle "${traffic_options[@]}" \
		>>job.out 2>>job.err &
	pids+=($!)
}

start_on_two_hosts() {
	start_rank lab on host1
	start_rank lab on host2
}

# Only mpirun needs the link, and without it no setting has to keep the traffic off it.
drop_launch_link() {
	ip link delete launch
	unset FI_RIPSTOP_IFACE
}

# on_both COMMAND...
on_both() {
	lab on host1 "$@"
	lab on host2 "$@"
}

# expect_ended_with STATUS: every rank.
expect_ended_with() {
	local pid status
	for pid in "${pids[@]}"; do
		eventually has_ended "$pid"
		status=0
		wait "$pid" || status=$?
		expect_equal "status $status" "status $1"
	done
}

# finish_over LINK: all traffic was right, and each end of each pair reports that link alone.
finish_over() {
	goes_on 10
	touch stop
	expect_ended_with 0
	expect_match "$(<job.out)" '^rank 0 checked [1-9][0-9]* bytes .* lost 0 peers'
	expect_equal "$(report_lines | grep -c " links=$1 .* rma=[1-9]")" $((2 * (ranks - 1)))
}

# run_under_mpirun HOSTS [COMMAND...]: starts two ranks, each under the command.
run_under_mpirun() {
	stack_select "${mpi:-system}"
	build_mpi_traffic traffic
	"$job" "${mpi:-system}" "$1" 2 "${@:2}" "$PWD/traffic" --gentle "${traffic_options[@]}" \
		>job.out 2>job.err &
	pids+=($!)
}

# with_mpi quick|long TEST...
with_mpi() {
	with_stack system "$@"
}
