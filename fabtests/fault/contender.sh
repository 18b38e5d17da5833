# shellcheck shell=bash
# contender.sh: starts a two-rank MPI job in a lab, over Ripstop or over one of its peers.

# shellcheck source=fabtests/fault/traffic.sh
. "$RIPSTOP_SOURCE/fabtests/fault/traffic.sh"

# start_over STACK ripstop|btl|ucx|tcp PROGRAM [ARGUMENT...]
# Each may use the links in $data_links, by default both, but libfabric's tcp can use only one.
start_over() {
	local over=native settings=() links=${data_links:-data1,data2}
	case $2 in
	ripstop) over=ripstop ;;
	btl) settings=(OMPI_MCA_pml=ob1 "OMPI_MCA_btl_tcp_if_include=$links") ;;
	ucx)
		settings=(OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any
			"UCX_TLS=tcp,self" "UCX_NET_DEVICES=$links")
		;;
	tcp) over=tcp settings=(FI_PROVIDER=tcp FI_TCP_IFACE=data1) ;;
	esac
	RIPSTOP_JOB_TIMEOUT=300 "$RIPSTOP_SOURCE/fabtests/mpi/job" --over "$over" "$1" 2 2 \
		env "${settings[@]}" "${@:3}" >job.out 2>job.err </dev/null &
	pids=($!)
}

has_reached_or_ended() {
	has_reached "$1" || has_ended "${pids[0]}"
}

# fate_within SECONDS: prints `runs` if the traffic goes on that soon, or `hangs` or `aborts`.
fate_within() {
	local goal=$(($(rounds) + 3))
	within "$1" has_reached_or_ended "$goal" || true
	if has_reached "$goal"; then
		echo runs
	elif has_ended "${pids[0]}"; then
		echo aborts
	else
		echo hangs
	fi
}

# ends_well: stops the traffic, and succeeds if all of it was right.
ends_well() {
	touch stop
	within 20 has_ended "${pids[0]}" && wait "${pids[0]}" && grep -q '^longest stall' job.out
}
