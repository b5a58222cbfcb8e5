# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest that has the module, and makes the traces that flight.bats judges.

export HOME=/out

await()
{
	until "$@" >/dev/null 2>&1; do
		sleep 0.1
	done
}

is_gone()
{
	[ ! -e "/proc/$1" ]
}

end_daemon()
{
	local pid

	pid=$(cat /dev/shm/weft-1-0.pid)
	kill "-$1" "$pid"
	await is_gone "$pid"
}

has_snapshot()
{
	ls -d snapshots/"$1"-*
}

# both_domains NAME FLAG...
both_domains()
{
	weft create "$@"
	weft enable-event -u 'order:*,sal_*'
	weft enable-event -k --syscall getppid
	weft enable-event -k 'lttng_statedump_process_state'
	weft add-context -k -t procname
	weft start
}

# A board that boots in 1970, and whose date is then set forwards and back.
date -s @100
both_domains dated -o dated
for date in 1800000000 1700000000 ''; do
	order getppid 10
	[ -z "$date" ] || date -s "@$date"
	[ -z "$date" ] || weft rotate
done
weft destroy

both_domains resumed -o resumed
both_domains flight --snapshot -o snapshots
order getppid 100
weft rotate resumed
order getppid 100
end_daemon KILL
order getppid 100
weft recover -o recovered
weft status --json resumed >resumed.json
order getppid 100
weft snapshot record --name both
weft destroy resumed

weft add-trigger --condition span-exceeds --type syscall --name 'clock_nanosleep*' --limit 1500ms \
	--action snapshot-session flight --name slept
weft add-trigger --condition event-rule-matches --type kernel --name sched_process_exec \
	--filter 'filename == "/bin/puppet"' --action snapshot-session flight --name ran
weft add-trigger --condition event-rule-matches --type syscall:exit --name getppid \
	--filter "\$ctx.procname == \"order\"" --action stop-session flight --rate-policy once-after:7
sleep 2
await has_snapshot slept
puppet emit 1
await has_snapshot ran
order getppid 7
await sh -c 'weft status | grep inactive'
weft list-triggers --json >triggers.json
weft destroy
end_daemon TERM

weft record --flight --kernel --buffer-size 64k -o last -- order getppid 5000
sleep 1
