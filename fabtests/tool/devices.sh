#!/bin/bash
# devices.sh: what `ripstop devices` says of each kind of interface, and how it shows it.
. "$RIPSTOP_SOURCE/fabtests/tool/clinic.sh"

uses='[.interfaces[] | select(.name | test("^(data|br)")) | [.name, .state, .use, .reason]]'

each_unused_interface_has_its_reason() {
	lab down data2 host1
	lab down data3 host2
	ip address flush dev data4
	ip link add br0 up type bridge
	ip address add 10.9.0.1/24 dev br0
	ip link set data1 mtu 4000
	export FI_RIPSTOP_IFACE=^data5 FI_RIPSTOP_STANDBY=data6
	until ip link show data3 | grep -q NO-CARRIER; do sleep 0.05; done
	expect_report 0 ripstop devices --json
	expect_json "${uses}[0:6][]" '["data1","up","active",null]
["data2","down","unused","it is set down"]
["data3","no carrier","unused","it has no carrier"]
["data4","up","unused","it has no address"]
["data5","up","unused","FI_RIPSTOP_IFACE allows none of its addresses"]
["data6","up","standby","FI_RIPSTOP_STANDBY names it"]'
	expect_json '.interfaces[] | select(.name == "br0") | .kind' '"bridge"'
	expect_json '.interfaces[] | select(.name == "data1") | [.mtu, .bits_per_second, .addresses]' \
		'[4000,10000000000,[{"address":"10.77.1.1","prefix":24,"allowed":true,"rdma_port":null}]]'
	expect_fields_in_the_manual
	expect_report 0 ripstop devices
	expect_match "$output" '^data1 +up +10 Gbit/s +4000 +10\.77\.1\.1/24 +active$'
	expect_match "$output" '^data3 +no carrier .* unused: it has no carrier$'
}

# over_mock FUNCTION: its command sees the mock's devices. The provider is the real one.
over_mock() {
	mkdir util
	cp "$RIPSTOP_BUILD/fabtests/tool/mocked" util/ripstop
	ln -s "$RIPSTOP_BUILD/.libs" .
	PATH=$PWD/util:$PATH
	"$1"
}

mock_test() {
	if [ -x "$RIPSTOP_BUILD/fabtests/tool/mocked" ]; then
		tap_check "$1" in_lab 2 2 over_mock "$1"
	else
		tap_missing "$1" cmocka
	fi
}

name_of_an_rdma_device_allows_its_interface() {
	export MOCK_RDMA=10.77.1.1 FI_RIPSTOP_IFACE=mock0
	expect_report 0 ripstop devices --json
	expect_json "$uses | map(.[2])" '["active","unused"]'
	FI_RIPSTOP_LINKS=shm,tcp expect_report 0 ripstop devices --json
	expect_json "$uses | map(.[2])" '["unused","unused"]'
	ulimit -l 64
	expect_report 0 ripstop doctor --timeout 60s
	expect_match "$output" '^ok +devices +jobs use data1 with RDMA on mock0/1$'
	expect_match "$output" '^warning +limits +64 KiB of locked memory'
	expect_match "$output" '^ok +links .* tcp on data1'
	# shellcheck disable=SC2016
	printf '#!/bin/sh\nexec agent "$1" "export MOCK_RDMA=10.77.1.2;" "$2"\n' >shell
	chmod +x shell
	# The provider has no mock0, so only the tcp row can work.
	expect_report 1 ripstop ping --rsh ./shell host2 --json --size 1k --timeout 60s
	expect_json '[.paths[] | select(.link == "tcp") | [.to.interface, .works]]' '[["data1",true]]'
}

# expect_uses WANTED SETTING...: the reason, or else the use, of each data link.
expect_uses() {
	expect_report 0 env "${@:2}" ripstop devices --json
	expect_json "$uses | map(.[3] // .[2]) | join(\", \")" "\"$1\""
}

outranked_interface_stands_by() {
	expect_uses 'active, another is far faster' MOCK_SPEED_data2=1000
	expect_uses 'active, active' MOCK_SPEED_data2=1250
	expect_uses 'active, active' MOCK_SPEED_data2=0
	expect_uses 'FI_RIPSTOP_STANDBY names it, active' MOCK_SPEED_data2=1000 FI_RIPSTOP_STANDBY=data1
	expect_uses 'FI_RIPSTOP_PREFER names another, preferred' MOCK_SPEED_data2=1000 FI_RIPSTOP_PREFER=data2
	export MOCK_RDMA=10.77.1.1
	expect_uses 'active, another has RDMA'
	expect_uses 'preferred, another has RDMA' FI_RIPSTOP_PREFER=data1,data2
	expect_uses 'active, active' FI_RIPSTOP_LINKS=tcp
	expect_uses 'another is far faster, active' MOCK_SPEED_data2=100000
	lab down data1 host1
	expect_uses 'it is set down, active' MOCK_SPEED_data2=1000
}

slow_standby_is_still_tested() {
	export MOCK_SPEED_data2=1000
	expect_report 0 ripstop doctor --timeout 60s
	expect_match "$output" '^ok +devices +jobs use data1.* data2 \(standby\)$'
	expect_match "$output" '^ok +links .* tcp on data2'
	expect_report 0 ripstop ping --rsh agent host2 --size 1k --timeout 60s
	expect_match "$output" '^tcp +host1 data2 .* ok$'
}

real_address_on_loopback_reaches_other_hosts() {
	local host lo='.interfaces[] | select(.name == "lo") | [.use, .reason]'
	expect_report 0 ripstop devices --json
	expect_json "$lo" '["local","it reaches only this host"]'
	for host in 1 2; do
		lab on "host$host" ip -batch - <<-END
			address flush dev data1
			address add 10.80.0.$host/32 dev lo
			route add 10.80.0.0/24 dev data1 src 10.80.0.$host
		END
	done
	expect_report 0 ripstop devices --json
	expect_json "$lo" '["standby","an address on loopback serves when all else fails"]'
	expect_report 0 ripstop doctor --timeout 60s
	expect_match "$output" '^ok +devices +jobs use lo \(standby\)$'
	expect_report 0 ripstop ping --rsh agent host2 --size 1k --timeout 60s
	expect_match "$output" '^auto .* ok, by tcp$'
}

names_from_outside_are_escaped() {
	local name=$'a\e[2J"\xff'
	ip link add "$name" type veth peer $'b\u00e9\u202e'
	LC_ALL=C.UTF-8 expect_report 0 ripstop devices
	expect_match "$output" '^a\\x1b\[2J"\\xff +down'
	expect_match "$output" $'^b\u00e9''\\xe2\\x80\\xae +down'
	expect_report 0 ripstop devices --json
	expect_json '[.interfaces[].name | select(startswith("a"))]' '["a\u001b[2J\"\\xff"]'
	expect_no_match "$output" $'\e'
	ip link delete "$name"
}

colour_shows_only_on_a_terminal() {
	on_terminal 'ripstop devices'
	expect_match "$output" $'\e\\[1mINTERFACE'
	on_terminal 'NO_COLOR=1 ripstop devices; ripstop devices | cat; TERM=dumb ripstop devices'
	expect_match "$output" '^INTERFACE'
	expect_no_match "$output" $'\e'
}

bad_setting_is_named() {
	FI_RIPSTOP_LINKS=pigeon expect_status 125 ripstop devices
	expect_match "$output" 'FI_RIPSTOP_LINKS="pigeon"'
}

command_needs_no_libfabric_and_no_rdma_library() {
	expect_status 0 ldd "$RIPSTOP_BUILD/util/ripstop"
	expect_match "$output" libjansson
	expect_no_match "$output" 'libfabric|libibverbs|librdmacm'
}

export LC_ALL=C.UTF-8
begin_tests "$@"
lab_test 2 6 each_unused_interface_has_its_reason
mock_test name_of_an_rdma_device_allows_its_interface
mock_test outranked_interface_stands_by
mock_test slow_standby_is_still_tested
lab_test 2 1 real_address_on_loopback_reaches_other_hosts
tap_test names_from_outside_are_escaped
tap_test colour_shows_only_on_a_terminal
tap_test bad_setting_is_named
tap_test command_needs_no_libfabric_and_no_rdma_library
tap_done
