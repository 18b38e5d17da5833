# shellcheck shell=bash
# transports.sh: runs a benchmark program once over one transport, and proves that it did.

# More than a launcher says in a job, and less than a default run moves over a wrong link.
launcher_bytes=$((2 << 20))

# traffic INTERFACE...: the bytes that host1 has sent and received on them.
traffic() {
	local interface total=0
	for interface; do
		total=$((total + $(<"/sys/class/net/$interface/statistics/rx_bytes")))
		total=$((total + $(<"/sys/class/net/$interface/statistics/tx_bytes")))
	done
	echo "$total"
}

# refute HOSTS TRANSPORT BYTES-ON-ITS-INTERFACE BYTES-IN-ALL: prints why the run does not count.
refute() {
	local link=shm payload
	[[ $1 == one ]] || link=tcp
	payload=$(awk '$1 == "result" { sum += $4 } END { printf "%.0f", sum }' log)
	[[ -z $interface ]] || (($3 >= payload)) || echo "$interface carried $3 bytes of $payload"
	(($4 - $3 < launcher_bytes)) || echo "$(($4 - $3)) bytes went over a link that is not measured"
	if [[ $2 == ripstop ]] && (($(grep -c "ripstop: .* links=$link " log) < 2)); then
		echo "Ripstop did not report $link as the one link of both ranks"
	fi
	if [[ $2 == ripstop && ${bystander:-} ]] && (($(grep -c 'ripstop: .* links=tcp ' log) < 4)); then
		echo "Ripstop did not report tcp as the link between the third rank and both others"
	fi
	# An MPICH that was built with one module takes it whatever it is asked for.
	if [[ ${mpi:?}:$2 == mpich:ucx ]] && ! grep -q 'UCX netmod' log; then
		echo "MPICH did not report its UCX module"
	fi
}

# run_once RUNNER HOSTS TRANSPORT COLUMN...: adds to `samples`, or says what went wrong.
run_once() {
	local interface='' own all fault
	[[ $2:$3 != one:tcp ]] || interface=lo
	[[ $2 != two ]] || interface=data1
	own=$(traffic $interface) all=$(traffic lo launch data1)
	if "run_$1" "${@:2}" >log 2>&1 </dev/null; then
		fault=$(refute "$2" "$3" $(($(traffic $interface) - own)) $(($(traffic lo launch data1) - all)))
	else
		fault="exit status $?"
	fi
	if [[ $fault ]]; then
		printf '\nbench: %s failed (%s, hosts: %s): %s\n' "$3" "$1" "$2" "$fault" >&2
		tail -n 30 log >&2
		return 1
	fi
	awk -v row="$2 $3" '$1 == "result" { print row, $2, $3, $5 + 0, $6 + 0 }' log >>samples
}
