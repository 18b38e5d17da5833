# shellcheck shell=bash
# scene.sh: scenes between two guests, and what their RDMA devices say of a job.

# shellcheck source=fabtests/fault/scene.sh
. "$RIPSTOP_SOURCE/fabtests/fault/scene.sh"

lab_shape=(--rdma --links 2 --timeout 1200)
patience=120
export RIPSTOP_JOB_TIMEOUT=1100
# With no setting, the first call is by TCP, which may carry data until RDMA is there.
far_link='verbs(,tcp)?'

# require_guests: ends the script, with the reason, if they cannot run here.
require_guests() {
	local refusal
	[[ ${RIPSTOP_LAB:-} ]] || refusal=$(lab check --rdma 2>&1) ||
		tap_missing_all "tests on Soft-RoCE" "guests: $refusal"
}

# A new process is dear in a guest, and takes its core from the job, so waits start none.
within() {
	local deadline=$((SECONDS + $1))
	echo "at $SECONDS s, waits until: ${*:2}"
	[[ ${silence:-} ]] || exec {silence}<> <(:)
	until "${@:2}"; do
		((SECONDS <= deadline)) || return 1
		read -r -t 0.5 -u "$silence" || true
	done
}

# A rank that finds something wrong ends.
is_past() {
	local pid count=0
	for pid in "${pids[@]}"; do
		! has_ended "$pid" || fail "a rank has ended"
	done
	[[ ! -s progress ]] || read -r count _ <progress
	((count >= $1))
}

# Paths that come and go would crowd all else out.
show_job() {
	(($?)) || return 0
	grep -Ehv '^stall |: a path failed|: paths work again' job.out job.err | tail -n 20 || true
	grep -h ': a path failed' job.err | tail -n 12 || true
	{ dmesg && lab on host2 dmesg; } | grep -E 'traps:|segfault|WATCHDOG' | tail -n 4 || true
	timeout 20 "$RIPSTOP_BUILD/util/ripstop" status || true
	[[ ! -e progress ]] || echo "$(rounds) rounds and $(counted sent_pkts) packets in $SECONDS s"
} 2>/dev/null

# add_up FILE...: leaves the result in $sum.
add_up() {
	local file number
	sum=0
	for file; do
		[[ -e $file ]] || continue
		read -r number <"$file"
		sum=$((sum + number))
	done
}

# count NAME [DEVICE]: a counter of one of this host's devices, or of all together.
count() {
	# shellcheck disable=SC2086
	add_up /sys/class/infiniband/${2:-*}/ports/1/hw_counters/"$1"
}

counted() {
	local sum
	count "$@"
	echo "$sum"
}

# other_packets: those that this host has sent on its cables and that were not RDMA.
other_packets() {
	local sum
	add_up /sys/class/net/data?/statistics/tx_packets
	echo $((sum - $(counted sent_pkts)))
}

has_counted() {
	local sum
	count "${@:2}"
	((sum >= $1))
}

# rdma_carries DEVICE...: each sends more than handshakes and probes could account for.
rdma_carries() {
	local device
	local -A goals
	for device; do goals[$device]=$(($(counted sent_pkts "$device") + 500)); done
	for device; do eventually has_counted "${goals[$device]}" sent_pkts "$device"; done
}

# Over the next rounds, nineteen in twenty of this host's packets are RDMA.
tcp_stands_by() {
	local rdma other
	rdma=$(counted sent_pkts) other=$(other_packets)
	goes_on 20
	((20 * ($(other_packets) - other) < $(counted sent_pkts) - rdma))
}

# start_on_rdma FORM: as start_job, and both devices then carry the data.
start_on_rdma() {
	# A guest would take long to compile it.
	[[ $1 != system ]] || build_mpi_traffic() { cp "$prebuilt/traffic" "$1"; }
	start_job "$1"
	rdma_carries rxe1 rxe2
}

# Programs are built here, on the machine itself, before any guest starts.
[[ ${RIPSTOP_LAB:-} ]] || export prebuilt=$TMPDIR
