# shellcheck shell=bash
# scene.sh: TAP tests that each run in a lab of their own, and what they assert of a job.
#
# A script defines its tests, calls `enter_scene "$@"`, and lists them with `quick` and `long`.
# Given a test's name and arguments, it runs that one alone.

# shellcheck source=fabtests/mpi/proof.sh
. "$RIPSTOP_SOURCE/fabtests/mpi/proof.sh"
# shellcheck source=fabtests/fault/traffic.sh
. "$RIPSTOP_SOURCE/fabtests/fault/traffic.sh"

script=$(readlink -f "$0")
lab_shape=(--links 2)
# This bounds a hang. No test is about how long something takes.
patience=40

show_job() {
	grep -hv '^stall ' job.out job.err 2>/dev/null | tail -n 40 || true
}

enter_scene() {
	local refusal
	if [[ ${RIPSTOP_LAB:-} ]]; then
		set -e
		trap show_job EXIT
		"$@"
		exit
	fi
	chosen=$*
	refusal=$(lab check 2>&1) || tap_skip_all "$refusal"
}

# is_wanted quick|long TEST...
is_wanted() {
	[[ ($1 == quick || ${RIPSTOP_TEST_LONG:-}$chosen) && ${*:2} == "$chosen"* ]]
}

quick() {
	is_wanted quick "$@" || return 0
	tap_check "$*" lab run "${lab_shape[@]}" "$script" "$@"
}

long() {
	if is_wanted long "$@"; then quick "$@"; fi
}

# with_stack STACK quick|long TEST...: a test that needs that MPI.
with_stack() {
	is_wanted "${@:2}" || return 0
	if stack_select "$1"; then "${@:2}"; else tap_missing "${*:3}" "$stack_lack"; fi
}

# eventually COMMAND...
eventually() {
	within "$patience" "$@" || fail "never true: $*"
}

is_past() {
	! grep -q WRONG job.err || fail "the traffic is wrong"
	has_reached "$1"
}

# goes_on ROUNDS: the job finishes so many more rounds.
goes_on() {
	eventually is_past $(($(rounds) + $1))
}

has_carried() {
	(($(sent_on "${@:2}") >= $1))
}

# carries LINK [HOST]: it takes more than handshakes and probes could account for.
carries() {
	eventually has_carried $(($(sent_on "$@") + 1000000)) "$@"
}

# start_job FORM: gentle traffic between the two hosts. FORM is rdm, triggered, connected,
# or an MPI stack.
start_job() {
	form=$1
	case $form in
	rdm) start_ranks '1 2' --gentle ;;
	triggered | connected) start_ranks '1 2' --gentle "--$1" ;;
	*)
		stack_select "$1"
		build_mpi_traffic traffic
		"$job" "$1" 2 2 "$PWD/traffic" --gentle >job.out 2>job.err &
		pids+=($!)
		;;
	esac
	goes_on 10
}

start_on_both_links() {
	start_job "$@"
	carries data1
	carries data2
}

# finish_job: every rank has found all of its traffic right, and Ripstop carried it.
finish_job() {
	local pid
	goes_on 10
	touch stop
	for pid in "${pids[@]}"; do
		eventually has_ended "$pid"
		wait "$pid" || fail "a rank ended with status $?"
	done
	expect_match "$(<job.out)" '^rank 0 checked [1-9][0-9]* bytes .* lost 0 peers'
	expect_counted messages "$far_link"
	expect_counted rma "$far_link"
	# MPICH makes these atomics out of messages.
	[[ ${form:-} == mpich ]] || expect_counted atomics "$far_link"
}

# failovers: the most that any endpoint reports for a peer.
failovers() {
	report_lines | sed -E 's/.* failovers=([0-9]+).*/\1/' | sort -n | tail -n 1
}

expect_failovers() {
	(($(failovers) >= $1)) || fail "the report has $(failovers) failovers, not $1 or more"
}

# said PATTERN [COUNT]: the provider has printed at least so many such lines.
said() {
	(($(grep -Ec "^ripstop: $1" job.err) >= ${2:-1}))
}
