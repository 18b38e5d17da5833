# shellcheck shell=bash
# slurm.sh: the example job script of the installation in $prefix, on a Slurm cluster of test hosts.

# describe_cluster HOSTS
describe_cluster() {
	cat <<-END
		ClusterName=lab
		SlurmctldHost=host1
		SlurmUser=root
		AuthType=auth/none
		CredType=cred/none
		ProctrackType=proctrack/linuxproc
		TaskPlugin=task/none
		MpiDefault=pmix
		SlurmdParameters=config_overrides
		StateSaveLocation=$PWD/state
		SlurmdSpoolDir=$PWD/spool-%n
		TmpFS=$PWD/tmp-%n
		SlurmctldPidFile=$PWD/controller.pid
		SlurmdPidFile=$PWD/%n.pid
		SlurmctldLogFile=$PWD/controller.log
		SlurmdLogFile=$PWD/%n.log
		NodeName=host[1-$1] CPUs=2
		PartitionName=all Nodes=ALL Default=YES
	END
}

# lay_out_cluster HOSTS: prints the commands that start it in a lab, whose end stops it.
lay_out_cluster() {
	local host
	mkdir state
	describe_cluster "$1" >slurm.conf
	# No plug-in here uses control groups, and this one alone starts without any.
	echo CgroupPlugin=cgroup/v1 >cgroup.conf
	echo "export SLURM_CONF='$PWD/slurm.conf'; slurmctld"
	for host in $(seq -f host%g "$1"); do
		mkdir {spool,tmp}-"$host"
		echo "lab on $host slurmd"
	done
}

# submit ARGUMENT...: waits for one batch job.
submit() {
	stack_build app "$RIPSTOP_SOURCE/fabtests/deploy/ring.c"
	OMPI_MCA_mpi_yield_when_idle=1 PATH=${prefix:?}/bin:$PATH timeout 200 "${lab:?}" run sh -ec \
		"$(lay_out_cluster 2); sbatch --wait --output=job.out --error=job.err \"\$@\"" sh "$@" ||
		fail "$(tail -n 20 job.err ./*.log)"
	expect_match "$(cat job.out)" '^4 ranks passed it round$'
	expect_carried 2 4
}

example_job_runs_through_sbatch_and_srun() {
	submit "$prefix/share/doc/ripstop/job.sbatch" ./app
}

settings_reach_the_ranks_under_a_limited_export() {
	submit --export=PATH,OMPI_MCA_mpi_yield_when_idle "$prefix/share/doc/ripstop/job.sbatch" ./app
}

test_slurm() {
	local test
	[[ ${RIPSTOP_TEST_LONG:-} ]] || return 0
	for test in example_job_runs_through_sbatch_and_srun \
		settings_reach_the_ranks_under_a_limited_export; do
		if is_real_root; then test_with slurmctld "$test"; else tap_skip "$test" 'needs root'; fi
	done
}
