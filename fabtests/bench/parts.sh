# shellcheck shell=bash disable=SC2034
# parts.sh: says what each part of the benchmark measures, over which transports, and for how long.
#
# plan_PART sets `heading`, `columns` and `rows` (see table.awk), and whichever of these differ:
# `mpi`, the stack; `runner`, from runners.sh; `pace`, the seconds for a sample; `takes`, the
# samples of a column in one run, up to as many as there are rounds; `turns`, the rounds; `unit`,
# if the columns share one; and `bystander`, 1 for a third rank.

all_parts=(mpi cluster api sweep variants windows mpich threads overlap hpcc lammps imb)

# The largest message of each of Ripstop's protocols: within a cache line, injected, always in one
# record of shared memory, in one if there is room, always eager over TCP, eager or trailing at all,
# and pushed whole over TCP.
thresholds=(32 1024 8192 16384 65536 131072 1048576)

mpi_columns="lat8=8 B, µs|lat4k=4 KiB, µs|lat64k=64 KiB, µs|lat4m=4 MiB, µs|rate8=8 B, M/s|\
bw64k=64 KiB, GB/s|bw1m=1 MiB, GB/s|deep=deep, µs"
open_mpi_rows="one ripstop=Ripstop|one btl=btl/sm|one ucx=UCX|\
two ripstop=Ripstop|two btl=btl/tcp|two ucx=UCX|two tcp=tcp"
mpich_rows="one ripstop=Ripstop|one ucx=UCX|one shm=shm|one tcp=tcp|\
two ripstop=Ripstop|two ucx=UCX|two tcp=tcp"

# add_sized NAME TITLE BYTES...: adds a column for each size.
add_sized() {
	local size
	for size in "${@:3}"; do
		columns+="${columns:+|}$1:$size=${2:+$2, }"
		if ((size % (1 << 20) == 0)); then
			columns+="$((size >> 20)) MiB"
		elif ((size % 1024 == 0)); then
			columns+="$((size >> 10)) KiB"
		else
			columns+="$size B"
		fi
	done
}

# powers_of_two FIRST LAST
powers_of_two() {
	local size
	for ((size = $1; size <= $2; size *= 2)); do echo "$size"; done
}

sweep_sizes() {
	local size
	{
		powers_of_two 1 $((256 << 20))
		for size in "${thresholds[@]}"; do seq $((size - 1)) $((size + 1)); done
	} | sort -nu
}

plan_mpi() {
	heading="Under Open MPI" columns=$mpi_columns rows=$open_mpi_rows takes=3
}

plan_cluster() {
	heading="Within a host of a job on two" columns=$mpi_columns takes=3 bystander=1
	rows=$(choose "$open_mpi_rows" 'one .*')
}

plan_api() {
	heading="At libfabric's API" runner=api takes=3
	columns="taglat8=8 B, µs|tagrate8=8 B, M/s|put8=put 8 B, µs|put1m=put 1 MiB, GB/s|\
get8=get 8 B, µs|get1m=get 1 MiB, GB/s|fadd8=fetch-add, µs"
	rows="one ripstop=Ripstop|one shm=shm"
	! perftest_path >/dev/null || rows+="|one ucx=ucx_perftest"
	rows+="|two ripstop=Ripstop|two tcp=tcp|two rxm=tcp;ofi_rxm"
}

plan_sweep() {
	local size
	heading="By size" rows=$open_mpi_rows
	for size in ${sizes:-$(sweep_sizes)}; do add_sized lat "" "$size"; done
	for size in ${sizes:-$(powers_of_two 256 $((4 << 20)))}; do add_sized bw "" "$size"; done
}

print_sweep() {
	{
		print_table "$(choose "$columns" lat)" "latency, µs"
		print_table "$(choose "$columns" bw)" "bandwidth, GB/s"
	} | tee tables
	awk -f "${here:?}/plot.awk" tables >"${plot:?}"
}

plan_variants() {
	local variant list
	read -ra list <<<"${sizes:-8 4096 32768 65536 262144 1048576 16777216}"
	heading="Other ways to send" rows=$open_mpi_rows unit=µs
	for variant in cold unaligned fresh standing both early blocking probed working wavefront uneven; do
		add_sized "$variant" "${variant/both/both ways}" "${list[@]}"
	done
}

# Open MPI 4 has no one-sided operations of its own over TCP, as Debian sets it up.
plan_windows() {
	local list
	read -ra list <<<"${sizes:-8 4096 65536 1048576}"
	heading="With a window" mpi=ompi5 rows=$(choose "$open_mpi_rows" '... (ripstop|btl|ucx)') unit=µs
	add_sized put put "${list[@]}"
	add_sized get get "${list[@]}"
	add_sized beside "messages beside it" "${list[@]}"
}

plan_mpich() {
	heading="Under MPICH" mpi=mpich columns=$mpi_columns rows=$mpich_rows takes=3
}

plan_threads() {
	heading="Two threads" runner=threads takes=3 rows="one ripstop=Ripstop|one shm=shm"
	columns="alone=one thread, M/s|together=each of two, M/s|kept=rate kept, %"
}

plan_overlap() {
	heading="A transfer while the receiver sleeps" rows=$(choose "$open_mpi_rows" 'two .*') pace=0.2
	columns="overlap:$((16 << 20))=overlap of 16 MiB, %"
}

plan_hpcc() {
	heading="HPC Challenge" runner=hpcc rows=$open_mpi_rows turns=11
	columns="access=RandomAccess, M/s|fft=FFT, Gflop/s|ringlat=ring, µs|ringbw=ring, GB/s"
}

plan_lammps() {
	heading=LAMMPS runner=lammps rows=$open_mpi_rows turns=11 columns="melt=melt, ms"
}

plan_imb() {
	local list
	read -ra list <<<"${sizes:-8 4096 65536 1048576}"
	heading="Collectives" mpi=mpich runner=imb rows=$mpich_rows turns=11 unit=µs
	add_sized allreduce allreduce "${list[@]}"
	add_sized alltoall all-to-all "${list[@]}"
}
