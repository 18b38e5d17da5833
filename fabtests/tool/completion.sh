#!/bin/bash
# completion.sh: what bash offers at each place of a command line.
. "$RIPSTOP_SOURCE/fabtests/tool/stage.sh"
. "$RIPSTOP_SOURCE/contrib/completion/ripstop"

# offers WORD...: prints the offers for the last word, in one line.
offers() {
	COMP_WORDS=(ripstop "$@") COMP_CWORD=$#
	_ripstop ripstop "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
	echo "${COMPREPLY[*]}"
}

subcommands_are_offered() {
	expect_match "$(offers '')" '^run env devices doctor ping perf'
	expect_equal "$(offers p)" 'ping perf'
	expect_equal "$(offers --v)" --version
}

each_subcommand_offers_the_options_that_it_takes() {
	local subcommand option
	for subcommand in $(offers ''); do
		for option in $(offers "$subcommand" --); do
			# The first --help may be taken for a value.
			expect_status 0 ripstop "$subcommand" "$option" --help --help
		done
	done
	expect_equal "$(offers doctor --)" '--timeout --json --quiet --help'
	expect_equal "$(offers perf --json --r)" '--rsh --rail'
}

each_option_of_the_usage_is_offered() {
	local subcommand usage option
	for subcommand in $(offers ''); do
		usage=$(ripstop "$subcommand" --help | sed '/^$/,$d')
		for option in $(tr -c 'a-z-' '\n' <<<"$usage" | grep '^--'); do
			expect_match "$(offers "$subcommand" --)" "$option "
		done
	done
}

values_and_operands_are_offered() {
	expect_equal "$(offers perf -p rips)" ripstop
	expect_equal "$(offers perf --rail '')" 'auto lo'
	expect_equal "$(offers ping --size '')" ''
	expect_equal "$(offers drain l)" lo
	expect_match "$(offers ping --json localho)" localhost
	expect_match "$(offers run --quiet ripst)" ripstop
	expect_equal "$(offers run mpirun --q)" ''
}

name_of_an_interface_is_never_run() {
	# shellcheck disable=SC2016
	ip link add '$(>made)' type veth peer other
	# shellcheck disable=SC2016
	expect_match "$(offers drain '')" '\\\$\\\(\\>made'
	[ ! -e made ]
}

rdma_device_is_not_offered_for_an_interface() {
	mount -t tmpfs tmpfs /sys/class
	trap 'umount /sys/class' EXIT
	mkdir -p /sys/class/{net/ib0,infiniband/mlx5_0}
	expect_equal "$(offers drain '')" ib0
}

tap_test subcommands_are_offered
tap_test each_subcommand_offers_the_options_that_it_takes
tap_test each_option_of_the_usage_is_offered
tap_test values_and_operands_are_offered
tap_test name_of_an_interface_is_never_run
tap_test rdma_device_is_not_offered_for_an_interface
tap_done
