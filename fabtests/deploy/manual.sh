# shellcheck shell=bash
# manual.sh: runs each block of the README and the manual that is marked "sh", with the installation
# in $prefix. A word after that mark says what the block needs.

# Prints the file, the first line and the need of each.
list_blocks() {
	(cd "$RIPSTOP_SOURCE" && awk '$1 == "```sh" { print FILENAME, FNR + 1, $2 }' README.md man/*.md)
}

# What the manual's examples take for granted, on the lab's first host.
furnish() {
	mkdir bin
	ln -s "$RIPSTOP_SOURCE/contrib/lab/agent" bin/ssh
	stack_build app "$RIPSTOP_SOURCE/fabtests/deploy/ring.c"
	echo 'IFACE = data1' >ripstop.conf
	echo 'ip link add eth1 up type veth peer other' >start.sh
	PATH=$PWD/bin:${prefix:?}/bin:$(dirname "${stack_launcher:?}"):$PATH
	export HOME=${work:?}/home
	export FI_RIPSTOP_REPORT=1 OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1
}

# block_runs FILE LINE NEED
block_runs() {
	case $3 in mpich | impi) stack_select "$3" ;; esac
	furnish
	case $3 in
	impi) export I_MPI_ROOT=${stack_prefix:?} LD_LIBRARY_PATH=$stack_prefix/lib I_MPI_PIN=0 ;;
	modules) echo "set +e; . '$(find_modules lmod)'; set -e" >>start.sh ;;
	slurm) lay_out_cluster 3 >>start.sh ;;
	source)
		git -c safe.directory='*' clone --quiet "$RIPSTOP_SOURCE" checkout
		cp app checkout
		echo "cd checkout; unset RIPSTOP_BUILD; export HOME='$PWD' CFLAGS=-O0 MAKEFLAGS=-j2" >>start.sh
		;;
	esac
	sed -n "$2,\${/^\`\`\`/q;p}" "$RIPSTOP_SOURCE/$1" >block.sh
	expect_status 0 "${lab:?}" run --hosts 3 bash -e -o pipefail <(cat start.sh block.sh)
	if grep -q '\./app' block.sh; then
		expect_match "${output:?}" 'ranks passed it round'
		expect_match "$output" '^ripstop: .* links='
	fi
}

# Prints why a block cannot run here, if it cannot.
obstacle_to() {
	case $1 in
	mpich | impi) (stack_select "$1") || echo "needs $1" ;;
	modules) [[ $(find_modules lmod) ]] || echo 'needs Lmod' ;;
	slurm) is_real_root && command -v slurmctld >/dev/null || echo 'needs Slurm and root' ;;
	source) [[ -e $RIPSTOP_SOURCE/.git ]] || echo 'needs a checkout' ;;
	esac
}

test_manual() {
	local file line need obstacle
	while read -r file line need; do
		# The block that starts the tests is running now.
		[[ $need != tests ]] || continue
		[[ ${RIPSTOP_TEST_LONG:-} || ! $need =~ ^(slurm|source|slow)$ ]] || continue
		obstacle=$(obstacle_to "$need")
		if [[ $obstacle ]]; then
			tap_skip "commands_run $file:$line" "$obstacle"
		else
			tap_check "commands_run $file:$line" block_runs "$file" "$line" "$need" </dev/null
		fi
	done < <(list_blocks)
}
