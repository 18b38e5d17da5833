# shellcheck shell=bash
# stage.sh: a copy of the command beside a stand-in for the provider, and fake launchers.
. "$RIPSTOP_SOURCE/fabtests/tap.sh"

unset FI_PROVIDER_PATH "${!OMPI_MCA_@}" "${!PMIX_MCA_@}" "${!MPIR_CVAR_@}" "${!I_MPI_@}" \
	HYDRA_ENV SLURM_EXPORT_ENV SRUN_EXPORT_ENV

# stage FOLDER: lays out a build folder there. Sets $provider, and puts its `ripstop` in PATH.
stage() {
	mkdir -p "$1/util" "$1/.libs"
	cp "$RIPSTOP_BUILD/util/ripstop" "$1/util"
	provider=$(realpath "$1/.libs")
	touch "$provider/libripstop-fi.so"
	PATH=$1/util:$PATH
}

# fake MPI [NAME]: puts first in PATH a launcher that answers --version as that MPI's does.
# Otherwise it prints its arguments, its environment and its input.
fake() {
	local version launcher=$PWD/bin/${2:-mpirun}
	local hydra=$'HYDRA build details:\n    Version: 5.0.2\n    Configure options: '
	case $1 in
	ompi4) version='mpiexec (OpenRTE) 4.1.4' ;;
	ompi5) version='mpirun (Open MPI) 5.0.11' ;;
	mpich) version="$hydra'--with-device=ch4:ucx,ofi' '--with-pm=hydra'" ;;
	mpich-ucx) version="$hydra'--with-device=ch4:ucx' '--prefix=/opt/ofi'" ;;
	impi) version='Intel(R) MPI Library for Linux* OS, Version 2021.17' ;;
	*) version=$1 ;;
	esac
	mkdir -p bin
	echo "$version" >"$launcher.version"
	cat >"$launcher" <<-'END'
		#!/bin/sh
		if [ "$*" = --version ]; then cat - "$0.version"; exit; fi
		echo "started: $*"
		env
		sed 's/^/input: /'
	END
	chmod +x "$launcher"
	PATH=$PWD/bin:$PATH
}

stage "$(mktemp -d)"
