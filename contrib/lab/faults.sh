# shellcheck shell=bash
# faults.sh: breaks, slows and mends the lab's data links.

declare -a holders

# for_each_end LINK HOST ACTION [ARGUMENT...]
# Calls ACTION HOST_NUMBER LINK_NUMBER ARGUMENT... for the link's end on HOST, or on each if empty.
for_each_end() {
	local first_link=1 last_link=${link_count:?} first_host=1 last_host=${#holders[@]} link host
	if [[ $1 != all ]]; then
		if [[ ! $1 =~ ^data([1-9][0-9]?)$ ]] || ((BASH_REMATCH[1] > link_count)); then
			die "there is no link '$1': this lab has data1 to data$link_count"
		fi
		first_link=${BASH_REMATCH[1]} last_link=${BASH_REMATCH[1]}
	fi
	if [[ $2 ]]; then
		first_host=$(host_number "$2")
		last_host=$first_host
	fi
	for ((link = first_link; link <= last_link; link++)); do
		for ((host = first_host; host <= last_host; host++)); do
			"$3" "$host" "$link" "${@:4}"
		done
	done
}

lower_link() {
	in_network "$1" ip link set "$(port_of "$2")" down
}

# load_rules HOST_NUMBER: applies the nftables commands on stdin in one step.
load_rules() {
	command -v nft >/dev/null || die "nft is missing: install nftables"
	in_network "$1" nft "$(cat)"
}

# Packets are judged where they arrive: a sender's kernel would notice a drop of its own.
filter_end() {
	load_rules "$1" <<-END
		add table netdev data$2
		add chain netdev data$2 faults { type filter hook ingress device data$2 priority 0; }
		add rule netdev data$2 faults $3
	END
}

# A veth passes on an offloaded burst as one packet, whatever the size of its segments.
set_burst_end() {
	in_network "$1" ip link set "data$2" gso_max_segs "$3"
}

heal_end() {
	load_rules "$1" <<-END
		add table netdev data$2
		delete table netdev data$2
	END
}

reset_end() {
	local complaint
	# ss succeeds even where the kernel cannot close sockets for it.
	complaint=$(in_network "$1" ss --kill --tcp --numeric state connected exclude time-wait \
		dst "10.77.$2.0/24" 2>&1 >/dev/null)
	[[ -z $complaint ]] || die "cannot reset connections ('refuse' may work): $complaint"
}

limit_end() {
	if [[ $3 != off ]]; then
		# The bucket holds two offloaded segments, so that none has to be cut up.
		in_network "$1" tc qdisc replace dev "data$2" root tbf rate "$3" burst 256k latency 10ms
	elif [[ $(in_network "$1" tc qdisc show dev "data$2") == *tbf* ]]; then
		in_network "$1" tc qdisc delete dev "data$2" root
	fi
}

print_sent() {
	in_network "$1" cat /proc/net/dev | awk -v name="data$2:" '$1 == name { print $10 }'
}

lab_down() {
	for_each_end "$1" "${2:-}" lower_link
}

lab_up() {
	for_each_end "$1" "${2:-}" raise_link
}

remove_end() {
	in_network "$1" ip link delete "data$2"
}

add_end() {
	lay_link "$2"
}

# Both ends of a cable come and go together.
change_cable() {
	[[ -z ${RIPSTOP_LAB_GUEST:-} ]] || die "a guest's links stay: 'unplug' removes an RDMA device"
	((${#holders[@]} == 2)) || die "links can be removed and added only in a lab of two hosts"
	for_each_end "$1" host1 "$2"
}

lab_remove() {
	change_cable "$1" remove_end
}

lab_add() {
	change_cable "$1" add_end
}

lab_drop() {
	local link=$1 host='' rule=''
	shift
	while (($#)); do
		case $1 in
		--to) host=${2:-} ;;
		--over)
			require_number "$1" "${2:-}" 0 65535
			rule+="meta length > $2 "
			for_each_end "$link" '' set_burst_end 1
			;;
		--percent)
			require_number "$1" "${2:-}" 1 100
			rule+="numgen random mod 100 <= $(($2 - 1)) "
			;;
		*) die "'drop' has no option '$1'" ;;
		esac
		shift 2 || die "$1 needs a value"
	done
	for_each_end "$link" "$host" filter_end "${rule}drop"
}

lab_reset() {
	for_each_end "$1" '' reset_end
}

# A reset must still get through to the host that it answers.
lab_refuse() {
	for_each_end "$1" '' filter_end 'tcp flags & rst == 0 reject with tcp reset'
}

lab_heal() {
	for_each_end "$1" '' heal_end
	for_each_end "$1" '' set_burst_end 65535
}

lab_limit() {
	[[ ${2:-} =~ ^([1-9][0-9]*[kmg]bit|off)$ ]] ||
		die "the rate is '${2:-}', but must be like 500mbit or 1gbit, or off"
	for_each_end "$1" '' limit_end "$2"
}

lab_sent() {
	(($# == 2)) || die "'sent' needs a link and a host"
	for_each_end "$1" "$2" print_sent
}
