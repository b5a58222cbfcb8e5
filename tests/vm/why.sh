# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Records planted causes through the module, for why.bats to report on.

record()
{
	weft record -o trace --backend=module "$@" >out
}

stacks()
{
	record --stacks -- stacked plain library recursion signal thread child
}

# The program syncs the file "rows", which is here a whole disk that takes 60 ms for a request.
code()
{
	modprobe null_blk gb=1 irqmode=2 completion_nsec=60000000
	ln -s /dev/nullb0 rows
	record --kernel --stacks --call sort_rows --call save_rows -- costly sort sync
	rm rows
}

chain()
{
	record --kernel --stacks --call 'serve_request(i32 id)' -- waiters chain
}

inversion()
{
	record --kernel --stacks --call 'serve_request(i32 id)' -- waiters inversion
}

part stacks stacks
[ -e /bin/waiters ] || exit 0
part code code
part chain chain
part inversion inversion
