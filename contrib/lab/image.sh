# shellcheck shell=bash
# image.sh: makes the guests' kernel and first file system from Debian's packages.

image_modules=(virtio_pci virtio_console virtio_net 9pnet_virtio 9p overlay
	crc32_generic rdma_rxe rdma_ucm ib_uverbs dummy macvlan 8021q
	sch_netem sch_tbf crc32c_generic nf_tables nft_numgen
	inet_diag tcp_diag unix_diag brd ext4)

# The name follows all that goes into the image, so that checkouts which differ can share a cache.
image_folder() {
	local sum
	sum=$(cat "${here:?}/image.sh" "$here/init" | sha256sum)
	echo "${XDG_CACHE_HOME:-$HOME/.cache}/ripstop/guest/${sum:0:12}"
}

# number_at FILE OFFSET BYTES
number_at() {
	od --address-radix=n --format="u$3" --skip-bytes="$2" --read-bytes="$3" "$1"
}

# expand_kernel BZIMAGE: prints the kernel inside. Left to a guest, this would take seconds a boot.
# The offsets are those of setup_sects and payload_offset in the x86 boot protocol.
expand_kernel() {
	local start=$((($(number_at "$1" 0x1f1 1) + 1) * 512 + $(number_at "$1" 0x248 4)))
	xz --decompress --single-stream < <(tail --bytes="+$((start + 1))" "$1")
}

# copy_module NAME FOLDER: with the modules that it needs.
copy_module() {
	local file need
	[[ ! -e $2/$1.ko ]] || return 0
	file=$(find packages -name "${1//[-_]/[-_]}.ko")
	[[ $file ]] || die "Debian's kernel package has no file $1.ko"
	cp "$file" "$2/$1.ko"
	for need in $(tr '\0' '\n' <"$file" | sed -n '/^depends=/{s///;s/,/ /g;p}'); do
		copy_module "$need" "$2"
	done
}

# Runs in an empty folder, and leaves `kernel` and `initramfs` there.
assemble_image() {
	local package release module complaint
	package=$(apt-cache depends linux-image-amd64 2>&1 | awk '$1 == "Depends:" { print $2 }') || true
	[[ $package ]] || die "apt knows no linux-image-amd64: the guests need Debian's package lists"
	release=${package#linux-image-}
	complaint=$(apt-get -qq download "$package" busybox-static 2>&1) ||
		die "cannot download $package ('apt-get update' may help): $complaint"
	for package in *.deb; do dpkg-deb --extract "$package" packages; done

	expand_kernel "packages/boot/vmlinuz-$release" >kernel
	mkdir -p root/{bin,dev,proc,sys,"lib/modules/$release"}
	cp packages/bin/busybox root/bin
	cp "$here/init" root
	for module in "${image_modules[@]}"; do copy_module "$module" "root/lib/modules/$release"; done
	root/bin/busybox depmod -b root "$release"
	(cd root && find . | bin/busybox cpio -o -H newc -R 0:0 2>/dev/null) >initramfs
	rm -r packages root ./*.deb
}

lab_build() (
	local image
	image=$(image_folder)
	[[ ! -d $image ]] || return 0
	command -v apt-get >/dev/null || die "the guests are made from Debian's packages, and need apt"
	command -v xz >/dev/null || die "xz is missing: install xz-utils"
	mkdir -p "${image%/*}"
	exec 9<"${image%/*}"
	flock 9
	[[ ! -d $image ]] || return 0

	rm -rf "$image.part"
	mkdir "$image.part"
	# shellcheck disable=SC2064
	trap "rm -rf ${image@Q}.part" EXIT
	cd "$image.part" || return
	assemble_image
	mv "$image.part" "$image"
)
