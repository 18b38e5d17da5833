#!/bin/bash
# instructions.sh: what one small send and its receive cost, counted by callgrind and not timed.
. "$RIPSTOP_SOURCE/fabtests/tap.sh"

round_trips=4

# count LINK: sets $cheapest to the profile of the cheapest batch. In others the keeper has run, a
# ring has wrapped, or a timer has been due.
count() {
	FI_RIPSTOP_LINKS=$1 FI_RIPSTOP_REPORT=1 expect_status 0 valgrind --quiet --tool=callgrind \
		--fair-sched=yes --collect-atstart=no --toggle-collect=there_and_back \
		--dump-after=there_and_back --collect-bus=yes --collect-systime=yes \
		--compress-strings=no --callgrind-out-file=batch \
		"$RIPSTOP_BUILD/fabtests/budget/exchange" "$round_trips"
	expect_match "$output" "links=$1 "
	cheapest=$(grep '^totals:' batch.* | sort -n -k 2 | head -n 1 | cut -d : -f 1)
}

# each EVENT: for one message, rounded up.
each() {
	awk -v event="$1" -v messages=$((2 * round_trips)) '
		$1 == "events:" { for (i = 2; i <= NF; i++) if ($i == event) column = i }
		$1 == "totals:" && column { print int(($column + messages - 1) / messages) }' "$cheapest"
}

# small_message_keeps_to_its_budget LINK INSTRUCTIONS
small_message_keeps_to_its_budget() {
	count "$1"
	(($(each Ir) <= $2)) || fail "it takes $(each Ir) instructions"
	(($(each Ir) > $2 * 2 / 3)) || fail "it takes only $(each Ir) instructions: lower the budget"
	expect_no_match "$(cat "$cheapest")" '^c?fn=(malloc|calloc|realloc|free)$'
	[[ $1 == shm ]] || return 0
	expect_equal "$(each sysCount) system calls, $(each Ge) locked" '0 system calls, 0 locked'
}

command -v valgrind >/dev/null || tap_missing_all small_message_keeps_to_its_budget valgrind
[[ $(uname -m) == x86_64 && $(readelf --debug-dump=info "$FI_PROVIDER_PATH/libripstop-fi.so" |
	grep -m 1 DW_AT_producer) == *'GNU C11 12.'*-O2* ]] ||
	tap_skip_all 'the budgets are for GCC 12 with -g -O2 on x86-64'

# A reader that is asked to own its lines takes 4 more. That choice is timed: leave room for both.
tap_test small_message_keeps_to_its_budget shm 452
tap_test small_message_keeps_to_its_budget tcp 1750
tap_done
