# shellcheck shell=bash
# clutter.sh: gives the lab's two hosts interfaces that lead nowhere.

# print_useless KIND NUMBER HOST_NUMBER: commands for `ip -batch`.
print_useless() {
	local name=${1:0:4}$2 address
	case $1 in
	bridge) address=172.$((16 + $2)).0.1/16 ;;
	vpn) address=100.64.$2.$3/24 ;;
	unroutable) address=10.$((100 + $2)).0.$3/24 ;;
	link-local) address=169.254.$2.$3/16 ;;
	esac
	case $1 in
	bridge) echo "link add $name up type bridge" ;;
	vpn) echo "link add $name up type vxlan id $2 dstport 4789" ;;
	*) printf '%s\n' "link add $name up type veth peer end$2" "link set end$2 up" ;;
	esac
	echo "address add $address dev $name"
}

# add_clutter COUNT KIND...: the kinds take turns. data1 is made anew, so that it comes last.
add_clutter() {
	local kinds=("${@:2}") host number
	lab remove data1
	for host in 1 2; do
		for ((number = 1; number <= $1; number++)); do
			print_useless "${kinds[number % ${#kinds[@]}]}" "$number" "$host"
		done | lab on "host$host" ip -batch -
	done
	lab add data1
}

# No such gateway answers. The hosts reach each other without it.
add_default_routes() {
	lab on host1 ip route add default via 10.77.1.254
	lab on host2 ip route add default via 10.77.1.254
}
