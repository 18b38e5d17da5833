# shellcheck shell=bash
# stack.sh: finds one of the four MPIs, and builds programs for it.
#
# A stack is `system` (the Open MPI on PATH), or `ompi5`, `mpich` or `impi`, which are installed
# under the prefixes in RIPSTOP_OMPI5, RIPSTOP_MPICH and RIPSTOP_IMPI.

# stack_select NAME
# Sets stack_launcher, stack_prefix and stack_flags, or fails and says in stack_lack what is needed.
# shellcheck disable=SC2034
stack_select() {
	local variable=RIPSTOP_${1^^} headers
	if [[ $1 == system ]]; then
		stack_lack="Open MPI and its headers (openmpi-bin, libopenmpi-dev)"
		stack_prefix=
		stack_launcher=$(command -v mpirun.openmpi || command -v mpirun) &&
			pkg-config --exists ompi-c || return
		read -ra stack_flags < <(pkg-config --cflags --libs ompi-c)
		return
	fi

	stack_lack="the prefix of that MPI in $variable"
	stack_prefix=${!variable:-}
	stack_launcher=$stack_prefix/bin/mpiexec
	[[ $stack_prefix && -x $stack_launcher ]] || return
	headers=$stack_prefix/include
	if [[ $1 == impi && ! -e $headers/mpi.h ]]; then
		# Intel's runtime package has no headers, but keeps to MPICH's ABI.
		stack_lack="mpi.h, under $variable or RIPSTOP_MPICH"
		headers=${RIPSTOP_MPICH:-$stack_prefix}/include
	fi
	stack_flags=(-isystem "$headers" -L"$stack_prefix/lib" "-Wl,-rpath,$stack_prefix/lib" -lmpi)
	[[ -e $headers/mpi.h ]]
}

# stack_build PROGRAM ARGUMENT...: compiles sources for the selected MPI.
stack_build() {
	${CC:-cc} -std=gnu11 -D_GNU_SOURCE -O2 -g -pthread -Wall -Wextra -Wno-unused-parameter \
		-o "$@" "${stack_flags[@]}"
}
