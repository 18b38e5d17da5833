# shellcheck shell=bash
# launch.sh: starts two ranks under the selected MPI, which is left no transport but the one named.
# With `bystander` set, a pair on one host gets a third rank on the other, which it reaches by TCP.

# launch HOSTS TRANSPORT PROGRAM...
launch() {
	local settings=() options=() hosts=host1,host2 name
	[[ $1 == two ]] || hosts=host1:2${bystander:+,host2}
	case $1:$2 in
	one:ucx) settings=("UCX_TLS=sm,self${bystander:+,tcp}" ${bystander:+UCX_NET_DEVICES=data1}) ;;
	two:ucx) settings=("UCX_TLS=tcp,self" UCX_NET_DEVICES=data1) ;;
	*) settings=("FI_PROVIDER=${2/rxm/tcp;ofi_rxm}") ;;
	esac
	for name in "${!FI_@}" RIPSTOP_BENCH_LINE; do settings+=("$name=${!name}"); done
	# Programs that were built elsewhere find this MPI's library so.
	[[ -z ${stack_prefix:-} ]] || settings+=("LD_LIBRARY_PATH=$stack_prefix/lib")
	if [[ ${mpi:?} == mpich ]]; then confine_mpich "$@"; else confine_open_mpi "$@"; fi
	timeout --kill-after=5 "${limit:?}" "${stack_launcher:?}" -n $((2 + ${bystander:-0})) \
		"${options[@]}" env "${settings[@]}" "${@:3}"
}

confine_open_mpi() {
	options=(--host "$hosts" --bind-to none)
	case $1:$2 in
	one:btl)
		options+=(--mca pml ob1 --mca btl "self,vader${bystander:+,tcp}" --mca btl_tcp_if_include data1)
		;;
	two:btl) options+=(--mca pml ob1 --mca btl "self,tcp" --mca btl_tcp_if_include data1) ;;
	*:ucx) options+=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self) ;;
	*)
		options+=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include "$2"
			--mca btl "self,ofi" --mca osc rdma --mca osc_rdma_btls ofi)
		;;
	esac
}

confine_mpich() {
	local module=ofi
	[[ $2 != ucx ]] || module=ucx
	options=(-hosts "$hosts")
	settings+=("MPIR_CVAR_CH4_NETMOD=$module" MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_DEBUG_SUMMARY=1)
}

describe_launch() {
	local name="Open MPI"
	[[ $mpi != mpich ]] || name=MPICH
	echo "$name $("$stack_launcher" --version | grep -Eom1 '[0-9]+(\.[0-9]+)+')"
}
