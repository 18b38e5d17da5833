#!/bin/bash
# doctor.sh: what `ripstop doctor` finds on one host, and between hosts under each launcher.
# It clears the variables by which the lab directs the launchers.
[ -n "${RIPSTOP_LAB:-}" ] || . "$RIPSTOP_SOURCE/fabtests/tool/stage.sh"
. "$RIPSTOP_SOURCE/fabtests/tool/clinic.sh"
. "$RIPSTOP_SOURCE/fabtests/mpi/stack.sh"

findings() {
	echo "[.findings[] | select(.check == \"$1\" and .severity == \"$2\") | .message]"
}

# launch STACK HOSTS RANKS-ON-EACH: sets $launch, for a command to follow.
launch() {
	stack_select "$1"
	launch=(ripstop run --quiet "$stack_launcher" -n $(($2 * $3)))
	case $1 in
	system | ompi5) launch+=(--bind-to none --host "$(seq -s , -f "host%g:$3" "$2")") ;;
	*) launch+=(-iface launch -ppn "$3" -hosts "$(seq -s , -f host%g "$2")") ;;
	esac
}

warnings_come_with_remedies_and_do_not_fail() {
	mkdir ucx bare
	(cd ucx && fake mpich-ucx mpiexec)
	(cd bare && fake ompi5 mpiexec && printf '#!/bin/sh\necho; echo mca:mtl:psm2:\n' >bin/ompi_info)
	chmod +x bare/bin/ompi_info
	ulimit -n 200
	FI_RIPSTOP_REPROT=1 PATH=$PWD/ucx/bin:$PWD/bare/bin:$RIPSTOP_BUILD/util:/usr/bin \
		expect_report 0 ripstop doctor --json
	expect_json .works true
	expect_json "$(findings provider ok)[0] | test(\"under libfabric [12]\")" true
	expect_json "$(findings links ok)" '["send, write and read work within the host by shm"]'
	expect_json "$(findings settings warning)[0] | test(\"nearest is FI_RIPSTOP_REPORT\")" true
	expect_json "$(findings limits warning)[0] | test(\"^200 descriptors\")" true
	expect_json "$(findings mpi warning)[0:2] | map(sub(\" [(].*[)]\"; \"\"))[]" \
		'"MPICH 5.0.2 cannot use Ripstop: it was built --with-device=ch4:ucx"
"Open MPI 5.0.11 cannot use Ripstop: it has no component mtl/ofi"'
	expect_json '[.findings[] | (.severity == "ok") == (.remedy == null)] | all' true
}

each_mpi_is_tried_under_its_own_libfabric() {
	PATH=$RIPSTOP_BUILD/util:$RIPSTOP_OMPI5/bin:$RIPSTOP_MPICH/bin:$RIPSTOP_IMPI/bin:/usr/bin \
		expect_report 0 ripstop doctor
	expect_match "$output" '^ok +mpi +Open MPI 5.* can use Ripstop, under its own libfabric 2'
	expect_match "$output" '^ok +mpi +MPICH [0-9].* can use Ripstop, under its own libfabric'
	expect_match "$output" '^ok +mpi +Intel MPI 20.* can use Ripstop, under its own libfabric'
	expect_match "$output" '^A job will work on this host'
}

ports_that_are_enough_for_two_ranks_are_enough() {
	FI_RIPSTOP_PORTS=7000-7001 expect_report 0 ripstop doctor --json --timeout 60s
	expect_json "$(findings links warning)" '[]'
}

bad_setting_is_an_error() {
	FI_RIPSTOP_PORTS=many expect_status 1 ripstop doctor
	expect_match "$output" '^error +settings +.*FI_RIPSTOP_PORTS="many"'
	expect_match "$output" '^A job will not work'
}

provider_that_does_not_load_is_an_error() {
	stage "$PWD"
	expect_status 1 ripstop doctor
	expect_match "$output" '^error +provider +.*libripstop-fi.so: file too short'
}

every_pair_is_checked_under() {
	launch "$1" 2 2
	expect_report 0 "${launch[@]}" ripstop doctor --json --timeout 60s
	expect_json '[.hosts, .troubled_paths]' '[["host1","host2"],[]]'
	expect_json '[.rails[] | [.rail, .link, .pairs, .working_pairs]]' \
		'[["10.77.1.0/24","tcp",1,1],["10.77.2.0/24","tcp",1,1]]'
	expect_json "$(findings network warning)" '[]'
	expect_fields_in_the_manual
}

each_fault_is_put_down_to_its_place() {
	lab drop data1 --to host3
	lab on host2 ip link set data2 mtu 1400
	lab drop data3 --to host1 --over 1300
	lab down data4 host2
	lab refuse data5
	lab on host3 ip address flush dev data6
	launch system 3 1
	expect_report 0 "${launch[@]}" ripstop doctor
	expect_match "$output" '^warning +network +data1 of host3 .*, to every other host: nothing gets'
	expect_match "$output" ' data2 of host2 has MTU 1400, where 2 other hosts have MTU 1500$'
	expect_match "$output" ' data3 of host1 .*: packets over 1300 bytes are lost, though the MTU is 1500'
	expect_match "$output" '^warning +devices +host2: data4 has an address, but is set down$'
	expect_match "$output" ' between all hosts on data5 .*: tcp fails'
	expect_match "$output" 'fix: UDP gets through'
	expect_match "$output" ' host3 has no address in 10.77.6.0/24'
	expect_match "$output" '^10.77.1.0/24 +data1 +tcp +1 of 3 '
	expect_no_match "$output" 'between data1|nothing gets.*data[2-6]'
	expect_match "$output" '^A job will work on these 3 hosts'
}

host_that_is_cut_off_is_an_error() {
	lab down data1 host3
	lab drop data2 --to host3
	launch system 3 1
	expect_report 1 "${launch[@]}" ripstop doctor --json
	expect_json "$(findings network error)" '["host3 can talk to no other host"]'
	expect_json '[.rails[].working_pairs]' '[1,1]'
}

wrong_data_is_an_error_and_loss_a_warning() {
	corrupt data1 host2
	lab drop data2 --to host2 --percent 15
	launch system 2 1
	expect_report 1 "${launch[@]}" ripstop doctor
	expect_match "$output" '^error +network +between data1 of host1 .* arrived wrong'
	expect_match "$output" '^warning +network +between data2 of host1 .* packets were lost'
}

settings_that_did_not_travel_are_named() {
	launch system 2 1
	expect_report 0 "${launch[@]:3}" ripstop doctor --timeout 60s
	expect_match "$output" '^warning +settings +host2: not set as on host1: .*FI_RIPSTOP_IFACE'
}

plain_srun_is_repeated_with_pmi() {
	fake none srun
	export SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST='n[1-2]'
	SLURM_PROCID=0 expect_status 0 ripstop doctor --timeout 9s
	expect_match "$output" \
		'^started: --mpi=pmi2 --overlap .*--nodes=2 --ntasks=4 --nodelist=n\[1-2\] /.*/ripstop doctor --timeout 9s$'
	SLURM_PROCID=1 expect_status 0 ripstop doctor
	expect_equal "$output" ''
}

every_pair_is_checked_under_srun() {
	local mpi
	. "$RIPSTOP_SOURCE/fabtests/deploy/slurm.sh"
	eval "$(lay_out_cluster 2)"
	for mpi in none pmi2 pmix; do
		expect_report 0 timeout 100 ripstop run --quiet srun --mpi="$mpi" --nodes 2 --ntasks 4 \
			ripstop doctor --json --timeout 60s
		expect_json '[.hosts, .rails[].working_pairs]' '[["host1","host2"],1]'
	done
}

# mpi_test STACK HOSTS LINKS FUNCTION [ARGUMENT...]
mpi_test() {
	if stack_select "$1"; then lab_test "${@:2}"; else tap_missing "${*:4}" "$stack_lack"; fi
}

begin_tests "$@"
tap_test warnings_come_with_remedies_and_do_not_fail
if stack_select ompi5 && stack_select mpich && stack_select impi; then
	tap_test each_mpi_is_tried_under_its_own_libfabric
else
	tap_missing each_mpi_is_tried_under_its_own_libfabric "$stack_lack"
fi
lab_test 2 2 ports_that_are_enough_for_two_ranks_are_enough
tap_test bad_setting_is_an_error
tap_test provider_that_does_not_load_is_an_error
tap_test plain_srun_is_repeated_with_pmi
for stack in system ompi5 mpich impi; do
	mpi_test "$stack" 2 2 every_pair_is_checked_under "$stack"
done
mpi_test system 3 6 each_fault_is_put_down_to_its_place
mpi_test system 3 2 host_that_is_cut_off_is_an_error
if [ -n "${RIPSTOP_TEST_LONG:-}" ]; then
	mpi_test system 2 2 wrong_data_is_an_error_and_loss_a_warning
	mpi_test system 2 1 settings_that_did_not_travel_are_named
	if command -v slurmctld >/dev/null && grep -q 4294967295 /proc/self/uid_map; then
		lab_test 2 1 every_pair_is_checked_under_srun
	else
		tap_skip every_pair_is_checked_under_srun 'needs Slurm, and root'
	fi
fi
tap_done
