#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Debian's PostgreSQL, running and unmodified, is explained by its SDT probes.

load ../lib/common
load ../lib/report

POSTGRES=(/usr/lib/postgresql/*/bin)
UPDATE="UPDATE accounts SET balance = 2 WHERE id = 1;"

as_nobody()
{
	setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

# sql [ARGUMENT]...: the cluster listens only on a socket in its own folder.
sql()
{
	"${POSTGRES[-1]}/psql" -XAtq -h "$cluster" -p 5432 -U tester -d postgres "$@"
}

says()
{
	[ "$(sql -c "$1" 2>&1)" = "$2" ]
}

setup()
{
	cd "$BATS_TEST_TMPDIR" || return
	need_tracefs
	need "${POSTGRES[-1]}/postgres"
	unset "${!PG@}"
	cluster=$(mktemp -d -p /tmp)
	chown 65534:65534 "$cluster"
	(cd / && as_nobody "${POSTGRES[-1]}/initdb" --no-sync --no-locale -A trust -U tester "$cluster/data") >initdb.log
	(cd / && exec setpriv --reuid=65534 --regid=65534 --clear-groups "${POSTGRES[-1]}/postgres" -D "$cluster/data" \
		-k "$cluster" -p 5432 -c listen_addresses= -c fsync=off -c autovacuum=off -c deadlock_timeout=600s) \
		>server.log 2>&1 3>&- &
	postmaster=$!
	eventually says 'SELECT 1' 1
	sql -c 'CREATE TABLE accounts (id int, balance int); INSERT INTO accounts VALUES (1, 0)'
}

teardown()
{
	[ -z "${recorder-}" ] || kill "$recorder" 2>/dev/null || :
	[ -z "${postmaster-}" ] || { kill -QUIT "$postmaster" && wait "$postmaster"; } || :
	[ -z "${cluster-}" ] || rm -rf "$cluster"
}

# tell SQL: runs it in the connection that lasts, and waits for it.
tell()
{
	local line

	printf '%s\n\\echo told\n' "$1" >&"${COPROC[1]}"
	while read -r line <&"${COPROC[0]}" && [ "$line" != told ]; do
		answer=$line
	done
}

is_recording()
{
	grep -q 'recording' summary
}

@test "a query that waits for a row lock is shown with its text and the backend that held it up" {
	local holder waiter client

	coproc { sql 2>&1 3>&-; }
	tell 'SELECT pg_backend_pid();'
	holder=$answer
	env --default-signal weft why -o trace -p "$postmaster" \
		--userspace-probe 'sdt:postgres:postgresql:query__start(string sql)' >why.txt 2>summary 3>&- &
	recorder=$!
	eventually is_recording
	tell 'SELECT 1 / 0;'
	tell 'BEGIN; UPDATE accounts SET balance = 1 WHERE id = 1;'
	sql -c 'SELECT pg_backend_pid();' -c "$UPDATE" >waiter 3>&- &
	client=$!
	eventually says 'SELECT count(*) FROM pg_locks WHERE NOT granted' 1
	tell 'SELECT pg_sleep(1);'
	tell 'COMMIT;'
	wait "$client"
	waiter=$(<waiter)
	tell 'SELECT missing;'
	kill -INT "$recorder"
	wait "$recorder"
	cat summary why.txt
	grep -F "in postgres $waiter " why.txt | grep -qF "sql=\"$UPDATE\""
	grep -q "postgres $waiter waited .* for postgres $holder" why.txt
	report
	# shellcheck disable=SC2016 # for jq
	holds 'first(.slowest[] | select(.thread.tid == $waiter and (.fields | contains($text)))) |
		.duration_ns >= 1e9 and (.waited_for[0] | .thread.tid == $holder and .waited_ns >= 1e9 and
		any(.spans[]; .fields | contains("pg_sleep")))' \
		--argjson waiter "$waiter" --argjson holder "$holder" --arg text "$UPDATE"
	# The two queries that failed have no time, although their backend then sat idle.
	holds 'span("query") | [.unwound, .open, .unpaired] == [2, 0, 0]'
	run -1 grep -E '1 / 0|missing;' why.txt
}
