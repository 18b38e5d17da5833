#!/bin/bash
# ping.sh: `ripstop ping` and `ripstop perf`, and the ways in which they meet their other end.
. "$RIPSTOP_SOURCE/fabtests/tool/clinic.sh"

patient=(--timeout 60s)
brief=(--time 1ms --sizes '8,100k' "${patient[@]}")

ping_within_a_host_uses_shm() {
	expect_report 0 ripstop ping --json "${patient[@]}"
	expect_json '[.paths[] | [.link, .works, .chosen_links, .round_trip_ns > 0]]' \
		'[["shm",true,null,true],["auto",true,"shm",true]]'
	expect_fields_in_the_manual
}

each_path_carries_its_own_data() {
	local link
	# A login script may print, and a setting may hold a quote.
	printf '#!/bin/sh\necho Welcome\nexec agent "$@"\n' >shell
	chmod +x shell
	FI_NOTE="it's \$(here)" expect_report 0 ripstop ping --rsh ./shell host2 -c 2 "${patient[@]}"
	for link in 1 2; do
		expect_match "$output" "^tcp +host1 data$link 10.77.$link.1 +host2 data$link .* ok$"
		(($(lab sent "data$link" host1) > 4 << 20 && $(lab sent "data$link" host2) > 2 << 20))
	done
	expect_match "$output" '^auto .* ok, by tcp$'
	expect_match "$output" '^3 of 3 carried 2 x 1 MiB intact'
}

each_bad_path_fails_with_its_cause() {
	lab down data1 host2
	lab drop data2 --to host1
	corrupt data3 host2
	corrupt data4 host1
	expect_report 1 ripstop ping --rsh agent host2 --json
	expect_json '[.paths[] | select(.link == "tcp") | [.from.interface, .failed_step, .corrupt]] | sort[]' \
		'["data1","link",false]
["data2","contact",false]
["data3","send",true]
["data4","read",true]
["data5",null,false]'
	expect_json '.paths[] | select(.failed_step == "link") | .error' '"data1 of host2 is set down"'
}

paths='[.paths[] | select(.link == "tcp") | [.from.address, .to.address, .works]]'

routed_and_ipv6_rails_are_paired() {
	local host
	for host in 1 2; do
		lab on "host$host" ip -batch - <<-END
			address flush dev data1
			address add 10.8.$host.1/24 dev data1
			route add 10.8.$((3 - host)).0/24 dev data1
			address flush dev data2
			address add fd00::$host/64 dev data2 nodad
			address flush dev data3
			address add 172.17.0.1/16 dev data3
		END
	done
	lab drop data2 --over 1400
	expect_report 0 ripstop ping --rsh agent host2 --json --size 1k "${patient[@]}"
	expect_json "$paths" '[["fd00::1","fd00::2",true],["10.8.1.1","10.8.2.1",true]]'
	expect_json '[.paths[].small_mtu]' '[1400,null,null]'
}

dead_cable_is_found_among_two_in_one_subnet() {
	local host
	for host in 1 2; do
		lab on "host$host" ip address flush dev data2
		lab on "host$host" ip address add "10.77.1.1$host/24" dev data2
	done
	lab drop data2
	expect_report 1 ripstop ping --rsh agent host2 --json --size 1k
	expect_json "$paths" '[["10.77.1.1","10.77.1.2",true],["10.77.1.11","10.77.1.12",false]]'
}

pinned_paths_are_the_only_ones_tried() {
	FI_RIPSTOP_PATHS=10.77.2.0/24 FI_RIPSTOP_PORTS=7000-7003 \
		expect_report 0 ripstop ping --rsh agent host2 --json --size 1k "${patient[@]}"
	expect_json "$paths" '[["10.77.2.1","10.77.2.2",true]]'
}

# Only the secret in an endpoint's name keeps strangers from its memory.
endpoints_have_secret_names() {
	printf '#!/bin/sh\nagent "$@" | tee said\n' >shell
	chmod +x shell
	expect_report 0 ripstop ping --rsh ./shell host2 --size 1k "${patient[@]}"
	expect_equal "$(grep -a -o -E '"name":"[0-9a-f]{128}"' said | cut -c 11-12 | xargs)" '01 01'
}

listener_serves_only_the_holder_of_its_key() {
	local listener key place
	mkfifo said
	lab on host2 ripstop ping --listen --port 7777 >said 2>complaints &
	listener=$!
	{ read -r && read -r key _ _ _ place; } <said
	expect_equal "$place" host2:7777

	# One caller stays silent, one talks nonsense, and one has another key.
	exec 5<>/dev/tcp/host2/7777 6<>/dev/tcp/host2/7777
	printf '%0100d' 0 >&6
	RIPSTOP_KEY=$(printf '%032d' 0) expect_status 125 ripstop ping --connect "$place"
	expect_match "$output" 'does not have this RIPSTOP_KEY'
	expect_status 2 ripstop ping --connect "$place"

	expect_report 0 env "$key" ripstop ping --connect "$place" "${patient[@]}"
	expect_match "$output" '^2 of 2 carried'
	wait "$listener"
	expect_equal "$(grep -c 'turned away' complaints)" 2
}

shell_that_fails_is_named() {
	expect_status 125 ripstop ping --rsh false nowhere
	expect_match "$output" '.false nowhere. did not start ripstop there'
}

wrong_usage_names_its_cause() {
	local usage words
	for usage in "ping a b|unexpected argument 'b'" "ping --count 0|--count is '0'" \
		"ping --size=0|--size is 0" "ping -s2T|--size is '2T'" 'ping --timeout|needs a value' \
		'ping a --listen|only one of' "ping -- -oProxy|'-oProxy' is no host" \
		"perf --sizes 8,,9|a size is ''" "perf --time soon|--time is 'soon'" \
		'perf --json=1|takes no value' 'perf --port 1|goes with --listen'; do
		read -ra words <<<"${usage%|*}"
		expect_status 2 ripstop "${words[@]}"
		expect_match "$output" "${usage#*|}"
	done
}

perf_measures_within_a_host() {
	expect_report 0 ripstop perf --provider "$1" --json "${brief[@]}"
	expect_json '[.rails[] | (.provider | split(";")[0]), (.sizes[] | .size_bytes, .latency_ns > 0,
		(.bytes_per_second / .messages_per_second | round))]' \
		"[\"$1\",8,true,8,102400,true,102400]"
	expect_fields_in_the_manual
	expect_equal "$(ls /dev/shm)" ''
}

perf_measures_each_rail() {
	lab limit data2 80mbit
	expect_report 0 ripstop perf -p "$1" --rsh agent host2 --json "${brief[@]}" --sizes 16k
	expect_json '[.rails[].from.interface]' "$2"
	expect_json '.rails[1].sizes[0].bytes_per_second < 14e6' true
	(($(lab sent data1 host1) > 4 << 20))
}

perf_names_what_it_cannot_measure() {
	expect_status 125 ripstop perf --provider pigeon
	expect_match "$output" "provider 'pigeon' does not offer"
	lab drop data1
	expect_status 1 ripstop perf --rsh agent host2 --timeout 200ms
	expect_match "$output" 'FAILED: no answer in 200 ms'
}

progress_shows_only_on_a_terminal() {
	on_terminal "ripstop perf ${brief[*]}"
	expect_match "$output" 'Measuring 100 KiB'
	expect_status 0 ripstop perf "${brief[@]}"
	expect_no_match "$output" Measuring
	expect_match "$output" '^ripstop from .*, by shm'
	expect_match "$output" '^ +100 KiB +[0-9.]+ [num]?s +[0-9.]+( [kM])? +[0-9.]+ [kMG]?B/s$'
}

begin_tests "$@"
tap_test ping_within_a_host_uses_shm
lab_test 2 2 each_path_carries_its_own_data
lab_test 2 5 each_bad_path_fails_with_its_cause
lab_test 2 3 routed_and_ipv6_rails_are_paired
lab_test 2 2 dead_cable_is_found_among_two_in_one_subnet
lab_test 2 2 pinned_paths_are_the_only_ones_tried
lab_test 2 1 endpoints_have_secret_names
lab_test 2 1 listener_serves_only_the_holder_of_its_key
tap_test shell_that_fails_is_named
tap_test wrong_usage_names_its_cause
for provider in ripstop tcp shm; do
	tap_test perf_measures_within_a_host "$provider"
done
lab_test 2 2 perf_measures_each_rail ripstop '["data1","data2",null]'
[ -z "${RIPSTOP_TEST_LONG:-}" ] || lab_test 2 2 perf_measures_each_rail tcp '["data1","data2"]'
lab_test 2 1 perf_names_what_it_cannot_measure
tap_test progress_shows_only_on_a_terminal
tap_done
