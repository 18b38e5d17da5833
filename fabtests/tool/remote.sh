#!/bin/bash
# remote.sh: the real launchers carry the settings to a host that inherits no environment.
. "$RIPSTOP_SOURCE/fabtests/tool/stage.sh"

# on_other_host COMMAND...: COMMAND starts a launcher, which is given two programs for host2.
on_other_host() {
	cat >rank <<-'END'
		#!/bin/sh
		echo "$(uname -n)|$FI_PROVIDER|$FI_PROVIDER_PATH|$FI_RIPSTOP_IFACE|$FI_RIPSTOP_PORTS"
		echo "mine: ${MINE:-}"
	END
	chmod +x rank
	export FI_PROVIDER=tcp FI_PROVIDER_PATH=/other/a=b FI_RIPSTOP_IFACE='^launch, lo' \
		FI_RIPSTOP_PORTS=7000-7100 MINE=kept
	expect_status 0 "$RIPSTOP_SOURCE/contrib/lab/lab" run "$@" -n 1 ./rank : -n 1 ./rank
	wanted="host2|ripstop|$provider:/other/a=b|^launch, lo|7000-7100"
	expect_equal "$(grep '|' <<<"$output")" "$wanted"$'\n'"$wanted"
	expect_match "$output" '^mine: kept$'
}

run_carries_the_settings() {
	on_other_host ripstop run "$@"
}

env_carries_the_settings() {
	on_other_host sh -c "eval \"\$(ripstop env)\"; exec \"\$@\"" sh "$@"
}

users_list_is_carried_too() {
	OMPI_MCA_mca_base_env_list=MINE run_carries_the_settings "$@"
}

# check_mpi NAME LAUNCHER TEST OPTION...
check_mpi() {
	if [ -x "$2" ]; then
		PATH=${2%/*}:$PATH tap_check "$3 $1" "$3" "$2" "${@:4}"
	else
		tap_missing "$3 $1" "$1"
	fi
}

open_mpi=(--bind-to none --host host2:2)
debian=$(command -v mpirun.openmpi)
ompi5=${RIPSTOP_OMPI5:-/absent}/bin/mpirun
for test in run_carries_the_settings env_carries_the_settings; do
	check_mpi 'Open MPI 4' "$debian" "$test" "${open_mpi[@]}" -x MINE
	check_mpi 'Open MPI 5' "$ompi5" "$test" "${open_mpi[@]}" -x MINE
	check_mpi MPICH "${RIPSTOP_MPICH:-/absent}/bin/mpiexec" "$test" -hosts host2 -iface launch
	check_mpi 'Intel MPI' "${RIPSTOP_IMPI:-/absent}/bin/mpirun" "$test" -hosts host2 -iface launch
done
check_mpi 'Open MPI 4' "$debian" users_list_is_carried_too "${open_mpi[@]}"
check_mpi 'Open MPI 5' "$ompi5" users_list_is_carried_too "${open_mpi[@]}"
tap_done
