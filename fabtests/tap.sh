# shellcheck shell=sh
# tap.sh: TAP output and assertions for tests that are shell scripts.
#
#	. "$RIPSTOP_SOURCE/fabtests/tap.sh"
#	false_fails_in_silence() {
#		expect_status 1 false
#		expect_equal "$output" ""
#	}
#	tap_test false_fails_in_silence
#	tap_done

tap_count=0
tap_failures=0

# tap_check NAME COMMAND...: one test. It runs in a subshell under "set -e", in an empty folder.
# What it prints is shown only if it fails. Do not call this in a condition, which disables "set -e".
tap_check() {
	tap_name=$1
	shift
	tap_count=$((tap_count + 1))
	tap_folder=$(mktemp -d)
	tap_options=$-
	set +e
	(
		set -e
		cd "$tap_folder"
		"$@"
	) >"$tap_folder.log" 2>&1
	tap_status=$?
	case $tap_options in *e*) set -e ;; esac

	if [ "$tap_status" -eq 0 ]; then
		echo "ok $tap_count - $tap_name"
	else
		tap_failures=$((tap_failures + 1))
		echo "not ok $tap_count - $tap_name"
		awk '{ print "# " $0 }' "$tap_folder.log"
		echo "# exit status $tap_status"
	fi
	rm -rf "$tap_folder" "$tap_folder.log"
}

# tap_test FUNCTION [ARGUMENT...]: a test that is named after its function and arguments.
tap_test() {
	tap_check "$*" "$@"
}

# tap_skip NAME REASON
tap_skip() {
	tap_count=$((tap_count + 1))
	echo "ok $tap_count - $1 # SKIP $2"
}

# tap_skip_all REASON: ends a script that has run no test yet.
tap_skip_all() {
	echo "1..0 # SKIP $1"
	exit 0
}

# tap_missing NAME TOOL: a test that cannot run for want of TOOL. A skip, but a failure under CI=true.
tap_missing() {
	if [ "${CI:-}" = true ]; then
		tap_check "$1" fail "needs $2"
	else
		tap_skip "$1" "needs $2"
	fi
}

# tap_missing_all NAME TOOL: the same, and it ends the script.
tap_missing_all() {
	tap_missing "$@"
	tap_done
	exit
}

# tap_done: the last command of a script.
tap_done() {
	[ "$tap_count" -gt 0 ] || tap_check "some test runs" fail "no test was chosen"
	echo "1..$tap_count"
	[ "$tap_failures" -eq 0 ]
}

# source_to_configure: prints a source folder that another build folder can use. One that was
# configured in place cannot be, so it is copied as for a tarball.
source_to_configure() {
	if [ ! -e "$RIPSTOP_SOURCE/config.status" ]; then
		echo "$RIPSTOP_SOURCE"
		return
	fi
	env -u MAKEFLAGS -u MAKELEVEL make -C "$RIPSTOP_SOURCE" --silent distdir distdir=fabtests/source >&2 &&
		echo "$RIPSTOP_SOURCE/fabtests/source"
}

# is_real_root: only the machine's own root can become another user, or write over its folders.
is_real_root() {
	[ "$(tr -s ' ' </proc/self/uid_map)" = ' 0 0 4294967295' ]
}

# fail MESSAGE: ends the current test.
fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

# expect_status STATUS COMMAND...: runs COMMAND, and leaves its stdout and stderr in $output.
expect_status() {
	tap_wanted=$1
	shift
	tap_got=0
	output=$("$@" 2>&1) || tap_got=$?
	[ "$tap_got" -eq "$tap_wanted" ] ||
		fail "$(printf '%s: status %s, not %s\n%s' "$*" "$tap_got" "$tap_wanted" "$output")"
}

# expect_equal GOT WANTED
expect_equal() {
	[ "$1" = "$2" ] || fail "$(printf 'got:    %s\nwanted: %s' "$1" "$2")"
}

# expect_match TEXT PATTERN: some line of TEXT matches the extended regular expression.
expect_match() {
	printf '%s\n' "$1" | grep -E -e "$2" >/dev/null ||
		fail "$(printf 'no line matches %s in:\n%s' "$2" "$1")"
}

# expect_no_match TEXT PATTERN
expect_no_match() {
	if printf '%s\n' "$1" | grep -E -e "$2" >/dev/null; then
		fail "$(printf 'a line matches %s in:\n%s' "$2" "$1")"
	fi
}
