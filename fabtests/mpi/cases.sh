# shellcheck shell=bash
# cases.sh: the tests that all four MPIs must pass, on one host and on two.

# shellcheck source=fabtests/mpi/proof.sh
. "$RIPSTOP_SOURCE/fabtests/mpi/proof.sh"

# run_suite HOSTS GROUP...
run_suite() {
	run_job "$stack" "$1" 4 suite "${@:2}"
	expect_match "$(<job.out)" '^all passed'
	expect_carried "$1" 4
}

messages_arrive_whole_and_in_order_on_hosts() {
	run_suite "$1" point matching datatype
}

collectives_and_floods_arrive_whole_on_hosts() {
	run_suite "$1" collective flood
}

threads_share_an_endpoint_on_hosts() {
	run_suite "$1" thread
}

one_sided_operations_go_through_ripstop_on_hosts() {
	run_suite "$1" {created,allocated,hinted}_window_serves_every_operation
	expect_counted_on_hosts rma "$1"
	[[ $stack == mpich || $stack == impi ]] || expect_counted_on_hosts atomics "$1"
}

dynamic_window_goes_through_ripstop_on_hosts() {
	run_suite "$1" dynamic_window_serves_every_operation
	expect_counted_on_hosts rma "$1"
}

atomic_operations_go_through_ripstop_on_hosts() {
	export MPIR_CVAR_CH4_OFI_ENABLE_ATOMICS=1
	run_suite "$1" owner_and_others_compete_for_one_word
	expect_counted_on_hosts atomics "$1"
}

# run_as_is HOSTS CASE...: `ripstop run` as it is leaves local traffic to MPICH and Intel MPI.
run_as_is() {
	run_job --as-is "$stack" "$1" 4 suite "${@:2}"
	expect_match "$(<job.out)" '^all passed'
	[[ $stack == mpich || $stack == impi ]] || expect_counted messages "$near_link"
	(($1 == 1)) || expect_counted messages "$far_link"
}

split_type_shared_windows_and_files_work_on_hosts() {
	run_as_is "$1" service ^spawned_process_talks_with_every_rank
}

spawn_works_on_hosts() {
	run_as_is "$1" spawned_process_talks_with_every_rank
}

ripstop_works_beside_the_mpis_own_shared_memory() {
	local left_out=()
	# Intel MPI's shared memory truncates in silence: see `job --over native impi 1 2`.
	[[ $stack != impi ]] || left_out=(^truncation_is_an_error_that_spoils_nothing_else)
	run_as_is 2 matching collective window "${left_out[@]}"
	expect_link tcp 4
	expect_counted rma tcp
}

# known_fault TEST HOSTS: prints why this MPI fails it over any transport, if that is so.
# Choosing osc/pt2pt is no way round the first two: it hangs in MPI_Win_unlock, without Ripstop too.
known_fault() {
	local mpi=$stack
	[[ $mpi != system ]] || pkg-config --atleast-version=4.1.5 ompi-c || mpi=early
	case $mpi:$1:$2 in
	# ompi_osc_rdma_find_dynamic_region() takes a remote peer's regions_lock, and then calls
	# ompi_osc_rdma_refresh_dynamic_region(), which waits for the same lock.
	early:dynamic_window_*:2)
		echo "Open MPI before 4.1.5 deadlocks on a dynamic window across hosts"
		;;
	# ompi_osc_rdma_compare_and_swap() crashes in btl/vader too: see `job --over native system 1 4`.
	early:atomic_operations_*:1)
		echo "Open MPI before 4.1.5 crashes when a rank swaps with itself"
		;;
	# PRRTE 3.0's connect_release() misreads what it is sent, and frees beyond an array. About one
	# run in twenty ends by that: see `job --over native ompi5 2 4`.
	ompi5:spawn_*:2) echo "Open MPI 5.0's launcher may crash in a spawn across hosts" ;;
	esac
}

# test_unless_faulty TEST HOSTS
test_unless_faulty() {
	local fault
	fault=$(known_fault "$@")
	if [[ $fault ]]; then tap_skip "$*" "$fault"; else tap_test "$@"; fi
}

test_all_cases() {
	local hosts
	for hosts in 1 2; do
		tap_test messages_arrive_whole_and_in_order_on_hosts "$hosts"
		tap_test collectives_and_floods_arrive_whole_on_hosts "$hosts"
		tap_test threads_share_an_endpoint_on_hosts "$hosts"
		tap_test one_sided_operations_go_through_ripstop_on_hosts "$hosts"
		test_unless_faulty dynamic_window_goes_through_ripstop_on_hosts "$hosts"
		test_unless_faulty atomic_operations_go_through_ripstop_on_hosts "$hosts"
		tap_test split_type_shared_windows_and_files_work_on_hosts "$hosts"
		test_unless_faulty spawn_works_on_hosts "$hosts"
	done
}
