# shellcheck shell=bash
# guests.sh: what runs inside a guest: its links and RDMA devices, and commands from its neighbour.
#
# RIPSTOP_LAB_GUEST is the number of the guest that a process is in.

shell_port=514

# serve_command COMMAND...: the far half of `in_guest`, with a connection as its input and output.
# A line of stderr goes back after the byte 1, and the exit status after the byte 2.
serve_command() {
	local line
	{
		"$@" </dev/null 2>&1 >&3 3>&- | while IFS= read -r line || [[ $line ]]; do
			printf '\1%s\n' "$line"
		done
		printf '\2%s\n' "${PIPESTATUS[0]}"
	} 3>&1
}

# in_guest NUMBER COMMAND...: in the other guest, the command has no input and prints only text.
in_guest() {
	local connection line
	if (($1 == RIPSTOP_LAB_GUEST)); then
		"${@:2}"
		return
	fi
	exec {connection}<>"/dev/tcp/10.77.0.$1/$shell_port"
	printf '%s\n' "$(export -p && declare -f serve_command)" "RIPSTOP_LAB_GUEST=$1" \
		"cd ${PWD@Q} && serve_command $(printf '%q ' "${@:2}"); exit" >&"$connection"
	while IFS= read -r -u "$connection" line; do
		case $line in
		*$'\1'*)
			printf %s "${line%%$'\1'*}"
			printf '%s\n' "${line#*$'\1'}" >&2
			;;
		*$'\2'*)
			printf %s "${line%%$'\2'*}"
			exec {connection}>&-
			return "${line#*$'\2'}"
			;;
		# In one write, since other commands may share the output.
		*) printf '%s\n' "$line" ;;
		esac
	done
	die "host$1 hung up"
}

# port_of LINK_NUMBER: the interface whose state decides whether the link is up.
# Between guests it lies under the link's own, which so loses its carrier as a NIC would. If that
# one is set down and any program closes a connection meanwhile, Soft-RoCE makes no other until its
# device is added anew.
port_of() {
	if [[ ${RIPSTOP_LAB_GUEST:-} && -e /sys/class/net/cable$1 ]]; then echo "cable$1"; else link_name "$1"; fi
}

plug_end() {
	in_network "$1" rdma link add "rxe$2" type rxe netdev "data$2"
}

unplug_end() {
	in_network "$1" rdma link delete "rxe$2"
}

print_counter() {
	in_network "$1" cat "/sys/class/infiniband/rxe$2/ports/1/hw_counters/$3"
}

lab_plug() {
	for_each_end "$1" "${2:-}" plug_end
}

lab_unplug() {
	for_each_end "$1" "${2:-}" unplug_end
}

lab_counter() {
	(($# == 3)) || die "'counter' needs a link, a host and a counter's name"
	for_each_end "$1" "$2" print_counter "$3"
}

# lay_guest_links HOSTS LINKS: a lone guest's links lead nowhere, and its devices talk to themselves.
lay_guest_links() {
	local link name
	/.lab/modprobe -a crc32_generic rdma_rxe rdma_ucm ib_uverbs
	if (($1 > 1)); then
		# Otherwise it keeps sent packets while it is set down. Soft-RoCE then waits for them to
		# destroy a queue pair, gives up, and panics when they are freed.
		/.lab/modprobe virtio_net napi_tx=0
		/.lab/modprobe macvlan
	else
		/.lab/modprobe dummy
	fi
	for ((link = 0; link <= $2; link++)); do
		name=$(link_name "$link")
		if (($1 > 1)); then
			echo "link set eth$link name cable$link addrgenmode none mtu 9000"
			echo "link set cable$link up"
			echo "link add $name link cable$link type macvlan mode passthru"
		else
			echo "link add $name type dummy"
		fi
		# RoCE's largest packets need a large MTU, and each packet is dear under emulation.
		echo "link set $name addrgenmode none mtu 9000"
		echo "address add 10.77.$link.$RIPSTOP_LAB_GUEST/24 dev $name"
		echo "link set $name up"
	done | ip -batch -
	ip link set lo up
	for ((link = 1; link <= $2; link++)); do plug_end "$RIPSTOP_LAB_GUEST" "$link"; done
	# As udev would.
	chmod a+rw /dev/infiniband/*
}

# Each open of one of the machine's files waits for the emulator, and libibverbs opens every driver.
spare_opens() {
	local driver others=()
	for driver in /etc/libibverbs.d/*; do
		[[ $driver == */rxe.driver ]] || others+=("$driver")
	done
	/.lab/busybox rm -f "${others[@]}"
	# A file that is touched moves into the guest's memory.
	/.lab/busybox touch -c /etc/ld.so.cache /etc/libibverbs.d/* "$BASH" "${here:?}"/* \
		/usr/lib/x86_64-linux-gnu/{ld-linux*,libc.so.6,libtinfo.so.6,libibverbs/librxe*}
}

await_neighbour() {
	until [[ -e /.lab/control/ready ]] && (in_guest 2 true) 2>/dev/null; do sleep 0.1; done
}

# run_to_the_end COMMAND...: ends all else that runs in this guest with it, and then the guest.
run_to_the_end() {
	local status=0 port relays=()
	# A port can be opened only once, which would break /dev/stdout, so pipes lead to the ports.
	for port in 1 2; do
		mkfifo "/.lab/output$port"
		(trap '' TERM && exec /.lab/busybox dd bs=64k status=none if="/.lab/output$port" \
			of="$(echo /dev/vport*p"$port")") &
		relays+=($!)
	done
	"$@" </dev/null >/.lab/output1 2>/.lab/output2 || status=$?
	kill -TERM -1 || true
	# What ignores that, or is stuck in the kernel, may hold a pipe open for ever.
	(sleep 10 && kill -KILL "${relays[@]}") &
	wait "${relays[@]}" || true
	echo "$status" >/.lab/control/status
	/.lab/busybox reboot -fn
}

# lab_guest_init NUMBER FOLDER HOSTS LINKS COMMAND...: a guest's first process.
lab_guest_init() {
	(($$ == 1)) || die "'guest-init' is for 'lab run' alone"
	# A guest has no holder, but RIPSTOP_LAB has a word for each host.
	export RIPSTOP_LAB="$4 guest" RIPSTOP_LAB_GUEST=$1 PATH=${here:?}:$PATH
	(($3 == 1)) || RIPSTOP_LAB+=" guest"
	echo "host$1" >/proc/sys/kernel/hostname
	list_hosts "$3" >/etc/hosts
	/.lab/busybox mount -t 9p -o trans=virtio,msize=512000,cache=mmap current "$2"
	cd "$2" || return
	ulimit -l unlimited -n 65536
	spare_opens
	lay_guest_links "$3" "$4"
	direct_launchers

	(($1 == 1)) || : >/.lab/control/ready
	(($3 == 1)) || /.lab/busybox nc -ll -p "$shell_port" -e /bin/bash &
	(($1 == 1)) || wait
	(($3 == 1)) || await_neighbour
	run_to_the_end "${@:5}"
}
