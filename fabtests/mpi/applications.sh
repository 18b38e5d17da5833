# shellcheck shell=bash
# applications.sh: runs real MPI programs over Ripstop in the current folder, and checks the results.

# shellcheck source=fabtests/mpi/proof.sh
. "$RIPSTOP_SOURCE/fabtests/mpi/proof.sh"

hpcc_input=/usr/share/doc/hpcc/examples/_hpccinf.txt
lammps_input=/usr/share/lammps/examples/melt/in.melt

# run_hpcc HOSTS MATRIX-ORDER
run_hpcc() {
	local summary field
	sed -E "s/^[0-9]+( +Ns)/$2\\1/" "$hpcc_input" >hpccinf.txt
	run_job system "$1" 4 hpcc
	expect_no_match "$(<hpccoutf.txt)" 'FAILED|\(failed\)|[1-9][0-9]* tests completed and failed'
	expect_match "$(<hpccoutf.txt)" '^\|\|Ax-b\|\|.* PASSED'
	summary=$(sed -n '/^Begin of Summary/,/^End of Summary/p' hpccoutf.txt)
	for field in Success=1 "HPL_N=$2" CommWorldProcs=4 PTRANS_residual=0 \
		MPIRandomAccess_Errors=0 MPIRandomAccess_LCG_Errors=0 'MPIFFT_maxErr=[0-9.]+e-1[3-9]'; do
		expect_match "$summary" "^$field\$"
	done
}

# thermodynamics LOG: the table of step, temperature, energies and pressure.
thermodynamics() {
	sed -n '/^ *Step/,/^Loop time/p' "$1" | grep -E '^ *[0-9]'
}

# run_lammps HOSTS
# The example starts from the same state on any number of ranks, so one rank gives the reference.
run_lammps() {
	run_job --over native system 1 1 lmp -in "$lammps_input" -log reference.log -screen none
	run_job system "$1" 4 lmp -in "$lammps_input" -log ripstop.log -screen none
	expect_match "$(<ripstop.log)" '^Loop time .* on 4 procs for 250 steps with 4000 atoms'
	paste <(thermodynamics reference.log) <(thermodynamics ripstop.log) | awk '
		{ print }
		NF != 12 { wrong = 1 }
		{ for (i = 1; i <= 6; i++) if (!(($i - $(i + 6)) ^ 2 < 1e-12)) wrong = 1 }
		/nan/ { wrong = 1 }
		END { exit wrong || NR != 6 }' || fail "the results differ from those of one rank"
}

# expect_netpipe_passed LARGEST-SIZE
expect_netpipe_passed() {
	expect_no_match "$(program_output)" 'Integrity check failed'
	expect_match "$(program_output)" " $(($1 * 3 / 4 + 1)) bytes .* Integrity check passed"
}

# run_netpipe HOSTS LARGEST-SIZE [OPTION...]
run_netpipe() {
	run_job system "$1" 2 NPopenmpi -i -n 5 -u "$2" "${@:3}"
	expect_netpipe_passed "$2"
}
