#!/bin/bash
# launchers.sh: how `ripstop run` recognises a launcher, and which of its options it refuses.
. "$RIPSTOP_SOURCE/fabtests/tool/stage.sh"

fake_launcher_of() {
	launcher=mpiexec
	[ "$1" != slurm ] || launcher=srun
	fake "$1" "$launcher"
	touch hosts
	install /dev/null app
}

# refuses MPI OPTION...
refuses() {
	fake_launcher_of "$1"
	expect_status 125 ripstop run "$launcher" -n 2 "${@:2}" ./app
	[[ $output == "ripstop: \`${*:2}\` would "* ]] || fail "$output"
}

# accepts MPI ARGUMENT...
accepts() {
	fake_launcher_of "$1"
	expect_status 0 ripstop run --quiet "$launcher" "${@:2}"
	expect_equal "${output%%$'\n'*}" "started: ${*:2}"
	expect_match "$output" '^FI_PROVIDER=ripstop$'
}

# finds_conflict MPI ARGUMENT...: they hold one option that sets FI_PROVIDER.
finds_conflict() {
	fake_launcher_of "$1"
	expect_status 125 ripstop run "$launcher" "${@:2}"
	expect_match "$output" FI_PROVIDER=tcp
}

list_that_the_refusal_asks_for_is_accepted() {
	fake mpich
	expect_status 125 ripstop run mpirun -genvlist HOME ./app
	expect_status 0 ripstop run mpirun -genvlist "HOME,${output##* }" ./app
}

# local_traffic_is_noted MPI NAME SETTING: but not once SETTING has sent it through Ripstop.
local_traffic_is_noted() {
	fake "$1" mpiexec
	fake slurm srun
	for command in 'run mpiexec' 'run srun' env; do
		read -r -a words <<<"$command"
		expect_match "$(ripstop "${words[@]}" 2>&1 >/dev/null)" "within a host is left to $2"
		notes=$(env "$3" ripstop "${words[@]}" 2>&1 >/dev/null)
		expect_equal "$notes" ''
	done
}

open_mpi_starts_without_a_note() {
	fake "$1"
	notes=$(ripstop run mpirun ./app 2>&1 >/dev/null)
	expect_equal "$notes" ''
}

tune_file_is_noted_under_open_mpi_4() {
	fake ompi4
	expect_status 0 ripstop run mpirun --tune file ./app
	expect_match "$output" 'will not read -x from a --tune file'
}

unknown_mpi_is_refused() {
	fake 'Other MPI 1.0'
	expect_status 125 ripstop run mpirun ./app
	expect_match "$output" 'mpirun is not the launcher of .*"Other MPI 1.0"'
}

mpich_without_libfabric_is_refused() {
	fake mpich-ucx mpirun.mpich
	expect_status 125 ripstop run mpirun.mpich ./app
	expect_match "$output" 'built --with-device=ch4:ucx and cannot use libfabric'
}

mpich_without_libfabric_is_noted_where_it_is_a_guess() {
	fake mpich-ucx mpiexec
	fake slurm srun
	for command in 'run srun' env; do
		read -r -a words <<<"$command"
		notes=$(ripstop "${words[@]}" 2>&1 >out)
		expect_match "$notes" 'built --with-device=ch4:ucx and cannot use Ripstop'
		expect_no_match "$notes" 'Ripstop carries'
		expect_match "$(cat out)" "FI_PROVIDER='?ripstop"
	done
}

users_script_runs_only_once() {
	printf '#!/bin/sh\necho ran >>log\n' >mpirun.sh
	chmod +x mpirun.sh
	ripstop run ./mpirun.sh
	expect_equal "$(cat log)" ran
}

intels_script_cannot_lose_the_provider() {
	fake impi
	expect_status 0 ripstop run mpirun -n 2 ./app
	expect_match "$output" "^started: -genv FI_PROVIDER_PATH $provider -n 2 ./app$"
}

tap_test refuses ompi4 --mca pml ob1
tap_test refuses ompi4 -mca btl self,vader
tap_test refuses ompi4 --gmca mtl_ofi_provider_include tcp
tap_test refuses ompi4 --mca mca_base_env_list A=1
tap_test refuses ompi4 -x FI_PROVIDER_PATH=/elsewhere
tap_test refuses ompi5 --mca osc ucx
tap_test refuses ompi5 --omca pml ^ucx
tap_test refuses ompi5 -x OMPI_MCA_mtl=psm2
tap_test refuses mpich -genv FI_PROVIDER tcp
tap_test refuses mpich -env MPIR_CVAR_CH4_NETMOD=ucx
tap_test refuses mpich -genvnone
tap_test refuses impi -genv I_MPI_FABRICS shm
tap_test refuses impi -envlist HOME
tap_test refuses slurm --export=NONE
tap_test refuses slurm --export HOME
tap_test refuses slurm --export=ALL,FI_PROVIDER=tcp
tap_test accepts ompi4 --mca pml cm --mca btl ^openib -x FI_PROVIDER -x A=1 ./app
tap_test accepts ompi4 -n 2 app --mca pml ob1
tap_test accepts ompi5 --mca mca_base_env_list A=1 --oversubscribe ./app -x FI_PROVIDER=tcp
tap_test accepts ompi5 --mca pml
tap_test accepts mpich -genv FI_PROVIDER ripstop -genv A 1 app -envnone
tap_test accepts impi -genv I_MPI_FABRICS=ofi ./app
tap_test accepts slurm --export=ALL,A=1 -n 2 app --export=csv
tap_test accepts slurm -n4 /opt/app --export out.csv
tap_test accepts slurm -l app --export out.csv
tap_test accepts slurm --label /bin/sh --export out.csv
tap_test finds_conflict ompi4 --oversubscribe ./app -v : -x FI_PROVIDER=tcp ./b
tap_test finds_conflict ompi5 --hostfile ./hosts -x FI_PROVIDER=tcp ./app
tap_test finds_conflict ompi5 --wdir ./bin --rankfile ./hosts -x FI_PROVIDER=tcp ./app
tap_test finds_conflict mpich -launcher-exec /bin/sh -genv FI_PROVIDER=tcp ./app
tap_test finds_conflict slurm -o ./log -ln 4 --export=ALL,FI_PROVIDER=tcp ./app
tap_test list_that_the_refusal_asks_for_is_accepted
tap_test local_traffic_is_noted mpich MPICH MPIR_CVAR_NOLOCAL=1
tap_test local_traffic_is_noted impi Intel I_MPI_FABRICS=ofi
tap_test open_mpi_starts_without_a_note ompi4
tap_test open_mpi_starts_without_a_note ompi5
tap_test tune_file_is_noted_under_open_mpi_4
tap_test unknown_mpi_is_refused
tap_test mpich_without_libfabric_is_refused
tap_test mpich_without_libfabric_is_noted_where_it_is_a_guess
tap_test users_script_runs_only_once
tap_test intels_script_cannot_lose_the_provider
tap_done
