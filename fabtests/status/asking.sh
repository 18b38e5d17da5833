# shellcheck shell=bash
# asking.sh: what the tests of the commands that ask running jobs share.

# shellcheck source=fabtests/fault/scene.sh
. "$RIPSTOP_SOURCE/fabtests/fault/scene.sh"

PATH=$RIPSTOP_BUILD/util:$PATH
export client=$RIPSTOP_SOURCE/fabtests/status/client.py

# needing TOOL... -- COMMAND...: runs a command that makes a test, if the tools are here.
needing() {
	local lack=
	while [[ $1 != -- ]]; do
		command -v "$1" >/dev/null || lack=$1
		shift
	done
	if [[ $lack ]]; then tap_missing "${*:3}" "$lack"; else "${@:2}"; fi
}

# report [OPTION...]: the JSON, whoever answers. The machine may be too busy for the usual timeout.
report() {
	ripstop status --json --timeout "$patience" "$@" || (($? == 1))
}

# shows FILTER [OPTION...]: jq's filter is true of the report, which is left in report.json.
shows() {
	report "${@:2}" >report.json && jq -e "$1" report.json >/dev/null
}

expect_shown() {
	shows "$@" || fail "not true: $1 of $(head -c 6000 report.json)"
}

soon_shown() {
	within "$patience" shows "$@" || fail "never true: $1 of $(head -c 6000 report.json)"
}

# field FILTER: of the last report.
field() {
	jq -c "$1" report.json
}

end_all() {
	kill -KILL "${pids[@]}"
	wait
}

# start COMMAND...: waits for its first line, which is left in the file said. Its id is in $pid.
start() {
	rm -f said
	"$@" >said &
	pid=$!
	pids+=("$pid")
	trap end_all EXIT
	eventually test -s said
}

in_terminal() {
	tmux -S terminal -f /dev/null "$@"
}

screen_has() {
	local pattern
	in_terminal capture-pane -p >seen
	for pattern; do
		grep -Eq "$pattern" seen || return
	done
}

# After a failure, the last screen is shown too.
show_job() {
	grep -hv '^stall ' job.out job.err seen 2>/dev/null | tail -n 60 || true
}
