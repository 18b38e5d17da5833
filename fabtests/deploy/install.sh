# shellcheck shell=bash
# install.sh: what the tests of installations share.
. "$RIPSTOP_SOURCE/fabtests/mpi/proof.sh"

unset MAKEFLAGS MAKELEVEL FI_PROVIDER_PATH
lab=$RIPSTOP_SOURCE/contrib/lab/lab
work=$(realpath "$(mktemp -d)")
release=$work/release
chmod a+rx "$TMPDIR" "$work"

make_release() {
	make -C "$RIPSTOP_BUILD" distdir distdir="$release" may_dist=yes
}

# overlay FOLDER...: whatever this mount namespace writes there is thrown away with it.
overlay() {
	local folder layers
	for folder; do
		layers=$(mktemp -d -p /dev/shm)
		mkdir "$layers/upper" "$layers/work"
		mount -t overlay overlay "$folder" \
			-o "lowerdir=$folder,upperdir=$layers/upper,workdir=$layers/work" || return
	done
}

# as_plain_user COMMAND...: with no privilege outside the test's namespaces.
as_plain_user() {
	if is_real_root; then
		setpriv --reuid 1234 --regid 1234 --clear-groups \
			env HOME="$work/home" TMPDIR="$work/home" PATH=/usr/bin:/bin "$@"
	else
		HOME=$work/home "$@"
	fi
}

make_home() {
	mkdir -p "$work/home"
	! is_real_root || chown 1234:1234 "$work/home"
}

# job_runs_over_ripstop [COMMAND...]: a job of 2 + 2 ranks, whose mpirun COMMAND starts.
job_runs_over_ripstop() {
	stack_build app "$RIPSTOP_SOURCE/fabtests/deploy/ring.c"
	FI_RIPSTOP_REPORT=1 "$lab" run "$@" "${stack_launcher:?}" --host host1:2,host2:2 \
		--bind-to none --mca mpi_yield_when_idle 1 ./app >job.out 2>job.err || fail "$(cat job.err)"
	expect_match "$(cat job.out)" '^4 ranks passed it round$'
	expect_carried 2 4
}
