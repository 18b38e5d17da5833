#!/bin/bash
# budget.sh: the provider's own instructions for one small send and its receive, over the mock.
. "$RIPSTOP_SOURCE/fabtests/tap.sh"

export FI_PROVIDER_PATH=$RIPSTOP_BUILD/fabtests/verbs/.libs FI_RIPSTOP_LINKS=verbs
export FI_RIPSTOP_REPORT=1
# Enough that each batch has its share of refills and of completed sends.
round_trips=64

# Prints the profile of the cheapest batch. In others the keeper has run, or a timer has been due.
count() {
	# Counting stops within the calls that a device's driver would serve.
	expect_status 0 valgrind --quiet --tool=callgrind --fair-sched=yes --collect-atstart=no \
		--toggle-collect={there_and_back,post_send,post_srq_recv,poll_cq} \
		--zero-before=there_and_back --dump-after=there_and_back \
		--compress-strings=no --callgrind-out-file=batch \
		"$RIPSTOP_BUILD/fabtests/budget/exchange" "$round_trips"
	expect_match "$output" 'links=verbs '
	cat "$(grep '^totals:' batch.* | sort -n -k 2 | head -n 1 | cut -d : -f 1)"
}

small_message_keeps_to_its_budget() {
	local each
	ip link add a0 up type veth peer name a1
	ip link set a1 up
	ip address add 10.1.0.1/24 dev a0
	count >profile
	each=$(awk -v messages=$((2 * round_trips)) '$1 == "totals:" { print int($2 / messages) }' profile)
	((each <= $1)) || fail "it takes $each instructions"
	((each > $1 * 2 / 3)) || fail "it takes only $each instructions: lower the budget"
}

command -v valgrind >/dev/null || tap_missing_all small_message_keeps_to_its_budget valgrind
[[ $(uname -m) == x86_64 && $(readelf --debug-dump=info "$FI_PROVIDER_PATH/libripstop-fi.so" |
	grep -m 1 DW_AT_producer) == *'GNU C11 12.'*-O2* ]] ||
	tap_skip_all 'the budget is for GCC 12 with -g -O2 on x86-64'

tap_test small_message_keeps_to_its_budget 1600
tap_done
