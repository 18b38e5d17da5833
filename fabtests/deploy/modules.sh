# shellcheck shell=bash
# modules.sh: the modulefile of the installation in $prefix, under both module systems.

# shellcheck disable=SC1090,SC2154
start_modules() {
	PATH=/usr/bin:/usr/sbin
	set +e
	. "$1"
	module use "$prefix/share/modulefiles"
	set -e
}

# Both systems keep records of their own in the environment.
users_environment() {
	env | grep -E '^(FI_|OMPI_|PMIX_|MPIR_|I_MPI_|HYDRA_|RIPSTOP_|PATH=|PKG_CONFIG_PATH=)' | sort
}

plain_mpirun_uses_ripstop_after_loading() {
	export FI_RIPSTOP_REPORT=1
	start_modules "$1"
	module load ripstop
	expect_equal "$(command -v ripstop)" "$prefix/bin/ripstop"
	job_runs_over_ripstop
}

unloading_restores_the_environment() {
	local before
	export FI_PROVIDER=tcp FI_PROVIDER_PATH=/other/providers OMPI_MCA_pml=ucx HYDRA_ENV=none
	export FI_RIPSTOP_IFACE=eth0 OMPI_MCA_mca_base_env_list="QUOTE='it is'"
	start_modules "$1"
	before=$(users_environment)
	module load ripstop
	expect_equal "$FI_PROVIDER $OMPI_MCA_pml $HYDRA_ENV" 'ripstop cm all'
	expect_equal "$FI_PROVIDER_PATH" "$prefix/lib/libfabric:/other/providers"
	expect_match "$OMPI_MCA_mca_base_env_list" "^QUOTE='it is';.*FI_RIPSTOP_IFACE"
	module unload ripstop
	expect_equal "$(users_environment)" "$before"
}

# find_modules SYSTEM: prints the file that sets it up in bash, if it is installed.
find_modules() {
	local variable=RIPSTOP_${1^^}
	[[ -z ${!variable:-} ]] || find "${!variable}/" -path '*/init/bash' -print -quit
}

test_modules() {
	local system init test
	for system in lmod modules; do
		init=$(find_modules "$system")
		for test in plain_mpirun_uses_ripstop_after_loading unloading_restores_the_environment; do
			if [[ $init ]]; then
				tap_check "$test $system" "$test" "$init"
			else
				tap_missing "$test $system" "the prefix of that module system in RIPSTOP_${system^^}"
			fi
		done
	done
}
