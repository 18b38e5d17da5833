#!/bin/bash
# isolate.sh: the wrapper that runs every test, and the library that prints their results.
. "$RIPSTOP_SOURCE/fabtests/tap.sh"

isolate=$RIPSTOP_SOURCE/fabtests/isolate

test_sees_only_its_own_loopback() {
	ip link add outer0 type veth peer name outer1
	expect_status 0 "$isolate" ip -oneline link
	expect_match "$output" '^1: lo: <LOOPBACK,UP'
	expect_no_match "$output" outer
}

nothing_outlives_a_test() {
	# A process that survived would keep the lock.
	expect_status 3 "$isolate" bash -c \
		'exec 9>lock; flock 9; setsid sleep 600 &>/dev/null & mktemp; touch /dev/shm/left; exit 3'
	flock --nonblock lock true
	expect_match "$output" '^/.*/tmp\.'
	[ ! -e "$output" ]
	[ ! -e /dev/shm/left ]
}

test_that_hangs_is_ended() {
	RIPSTOP_TEST_TIMEOUT=0.2 expect_status 124 "$isolate" sleep 600
	expect_match "$output" '^Bail out! sleep did not finish'
}

refused_namespace_is_a_skip_with_its_reason() {
	printf '#!/bin/sh\necho "unshare: not permitted" >&2\nexit 1\n' >unshare
	chmod +x unshare
	PATH=$PWD:$PATH expect_status 0 "$isolate" touch ran
	expect_match "$output" '^1\.\.0 # SKIP needs a network namespace.*unshare: not permitted$'
	[ ! -e ran ]
}

# script LINE: runs a script of that one line.
script() {
	sh -c ". \"\$RIPSTOP_SOURCE/fabtests/tap.sh\"; $1; tap_done"
}

false_assertion_fails_its_test() {
	# Judged without the assertions, which are on trial here.
	for assertion in false 'expect_equal a b' 'expect_match a b' 'expect_no_match a a' \
		'expect_status 0 false'; do
		if script "check() { $assertion; true; }; tap_test check" >printed; then
			exit 1
		fi
		grep -x 'not ok 1 - check' printed
	done
}

missing_tool_fails_only_in_ci() {
	CI='' expect_status 0 script 'tap_missing check tool'
	expect_match "$output" '^ok 1 - check # SKIP needs tool$'
	CI=true expect_status 1 script 'tap_missing check tool'
	expect_match "$output" '^not ok 1 - check$'
}

tap_test test_sees_only_its_own_loopback
tap_test nothing_outlives_a_test
tap_test test_that_hangs_is_ended
tap_test refused_namespace_is_a_skip_with_its_reason
tap_test false_assertion_fails_its_test
tap_test missing_tool_fails_only_in_ci
tap_done
