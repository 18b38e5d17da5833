# shellcheck shell=bash
# runners.sh: the programs that are measured. Each has these functions:
#   need_RUNNER       if it has one: prints what is not installed
#   prepare_RUNNER    makes what it needs in the current folder, and names the software in `software`
#   run_RUNNER HOSTS TRANSPORT COLUMN...
#                     prints "result COLUMN VALUE BYTES", with no more bytes than it has moved,
#                     and then the cores' distance before and after, if the sample is short
# shellcheck disable=SC2034

# The first two cores that this process may use, as in measure.c.
mapfile -t cores < <(taskset -cp $$ | sed 's/.*: //' | tr , '\n' |
	awk -F- '{ for (core = $1; core <= $NF; core++) print core }')

hpcc_input=/usr/share/doc/hpcc/examples/_hpccinf.txt
lammps_input=/usr/share/lammps/examples/melt/in.melt
imb=${RIPSTOP_IMPI:-}/bin/IMB-MPI1

prepare_mpi() {
	software=$(describe_launch)
	[[ -e mpi-${mpi:?} ]] || stack_build "mpi-$mpi" "${here:?}"/{mpi,measure}.c
}

run_mpi() {
	launch "$1" "$2" "$PWD/mpi-$mpi" "${seconds:?}" "${@:3}"
}

# build_for_libfabric PROGRAM: also sets `with_libfabric`, to run it on the MPI's own libraries.
build_for_libfabric() {
	local flags library
	read -ra flags < <(pkg-config --cflags --libs libfabric)
	${CC:-cc} -D_GNU_SOURCE -O2 -g -pthread -o "$1" "$here/$1.c" "$here/measure.c" "${flags[@]}"
	[[ -e distance ]] || ${CC:-cc} -D_GNU_SOURCE -O2 -o distance "$here"/{distance,measure}.c
	with_libfabric=(env ${stack_prefix:+"LD_LIBRARY_PATH=$stack_prefix/lib"})
	library=$("${with_libfabric[@]}" fi_info --version 2>/dev/null | sed -n 's/^libfabric: //p') || :
	software="libfabric${library:+ $library}"
}

# with_distance COMMAND...: for a brief one that cannot add the distances to its results.
with_distance() {
	local before output
	before=$(./distance)
	output=$("$@") || return
	awk -v around="$before $(./distance)" '{ print $0, around }' <<<"$output"
}

prepare_api() {
	build_for_libfabric fabric
	mkfifo to0 to1
}

run_api() {
	local far=host1 names=("${@:3}") status=0
	local program=(timeout "${limit:?}" "${with_libfabric[@]}" ./fabric)
	if [[ $2 == ucx ]]; then
		run_perftest "${@:3}"
		return
	fi
	[[ $1 == one ]] || far=host2
	# libfabric's tcp has atomics only under rxm.
	[[ $2 != tcp ]] || read -ra names <<<"${names[*]//fadd8/}"
	((${#names[@]})) || return 0
	lab on "$far" "${program[@]}" 1 "${2/rxm/tcp;ofi_rxm}" "$seconds" "${names[@]}" 3<to1 4>to0 &
	"${program[@]}" 0 "${2/rxm/tcp;ofi_rxm}" "$seconds" "${names[@]}" 4>to1 3<to0 || status=$?
	((status == 0)) || kill $!
	wait $! && return "$status"
}

perftest_path() {
	PATH=${RIPSTOP_OMPI5:+$RIPSTOP_OMPI5/bin:}$PATH command -v ucx_perftest
}

# perftest COLUMN TEST STEPS-A-SECOND FIGURE: which is in terms of the client's fields.
perftest() {
	local program=(timeout "$limit" env "UCX_TLS=sm,self" "$(perftest_path)") steps
	steps=$(awk "BEGIN { printf \"%d\", 1000 + $3 * $seconds }")
	"${program[@]}" -c "${cores[1]}" >&2 &
	until [[ $(ss -Htln 'sport = 13337') ]]; do
		kill -0 $! || return
		sleep 0.01
	done
	"${program[@]}" localhost -c "${cores[0]}" -t "$2" -s 8 -n "$steps" -w $((steps / 5)) -f -v |
		tail -n 1 | awk -F, "{ print \"result $1\", $4, 0 }" && wait $!
}

# Its means over the whole run are taken, as in measure.c.
# shellcheck disable=SC2016
run_perftest() {
	local name
	for name; do
		case $name in
		taglat8) with_distance perftest "$name" tag_lat 3e6 '$4' ;;
		tagrate8) with_distance perftest "$name" tag_bw 15e6 '$8 / 1e6' ;;
		esac || return
	done
}

prepare_threads() {
	build_for_libfabric threads
}

run_threads() {
	# It is one process, with no second rank to take turns with.
	with_distance env -u RIPSTOP_BENCH_LINE timeout "$limit" "${with_libfabric[@]}" ./threads "$2" \
		"$seconds" "${@:3}"
}

# launch_pinned HOSTS TRANSPORT PROGRAM...: for programs that do not pin themselves.
launch_pinned() {
	# shellcheck disable=SC2016
	launch "$1" "$2" bash -c 'rank=${OMPI_COMM_WORLD_RANK:-$PMI_RANK} cores=("$1" "$2")
		exec taskset -c "${cores[rank]}" "${@:3}"' pin "${cores[@]:0:2}" "${@:3}"
}

need_hpcc() {
	[[ -r $hpcc_input ]] || echo hpcc
}

prepare_hpcc() {
	software="hpcc with a matrix of order 1000, under $(describe_launch)"
	sed -E 's/^[0-9]+( +Ns)/1000\1/; s/^[0-9]+( +Ps)/1\1/' "$hpcc_input" >hpccinf.txt
}

run_hpcc() {
	rm -f hpccoutf.txt
	launch_pinned "$1" "$2" hpcc || return
	awk -F= '{ value[$1] = $2 }
		END {
			if (value["Success"] != 1 || value["MPIRandomAccess_Errors"] != 0) exit 1
			print "result access", value["MPIRandomAccess_GUPs"] * 1000, 0
			print "result fft", value["MPIFFT_Gflops"], 16 * value["MPIFFT_N"]
			print "result ringlat", value["RandomlyOrderedRingLatency_usec"], 0
			print "result ringbw", value["RandomlyOrderedRingBandwidth_GBytes"], 2000000
		}' hpccoutf.txt
}

need_lammps() {
	[[ -r $lammps_input ]] && command -v lmp >/dev/null || echo "lammps and lammps-examples"
}

prepare_lammps() {
	software="LAMMPS's melt example, under $(describe_launch)"
}

run_lammps() {
	launch_pinned "$1" "$2" lmp -in "$lammps_input" -log lammps.log -screen none || return
	awk '/^Loop time of .* on 2 procs/ { print "result melt", $4 * 1000, 1000000; found = 1 }
		END { exit !found }' lammps.log
}

need_imb() {
	[[ -x $imb ]] || echo "the prefix of Intel MPI, which has IMB, in RIPSTOP_IMPI"
}

# Away from its own folder, the program finds MPICH's library in place of Intel's.
prepare_imb() {
	software="Intel's IMB-MPI1, under $(describe_launch)"
	cp "$imb" .
}

run_imb() {
	printf '%s\n' "${@:3}" | cut -d: -f2 | sort -nu >lengths
	launch_pinned "$1" "$2" "$PWD/IMB-MPI1" -msglen lengths -iter 2000,100 Allreduce Alltoall |
		awk '{ print; fflush() }
			/^# Benchmarking/ { name = tolower($3) }
			name && NF == 5 && $1 ~ /^[0-9]+$/ { print "result", name ":" $1, $4, $1 * $2 }'
}
