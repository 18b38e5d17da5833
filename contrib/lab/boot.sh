# shellcheck shell=bash
# boot.sh: starts the lab's hosts as emulated guests, and waits for the command that they run.
#
# A guest's only ways out are folders shared over 9p and Unix sockets in a private folder, which
# are the cables between two guests.

declare -a emulators

kernel_options=(console=ttyS0 loglevel=4 panic=-1 oops=panic
	# A loaded machine stalls a guest for long enough to fail the kernel's checks of its clocks.
	tsc=reliable no_timer_check nowatchdog rcupdate.rcu_cpu_stall_suppress=1
	# All of these cost much under emulation.
	mitigations=off nokaslr init_on_alloc=0 cryptomgr.notests audit=0 apparmor=0 lsm=yama
	randomize_kstack_offset=off page_alloc.shuffle=0 rodata=off dummy.numdummies=0)

require_emulator() {
	local tool
	[[ $HOSTTYPE == x86_64 ]] || die "the guests run this machine's programs, so it must be x86-64"
	for tool in qemu-system-x86_64:qemu-system-x86 rdma:iproute2 setpriv:util-linux; do
		command -v "${tool%:*}" >/dev/null || die "${tool%:*} is missing: install ${tool#*:}"
	done
}

check_guests() {
	require_emulator
	[[ -d $(image_folder) ]] || die "the guests' image is not made yet: run '${here:?}/lab build'"
}

# share TAG FOLDER [OPTION]: prints the value of -virtfs.
share() {
	echo "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:+,$3}"
}

# start_guest NUMBER HOSTS LINKS CORES SECONDS
start_guest() {
	local image link port listens=off options=()
	image=$(image_folder)
	(($1 > 1)) || listens=on
	for ((link = 0; $2 > 1 && link <= $3; link++)); do
		options+=(-netdev "stream,id=cable$link,server=$listens,addr.type=unix,addr.path=cable$link"
			-device "virtio-net-pci,netdev=cable$link,romfile=,mac=02:00:00:00:$(printf %02x:%02x "$link" "$1")")
	done
	if (($1 == 1)); then
		options+=(-device "virtio-serial-pci,max_ports=3")
		for port in 1 2; do
			options+=(-chardev "file,id=output$port,path=output$port"
				-device "virtserialport,chardev=output$port,nr=$port")
		done
	fi
	# Nehalem has no fast string moves, which are slow to emulate. It is given AVX, which
	# libpsm2 may run as it is loaded, whatever the processor has. A guest that can have only
	# one core loses its memory barriers in QEMU 7, and its network cards then stall.
	setpriv --pdeathsig TERM env --chdir="${control:?}" timeout --foreground --kill-after=5 "$5" \
		qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none -nic none \
		-accel tcg,thread=multi -cpu Nehalem,+xsave,+xsaveopt,+avx,level=13 \
		-smp "$4,maxcpus=$(($4 > 1 ? $4 : 2))" -m 3G \
		-kernel "$image/kernel" -initrd "$image/initramfs" \
		-append "${kernel_options[*]} LAB_HOST=$1" -serial "file:console$1" \
		-virtfs "$(share machine / readonly=on)" -virtfs "$(share control "$control")" \
		-virtfs "$(share current "$PWD")" "${options[@]}" </dev/null &>"$control/emulator$1" &
	emulators+=($!)
}

# write_start HOSTS LINKS COMMAND...: what each guest runs once it has the machine's files.
write_start() {
	{
		export -p
		echo "exec ${here@Q}/lab guest-init \"\$LAB_HOST\" ${PWD@Q} ${*@Q}"
	} >"$control/start"
}

end_guests() {
	kill "${emulators[@]}" 2>/dev/null || true
	# A reader still waits for its pipe to be opened if the emulator never started.
	: 3<>"$control/output1" 4<>"$control/output2"
	wait
}

# show_consoles: the kernels say nothing there but errors.
show_consoles() {
	local file
	for file in "$control"/{emulator,console}?; do
		[[ ! -s $file ]] || tail --lines=60 "$file" | sed "s/^/lab: ${file##*/}: /" >&2
	done
}

# run_guests HOSTS LINKS CORES SECONDS COMMAND...
run_guests() {
	local status=0
	require_emulator
	[[ $PWD != / ]] || die "the guests can write to the current folder, so it must not be /"
	lab_build
	control=$(mktemp -d --tmpdir lab.XXXXXX)
	mkfifo "$control"/output{1,2}
	trap 'end_guests; rm -rf "$control"' EXIT
	write_start "$1" "$2" "${@:5}"
	cat "$control/output1" &
	cat "$control/output2" >&2 &

	start_guest 1 "${@:1:4}"
	if (($1 > 1)); then
		while [[ ! -S $control/cable$2 && -d /proc/${emulators[0]} ]]; do sleep 0.02; done
		start_guest 2 "${@:1:4}"
	fi
	wait -n "${emulators[@]}" || status=$?
	[[ ! -s $control/status ]] || return "$(<"$control/status")"

	show_consoles
	((status == 124)) || die "a guest stopped before the command had ended"
	echo "lab: the command did not end in $4 seconds" >&2
	return "$status"
}
