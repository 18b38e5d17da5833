#!/bin/bash
# env.sh: the environment that a job gets, and how `ripstop env` prints it.
. "$RIPSTOP_SOURCE/fabtests/tool/stage.sh"

# The tests spell out the lists of settings.
unset FI_RIPSTOP_CONFIG

# expect_becomes NAME INHERITED WANTED
expect_becomes() {
	expect_equal "$(env "$1=$2" ripstop run printenv "$1")" "$3"
}

sorted_environment() {
	"$@" env -u _ -u SHLVL | sort
}

env_prints_what_run_sets() {
	export FI_RIPSTOP_LINKS=tcp FI_PROVIDER=tcp SLURM_EXPORT_ENV=NONE
	by_run=$(sorted_environment ripstop run)
	eval "$(ripstop env)"
	expect_equal "$(sorted_environment)" "$by_run"
}

second_application_changes_nothing() {
	export OMPI_MCA_mca_base_env_list=MINE SLURM_EXPORT_ENV=NONE FI_PROVIDER_PATH=@/other
	once=$(ripstop env)
	expect_equal "$(ripstop run ripstop env)" "$once"
}

values_survive_the_shell() {
	local value=$'it\'s "$(touch ran)" `touch ran` \\ * ;\n second line'
	stage "$PWD/o'dd \$folder"
	FI_RIPSTOP_IFACE=$value ripstop env >settings
	expect_equal "$("$1" -c '. ./settings; printenv FI_RIPSTOP_IFACE FI_PROVIDER_PATH')" \
		"$value"$'\n'"$provider"
	[ ! -e ran ]
}

name_that_no_shell_takes_is_left_out() {
	expect_status 0 env 'FI_RIPSTOP_A;touch ran;B=1' ripstop env
	expect_no_match "$output" 'touch ran'
}

eval_works_without_quotes() {
	expect_equal "$(sh -c "eval \$(ripstop env); printenv FI_PROVIDER OMPI_MCA_pml")" \
		$'ripstop\ncm'
}

lost_output_is_an_error() {
	expect_status 125 sh -c 'ripstop env >/dev/full'
	expect_match "$output" 'cannot write'
}

inherited_choices_are_overridden() {
	expect_becomes FI_PROVIDER tcp ripstop
	expect_becomes OMPI_MCA_pml ^ucx cm
	expect_becomes OMPI_MCA_btl self,vader self,ofi
	expect_becomes OMPI_MCA_btl ^uct,ofi self,ofi
	expect_becomes OMPI_MCA_osc sm,ucx sm,rdma
	expect_becomes OMPI_MCA_mtl_ofi_provider_include psm3 ripstop
	expect_becomes MPIR_CVAR_CH4_NETMOD ucx ofi
	expect_becomes HYDRA_ENV none all
	expect_becomes I_MPI_FABRICS shm shm:ofi
	expect_becomes I_MPI_OFI_PROVIDER mlx ripstop
}

override_is_noted_unless_quiet() {
	export FI_PROVIDER=tcp
	expect_status 0 ripstop run true
	expect_equal "$output" 'ripstop: FI_PROVIDER=tcp is overridden with ripstop'
	expect_status 0 ripstop run --quiet true
	expect_equal "$output" ''
}

choices_that_keep_ripstop_are_kept() {
	expect_becomes OMPI_MCA_btl ^openib ^openib
	expect_becomes OMPI_MCA_osc sm,pt2pt sm,pt2pt
	expect_becomes I_MPI_FABRICS ofi ofi
	expect_becomes MPIR_CVAR_CH4_OFI_ENABLE_ATOMICS 1 1
}

other_providers_folders_are_kept() {
	expect_becomes FI_PROVIDER_PATH '' "$provider"
	expect_becomes FI_PROVIDER_PATH /a::/b "$provider:/a:/b"
	expect_becomes FI_PROVIDER_PATH "/a:$provider" "$provider:/a"
	expect_becomes FI_PROVIDER_PATH @/a:+/b/libb-fi.so "@$provider:/a:+/b/libb-fi.so"
}

users_list_for_open_mpi_is_extended() {
	expect_becomes OMPI_MCA_mca_base_env_list 'A=1;B' 'A=1;B;FI_PROVIDER_PATH;FI_PROVIDER'
	OMPI_MCA_mca_base_env_list_delimiter=+ \
		expect_becomes OMPI_MCA_mca_base_env_list A A+FI_PROVIDER_PATH+FI_PROVIDER
}

value_that_open_mpi_would_mangle_is_refused() {
	FI_RIPSTOP_AUTH_KEY_FILE='a=b;c' expect_status 125 ripstop env
	expect_match "$output" 'FI_RIPSTOP_AUTH_KEY_FILE holds both'
}

slurms_export_list_gains_the_settings() {
	export FI_RIPSTOP_LINKS=tcp
	expect_becomes SLURM_EXPORT_ENV ALL,A=1 ALL,A=1
	expect_match "$(SLURM_EXPORT_ENV=NONE ripstop run printenv SLURM_EXPORT_ENV)" \
		'^OMPI_MCA_pml,.*,FI_PROVIDER_PATH,FI_RIPSTOP_LINKS,FI_PROVIDER$'
	expect_match "$(SLURM_EXPORT_ENV=HOME ripstop run printenv SLURM_EXPORT_ENV)" \
		'^HOME,.*,FI_PROVIDER$'
}

conflicts_are_dropped_from_the_launchers_lists() {
	expect_becomes SLURM_EXPORT_ENV ALL,FI_PROVIDER=tcp,OMPI_MCA_pml=cm ALL,OMPI_MCA_pml=cm
	expect_becomes OMPI_MCA_mca_base_env_list 'FI_PROVIDER=tcp;A' 'A;FI_PROVIDER_PATH;FI_PROVIDER'
	SRUN_EXPORT_ENV=FI_PROVIDER=tcp expect_status 0 ripstop env
	expect_match "$output" '^ripstop: FI_PROVIDER=tcp is dropped from SRUN_EXPORT_ENV$'
	expect_match "$output" "^export SRUN_EXPORT_ENV='OMPI_MCA_pml,.*,FI_PROVIDER';$"
}

tap_test env_prints_what_run_sets
tap_test second_application_changes_nothing
tap_test values_survive_the_shell sh
tap_test values_survive_the_shell bash
tap_test name_that_no_shell_takes_is_left_out
tap_test eval_works_without_quotes
tap_test lost_output_is_an_error
tap_test inherited_choices_are_overridden
tap_test override_is_noted_unless_quiet
tap_test choices_that_keep_ripstop_are_kept
tap_test other_providers_folders_are_kept
tap_test users_list_for_open_mpi_is_extended
tap_test value_that_open_mpi_would_mangle_is_refused
tap_test slurms_export_list_gains_the_settings
tap_test conflicts_are_dropped_from_the_launchers_lists
tap_done
