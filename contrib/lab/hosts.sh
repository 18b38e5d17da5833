# shellcheck shell=bash
# hosts.sh: makes the lab's hosts and links, and runs commands on them.
#
# A host is the namespaces of one sleeping process, its holder. RIPSTOP_LAB is the lab's whole
# state: the number of data links, then each holder's process id. Nothing is kept in a file and
# all runs in one PID namespace, so the kernel cleans up however the lab ends.

holders=()
link_count=0

# host_number HOST: prints 2 for host2.
host_number() {
	if [[ ! $1 =~ ^host([1-9][0-9]?)$ ]] || ((BASH_REMATCH[1] > ${#holders[@]})); then
		die "there is no host '$1': this lab has host1 to host${#holders[@]}"
	fi
	echo "${BASH_REMATCH[1]}"
}

# link_name NUMBER
link_name() {
	if (($1)); then echo "data$1"; else echo launch; fi
}

# in_network HOST_NUMBER COMMAND...
in_network() {
	if [[ ${RIPSTOP_LAB_GUEST:-} ]]; then
		in_guest "$@"
	else
		nsenter --target "${holders[$1 - 1]}" --net "${@:2}"
	fi
}

# raise_link HOST_NUMBER LINK_NUMBER
# A namespace may not choose cubic as its default, and a route is lost when its link goes down.
raise_link() {
	local name
	name=$(port_of "$2")
	in_network "$1" ip link set "$name" up
	[[ ${RIPSTOP_LAB_GUEST:-} ]] || in_network "$1" ip route replace "10.77.$2.0/24" dev "$name" \
		proto kernel src "10.77.$2.$1" congctl cubic
}

# start_host NUMBER
start_host() {
	local ready
	# shellcheck disable=SC2016
	read -r ready < <(unshare --net --uts --ipc --mount sh -ec '
		hostname "$0"
		mount -t tmpfs shm /dev/shm
		mount -t sysfs sysfs /sys
		ip link set lo up
		echo $$
		exec sleep infinity >/dev/null 2>&1' "host$1" </dev/null) || die "cannot make host$1"
	holders+=("$ready")
}

# lay_link NUMBER: a cable between two hosts, or a switch for any other number of them.
lay_link() {
	local name host
	name=$(link_name "$1")
	if ((${#holders[@]} == 2)); then
		ip link add "$name" netns "${holders[0]}" type veth peer "$name" netns "${holders[1]}"
	else
		ip link add "$name" up type bridge
		for ((host = 1; host <= ${#holders[@]}; host++)); do
			ip link add "$name-$host" up master "$name" type veth \
				peer "$name" netns "${holders[host - 1]}"
		done
	fi
	for ((host = 1; host <= ${#holders[@]}; host++)); do
		in_network "$host" ip -batch - <<-END
			link set $name addrgenmode none
			address add 10.77.$1.$host/24 dev $name
		END
		raise_link "$host" "$1"
	done
}

# A veth reports its carrier up to a second late, and providers skip a link that has none.
await_carriers() {
	local host tries=0
	for ((host = 1; host <= ${#holders[@]}; host++)); do
		while [[ $(in_network "$host" ip -brief link show type veth | awk '$2 != "UP"') ]]; do
			((++tries < 500)) || die "the links of host$host did not come up"
			sleep 0.02
		done
	done
}

# list_hosts COUNT
list_hosts() {
	local host
	echo "127.0.0.1 localhost"
	for ((host = 1; host <= $1; host++)); do echo "10.77.0.$host host$host"; done
}

# name_hosts COUNT
name_hosts() {
	mount -t tmpfs shm /dev/shm
	list_hosts "$1" >/dev/shm/hosts
	mount --bind /dev/shm/hosts /etc/hosts
}

direct_launchers() {
	local agent=${here:?}/agent
	export OMPI_MCA_plm_rsh_agent=$agent OMPI_MCA_oob_tcp_if_include=launch
	export PRTE_MCA_plm_ssh_agent=$agent PRTE_MCA_prte_if_include=launch
	export HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=$agent
	export I_MPI_HYDRA_BOOTSTRAP=ssh I_MPI_HYDRA_BOOTSTRAP_EXEC=$agent
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	# Launchers name their folders by host and process id, which two labs have in common.
	export TMPDIR=/dev/shm
}

# lab_init HOSTS LINKS COMMAND...: the lab's first process.
lab_init() {
	local host link
	(($$ == 1)) || die "'init' is for 'lab run' alone"
	name_hosts "$1"
	for ((host = 1; host <= $1; host++)); do start_host "$host"; done
	link_count=$2
	for ((link = 0; link <= link_count; link++)); do lay_link "$link"; done
	await_carriers
	direct_launchers
	export RIPSTOP_LAB="$link_count ${holders[*]}" PATH=$here:$PATH
	(lab_on host1 "${@:3}")
}

lab_run() {
	local hosts=2 links=1 rdma='' cores='' seconds='' tool refusal
	local unshare=(unshare --net --mount --pid --fork --kill-child --mount-proc)
	while [[ ${1:-} == -* ]]; do
		case $1 in
		--hosts) hosts=${2:-} ;;
		--links) links=${2:-} ;;
		--cores) cores=${2:-} ;;
		--timeout) seconds=${2:-} ;;
		--rdma)
			rdma=yes
			shift
			continue
			;;
		--)
			shift
			break
			;;
		*) die "'run' has no option '$1'" ;;
		esac
		shift 2 || die "$1 needs a number"
	done
	require_number --hosts "$hosts" 1 64
	require_number --links "$links" 1 16
	(($#)) || die "'run' needs a command"
	if [[ $rdma ]]; then
		require_number '--hosts with --rdma' "$hosts" 1 2
		require_number --cores "${cores:=$((2 / hosts))}" 1 16
		require_number --timeout "${seconds:=600}" 1 86400
		run_guests "$hosts" "$links" "$cores" "$seconds" "$@"
		return
	fi
	[[ -z $cores$seconds ]] || die "--cores and --timeout need --rdma"
	for tool in ip:iproute2 unshare:util-linux nsenter:util-linux setpriv:util-linux; do
		command -v "${tool%:*}" >/dev/null || die "${tool%:*} is missing: install ${tool#*:}"
	done
	((EUID == 0)) || unshare+=(--map-root-user)
	refusal=$("${unshare[@]}" true 2>&1) || die "namespaces cannot be made here: $refusal"
	# unshare ignores SIGTERM, so this shell stays to take it, and its death ends the lab.
	setpriv --pdeathsig KILL "${unshare[@]}" "$here/lab" init "$hosts" "$links" "$@"
}

lab_on() {
	local host
	host=$(host_number "$1")
	(($# > 1)) || die "'on' needs a command"
	if [[ ${RIPSTOP_LAB_GUEST:-} ]]; then
		((host != RIPSTOP_LAB_GUEST)) || exec "${@:2}"
		in_guest "$host" "${@:2}"
		return
	fi
	exec nsenter --target "${holders[host - 1]}" --net --uts --ipc --mount \
		env --chdir="$PWD" "${@:2}"
}
