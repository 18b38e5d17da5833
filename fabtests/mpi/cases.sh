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

# expect_passed_as_is HOSTS: `ripstop run` as it is need not carry local traffic.
expect_passed_as_is() {
	expect_match "$(<job.out)" '^all passed'
	(($1 == 1)) || expect_counted messages "$far_link"
}

# run_as_is HOSTS CASE...
run_as_is() {
	run_job --as-is "$stack" "$1" 4 suite "${@:2}"
	expect_passed_as_is "$1"
}

split_type_shared_windows_and_files_work_on_hosts() {
	run_as_is "$1" service ^spawned_process_talks_with_every_rank
}

# In a spawn across hosts, Open MPI 5.0's launcher overruns an array (connect_release() in its
# pmix_server_dyn.c), over any transport. What it says then, and when it dies, depends on its heap.
launcher_crashed() {
	(($1 > 128)) && grep -q 'PMIX ERROR' job.err && ! grep -q 'noticed that process' job.out job.err
}

spawn_works_on_hosts() {
	local status=0
	run_job --as-is "$stack" "$1" 4 suite spawned_process_talks_with_every_rank || status=$?
	((status == 0)) || [[ $stack == ompi5 ]]
	if launcher_crashed "$status" && ! grep -q '^all passed' job.out; then
		give_up "Open MPI's launcher crashed before the ranks had finished"
	fi
	expect_passed_as_is "$1"
}

ripstop_works_beside_the_mpis_own_shared_memory() {
	local left_out=()
	# Intel MPI's shared memory truncates in silence: see `job --over native impi 1 2`.
	[[ $stack != impi ]] || left_out=(^truncation_is_an_error_that_spoils_nothing_else)
	run_as_is 2 matching collective window "${left_out[@]}"
	expect_link tcp 4
	expect_counted rma tcp
}

# known_fault TEST HOSTS: prints why this MPI cannot pass it over any transport, if that is so.
# Choosing osc/pt2pt is no way round these: it hangs in MPI_Win_unlock, without Ripstop too.
known_fault() {
	[[ $stack == system ]] && ! pkg-config --atleast-version=4.1.5 ompi-c || return 0
	case $1:$2 in
	# ompi_osc_rdma_find_dynamic_region() takes a remote peer's regions_lock, and then calls
	# ompi_osc_rdma_refresh_dynamic_region(), which waits for the same lock.
	dynamic_window_*:2) echo "Open MPI before 4.1.5 deadlocks on a dynamic window across hosts" ;;
	# ompi_osc_rdma_compare_and_swap() crashes in btl/vader too: see `job --over native system 1 4`.
	atomic_operations_*:1) echo "Open MPI before 4.1.5 crashes when a rank swaps with itself" ;;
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
		tap_test spawn_works_on_hosts "$hosts"
	done
}
