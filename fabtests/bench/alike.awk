# alike.awk: keeps the samples that were taken with the two cores about `distance` apart.
#
# A hypervisor moves virtual cores about, and a cache line may then take five times as long to cross
# as before. Such samples do not compare. A line is "HOSTS TRANSPORT COLUMN VALUE BEFORE AFTER".
# What is printed depends on `show`:
#   usual     those samples, and all of a cell that has none, which the file `remarks` then names
#   complete  those samples, in the columns where every transport has some
#   thin      the cells that have fewer than `enough`

function is_near(other)
{
	return other <= 2 * distance && distance <= 2 * other
}

{
	cell = $1 " " $2 " " $3
	if (!(cell in all))
		cells[++cell_count] = cell
	column[cell] = $1 " " $3
	all[cell] = all[cell] $0 "\n"
	if (is_near($5) && is_near($6)) {
		alike[cell] = alike[cell] $0 "\n"
		count[cell]++
	}
}

END {
	for (i = 1; i <= cell_count; i++) {
		if (!count[cells[i]]) {
			incomplete[column[cells[i]]]
			if (++lacking <= 5)
				others = others ", " cells[i]
		}
	}
	for (i = 1; i <= cell_count; i++) {
		cell = cells[i]
		if (show == "usual")
			printf "%s", count[cell] ? alike[cell] : all[cell]
		else if (show == "complete" && !(column[cell] in incomplete))
			printf "%s", alike[cell]
		else if (show == "thin" && count[cell] < enough)
			print cell
	}
	if (lacking > 5)
		others = others " and " (lacking - 5) " more"
	if (remarks)
		printf "%s", (others ? " Only other distances were had for " substr(others, 3) "." : "") >remarks
}
