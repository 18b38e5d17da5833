# shellcheck shell=bash
# setup.sh: from a fresh Debian 12 machine to a built Ripstop, for the demo, the tests and CI.

source=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$PATH:/usr/sbin:/sbin

# Autotools allow no second build folder once the source folder is one.
build=$source/build
[ ! -e "$source/config.status" ] || build=$source
build=$(realpath -m "${RIPSTOP_BUILD:-$build}")

say() {
	echo "== $*"
}

# install_packages PACKAGE...: installs those that are missing, and what the build needs.
install_packages() {
	local package missing=() command
	local wanted=(gcc libc6-dev make autoconf automake libtool pkgconf lowdown
		libfabric-dev libsodium-dev libxxhash-dev libmnl-dev libibverbs-dev librdmacm-dev
		libjansson-dev libncurses-dev "$@")

	if ! command -v apt-get >/dev/null; then
		say "No apt-get here, so nothing is installed. Debian's names for what is needed:" \
			"${wanted[*]}"
		return 0
	fi
	for package in "${wanted[@]}"; do
		[[ $(dpkg-query --show --showformat '${db:Status-Status} ' "$package" 2>&1) == \
			installed* ]] || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	command="apt-get -qq update && DEBIAN_FRONTEND=noninteractive"
	command+=" apt-get -qq -y --no-install-recommends install ${missing[*]}"
	say "Installing these Debian packages: ${missing[*]}"
	if [ "$(id -u)" -eq 0 ]; then
		sh -c "$command" && return 0
	elif command -v sudo >/dev/null; then
		sudo sh -c "$command" && return 0
	fi
	printf '%s\n' "They are not installed. Run this as root, and then start again:" \
		"  $command" >&2
	return 1
}

# Without options, an existing build keeps its own. It is configured anew all the same, so that it
# finds what was installed since.
configure_build() {
	local before
	if [ $# -eq 0 ] && [ -x config.status ]; then
		./config.status --recheck && ./config.status
		return
	fi
	before=$(./config.status --config 2>&1)
	"$source/configure" "$@" || return
	[ "$(./config.status --config)" = "$before" ] || make clean
}

# build_ripstop [CONFIGURE-OPTION...]: shows the build's output only if it fails.
build_ripstop() {
	say "Building in $build"
	mkdir -p "$build" || return
	if ! (
		cd "$build" && { [ -x "$source/configure" ] || "$source/autogen.sh"; } &&
			configure_build "$@" && make -j"$(nproc)"
	) >"$build/build.log" 2>&1; then
		tail -n 40 "$build/build.log" >&2
		echo "The build failed. All of its output is in $build/build.log" >&2
		return 1
	fi
}

# print_totals PASSED FAILED SKIPPED: succeeds if nothing failed.
print_totals() {
	local line="$1 passed, $2 failed"
	[ "$3" -eq 0 ] || line+=", $3 skipped"
	echo "$line"
	[ "$2" -eq 0 ]
}
