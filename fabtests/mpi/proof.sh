# shellcheck shell=bash
# proof.sh: runs jobs in a TAP test, and shows from Ripstop's report that it carried them.

# shellcheck source=fabtests/tap.sh
. "$RIPSTOP_SOURCE/fabtests/tap.sh"
# shellcheck source=fabtests/mpi/stack.sh
. "$RIPSTOP_SOURCE/fabtests/mpi/stack.sh"

job=$RIPSTOP_SOURCE/fabtests/mpi/job
# The links that jobs are expected to use, within a host and between hosts.
near_link=shm far_link=tcp

# require_stack NAME: selects it, or ends the script with the reason why it cannot run.
require_stack() {
	local refusal
	refusal=$("$RIPSTOP_SOURCE/contrib/lab/lab" check 2>&1) || tap_skip_all "$refusal"
	stack=$1
	stack_select "$stack" && return
	[[ $stack == system ]] || tap_skip_all "needs $stack_lack"
	tap_missing_all "MPI jobs" "$stack_lack"
}

# test_with TOOL FUNCTION ARGUMENT...: a test that needs a program.
test_with() {
	if command -v "$1" >/dev/null; then tap_test "${@:2}"; else tap_missing "${*:2}" "$1"; fi
}

# run_job ARGUMENT...: leaves the output in job.out and job.err, and fails if the job does.
run_job() {
	local status=0
	"$job" "$@" >job.out 2>job.err || status=$?
	tail -n 60 job.out job.err
	return "$status"
}

# report_lines: one for each peer of each endpoint, even if a launcher ran two of them together.
report_lines() {
	grep -aEo 'ripstop: [^ ]+ peer [0-9a-f]+: links=[a-z,]*( [a-z_]+=[0-9]+)+' job.err || true
}

# program_output: all that the job printed but Ripstop's lines, one of which may have landed in the
# middle of a line that another rank printed in parts.
program_output() {
	cat job.out job.err | sed -z 's/ripstop: [^\n]*\n//g'
}

# expect_link LINK RANKS: exactly that many processes report that the link carried data.
expect_link() {
	local count
	count=$(report_lines | awk -v link="[=,]$1(,|\$)" '$5 ~ link { print $2 }' | sort -u | wc -l)
	((count == $2)) || fail "$count ranks report the link $1, not $2"
}

# expect_carried HOSTS RANKS: each rank used the near link within its host, the far one beyond it,
# and no other.
expect_carried() {
	local link ranks
	for link in shm verbs tcp; do
		ranks=0
		if [[ $link == "$near_link" && $2 -gt $1 || $link == "$far_link" && $1 -gt 1 ]]; then
			ranks=$2
		fi
		expect_link "$link" "$ranks"
	done
}

# expect_counted FIELD LINK: the report counts such operations on that link.
expect_counted() {
	expect_match "$(report_lines)" "links=$2 .* $1=[1-9]"
}

# expect_counted_on_hosts FIELD HOSTS: on every link that such a job has.
expect_counted_on_hosts() {
	expect_counted "$1" "$near_link"
	(($2 == 1)) || expect_counted "$1" "$far_link"
}
