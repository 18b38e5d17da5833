#!/bin/bash
# command.sh: the command's usage and exit codes, and how `ripstop run` hands over to a job.
. "$RIPSTOP_SOURCE/fabtests/tool/stage.sh"

help_has_an_example() {
	expect_status 0 ripstop "$@" --help
	expect_match "$output" "^usage: ripstop $*"
	expect_match "$output" '^Example\b'
}

version_is_the_package_version() {
	expect_status 0 ripstop --version
	expect_equal "$output" "$(sed -n 's/^PACKAGE_STRING = //p' "$RIPSTOP_BUILD/Makefile")"
}

wrong_usage_names_its_cause() {
	expect_status 2 ripstop
	expect_match "$output" '^usage:'
	expect_status 2 ripstop walk
	expect_match "$output" "unknown command 'walk'"
	expect_status 2 ripstop run -n 4 ./app
	expect_match "$output" "unknown option '-n'"
	expect_status 2 ripstop run --quiet
	expect_match "$output" 'needs a command'
	expect_status 2 ripstop env mpirun
	expect_match "$output" "got 'mpirun'"
}

exit_code_is_passed_on() {
	expect_status 0 ripstop run true
	expect_status 42 ripstop run -- sh -c 'exit 42'
}

command_that_cannot_start_is_named() {
	expect_status 127 ripstop run ./absent/mpirun -n 2 ./app
	expect_match "$output" 'cannot run ./absent/mpirun: No such file'
	touch plain
	expect_status 126 ripstop run ./plain
	expect_match "$output" 'cannot run ./plain: Permission denied'
}

errors_escape_what_they_quote() {
	expect_status 127 ripstop run $'a\033b'
	expect_match "$output" 'a\\x1bb'
	expect_status 2 ripstop env $'a\033b'
	expect_match "$output" 'a\\x1bb'
	fake ompi5
	expect_status 125 ripstop run mpirun --mca pml $'a\033b' ./app
	expect_match "$output" 'a\\x1bb'
}

arguments_arrive_unchanged() {
	expect_status 0 ripstop run printf '[%s]' '' 'a b' --help '*'
	expect_equal "$output" '[][a b][--help][*]'
}

signal_reaches_the_job() {
	local status=0
	mkfifo ready
	# With job control, a background command does not ignore SIGINT.
	set -m
	ripstop run bash -c "trap 'exit 77' $1; echo >ready; while :; do sleep 0.05; done" &
	read -r <ready
	kill -s "$1" $!
	wait $! || status=$?
	expect_equal "$status" 77
}

death_by_signal_is_passed_on() {
	expect_status 137 ripstop run sh -c 'kill -s KILL $$'
}

input_reaches_the_job_whole() {
	fake ompi5
	expect_match "$(echo data | ripstop run mpirun ./app)" '^input: data$'
}

missing_provider_stops_the_job() {
	stage "$PWD"
	rm "$provider/libripstop-fi.so"
	# The command also looks where it was configured to be installed, so hide that.
	installed=$(make -s --no-print-directory -C "$RIPSTOP_BUILD" \
		--eval "libdir: ; @echo \$(libdir)" libdir)/libfabric
	[ ! -d "$installed" ] || mount -t tmpfs tmpfs "$installed"
	expect_status 125 ripstop run touch started
	expect_match "$output" 'cannot find libripstop-fi.so in '
	[ ! -e started ]
}

provider_is_found_through_a_symbolic_link() {
	ln -s "$(command -v ripstop)" link
	expect_equal "$(./link run printenv FI_PROVIDER_PATH)" "$provider"
}

colon_in_the_providers_folder_is_refused() {
	stage "$PWD/a:b"
	expect_status 125 a:b/util/ripstop run true
	expect_match "$output" "cannot hold a ':'"
}

tap_test help_has_an_example
for subcommand in $(ripstop --help | sed -n -E '/^Commands:/,/^$/s/^  (\w+).*/\1/p'); do
	tap_test help_has_an_example "$subcommand"
done
tap_test version_is_the_package_version
tap_test wrong_usage_names_its_cause
tap_test exit_code_is_passed_on
tap_test command_that_cannot_start_is_named
tap_test errors_escape_what_they_quote
tap_test arguments_arrive_unchanged
for signal in INT TERM HUP USR1; do
	tap_test signal_reaches_the_job "$signal"
done
tap_test death_by_signal_is_passed_on
tap_test input_reaches_the_job_whole
tap_test missing_provider_stops_the_job
tap_test provider_is_found_through_a_symbolic_link
tap_test colon_in_the_providers_folder_is_refused
tap_done
