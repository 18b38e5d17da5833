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

# run_mpi HOSTS TRANSPORT COLUMN...
# Each transport's components are the only ones allowed, so Open MPI has nothing to fall back on.
run_mpi() {
	local options=(--bind-to none) name
	local ucx=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self)
	local ofi=(--mca pml cm --mca mtl ofi --mca btl self --mca mtl_ofi_provider_include "$2")
	case $1:$2 in
	one:btl) options+=(--mca pml ob1 --mca btl "self,vader") ;;
	two:btl) options+=(--mca pml ob1 --mca btl "self,tcp" --mca btl_tcp_if_include data1) ;;
	one:ucx) options+=("${ucx[@]}" -x "UCX_TLS=sm,self") ;;
	two:ucx) options+=("${ucx[@]}" -x "UCX_TLS=tcp,self" -x UCX_NET_DEVICES=data1) ;;
	*) options+=("${ofi[@]}" -x "FI_PROVIDER=$2") ;;
	esac
	for name in "${!FI_@}"; do options+=(-x "$name"); done
	case $1 in
	one) options+=(--host host1:2) ;;
	two) options+=(--host "host1,host2") ;;
	esac
	timeout --kill-after=5 "${limit:?}" "${stack_launcher:?}" -n 2 "${options[@]}" \
		"${work:?}/mpi" "${seconds:?}" "${@:3}"
}

# run_api HOSTS TRANSPORT COLUMN...
run_api() {
	local provider=$2 far=host1 names=("${@:3}") status=0
	local program=(timeout "$limit" env ${stack_prefix:+"LD_LIBRARY_PATH=$stack_prefix/lib"})
	[[ $1 == one ]] || far=host2
	[[ $2 != rxm ]] || provider="tcp;ofi_rxm"
	# libfabric's tcp has atomics only under rxm.
	[[ $2 != tcp ]] || read -ra names <<<"${names[*]/fadd8/}"
	((${#names[@]})) || return 0
	lab on "$far" "${program[@]}" "$work/api" 1 "$provider" "$seconds" "${names[@]}" \
		3<"$work/to1" 4>"$work/to0" &
	"${program[@]}" "$work/api" 0 "$provider" "$seconds" "${names[@]}" \
		4>"$work/to1" 3<"$work/to0" || status=$?
	wait $! && return "$status"
}

# refute HOSTS TRANSPORT LOG BYTES-ON-DATA1 BYTES-ELSEWHERE: prints why a run does not count.
refute() {
	local link=shm stray=$(($4 + $5)) payload
	payload=$(awk '$1 == "result" { sum += $4 } END { printf "%.0f", sum }' "$3")
	if [[ $1 == two ]]; then
		link=tcp stray=$5
		(($4 >= payload)) || echo "the data link carried $4 bytes of $payload"
	fi
	((stray < launcher_bytes)) || echo "$stray bytes went over a link that is not being measured"
	if [[ $2 == ripstop ]] && (($(grep -c "^ripstop: .* links=$link " "$3") < 2)); then
		echo "Ripstop did not report $link as the one link of both ranks"
	fi
}

# run_once LEVEL HOSTS TRANSPORT COLUMN...: adds to the level's samples, or says what went wrong.
run_once() {
	local log=$work/log data other fault
	data=$(traffic data1)
	other=$(traffic lo launch)
	if "run_$1" "${@:2}" >"$log" 2>&1 </dev/null; then
		fault=$(refute "$2" "$3" "$log" $(($(traffic data1) - data)) \
			$(($(traffic lo launch) - other)))
	else
		fault="exit status $?"
	fi
	if [[ $fault ]]; then
		printf '\nbench: %s failed (%s, hosts: %s): %s\n' "$3" "$1" "$2" "$fault" >&2
		tail -n 30 "$log" >&2
		return 1
	fi
	awk -v row="$2 $3" '$1 == "result" { print row, $2, $3 }' "$log" >>"$work/$1.samples"
}
