# shellcheck shell=bash
# clinic.sh: the built command with its real provider, and tests that run on the lab's hosts.
. "$RIPSTOP_SOURCE/fabtests/tap.sh"

# The command must find the provider by itself.
unset FI_PROVIDER_PATH NO_COLOR
PATH=$RIPSTOP_BUILD/util:$RIPSTOP_SOURCE/contrib/lab:$PATH

# in_lab HOSTS LINKS FUNCTION [ARGUMENT...]: runs this script again on host1, for that function.
in_lab() {
	FI_RIPSTOP_IFACE=^launch lab run --hosts "$1" --links "$2" "$0" --in-lab "${@:3}"
}

# lab_test HOSTS LINKS FUNCTION [ARGUMENT...]
lab_test() {
	tap_check "${*:3}" in_lab "$@"
}

# begin_tests "$@": stands between a script's functions and its tests.
begin_tests() {
	if [ "${1:-}" = --in-lab ]; then
		set -e
		"${@:2}"
		exit
	fi
	command -v jq >/dev/null && return
	tap_missing "${0##*/}" jq
	tap_done
	exit
}

# expect_report STATUS COMMAND...: leaves its stdout alone in $output.
expect_report() {
	local status=0
	output=$("${@:2}") || status=$?
	[ "$status" -eq "$1" ] || fail "${*:2}: status $status, not $1"$'\n'"$output"
}

# expect_json FILTER WANTED: about $output.
expect_json() {
	local got
	got=$(jq --compact-output "$1" <<<"$output")
	[ "$got" = "$2" ] || fail "$1"$'\n'"got:    $got"$'\n'"wanted: $2"$'\n'"$output"
}

expect_fields_in_the_manual() {
	local field fields
	fields=$(jq --raw-output '[.. | objects | keys[]] | unique[]' <<<"$output")
	[ -n "$fields" ]
	for field in $fields; do
		sed -n '/^# JSON/,/^# ENV/p' "$RIPSTOP_SOURCE/man/ripstop.1.md" | grep -qF "\`$field\`" ||
			fail "the manual lacks the field $field"
	done
}

# on_terminal COMMAND: leaves in $output what it shows there.
on_terminal() {
	output=$(TERM=xterm script --quiet --return --command "$1" /dev/null)
}

# corrupt LINK HOST: changes four bytes of each large TCP packet that arrives. A veth checks no sum.
corrupt() {
	lab on "$2" nft -f - <<-END
		add table netdev $1
		add chain netdev $1 faults { type filter hook ingress device $1 priority 0; }
		add rule netdev $1 faults meta l4proto tcp meta length > 20000 @th,1920,32 set 0x21212121
	END
}
