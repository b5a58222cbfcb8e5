#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Python's calls and log records. WEFT_PYTHON names another interpreter.

load ../lib/instance

PYTHON=${WEFT_PYTHON:-/usr/bin/python3}
PACKAGES=$WEFT_BUILD/lib/weft/python
export PYTHONDONTWRITEBYTECODE=1

setup_file()
{
	need_python_package
}

# calls FILE: the calls in that file, as "entry function line".
calls()
{
	events | sed -nE "s|^python:function_([a-z]+): . function = \"(.*)\", file = \"[^\"]*$1\", line = ([0-9]+) .|\1 \2 \3|p"
}

@test "each call and return has its function, file and line" {
	cat >script.py <<-'EOF'
		import sys, time
		def numbers():
		    yield 1
		def fails():
		    raise KeyError
		def café():
		    time.sleep(0)
		    return list(numbers())
		try:
		    fails()
		except KeyError:
		    print(café(), sys.argv[1:])
		sys.exit(3)
	EOF
	run -3 record --python -- "$PYTHON" script.py -I
	[ "$(cat out)" = "[1] ['-I']" ]
	run ! grep skips summary
	calls script.py | grep -v module | diff -u /dev/fd/4 - 4<<-'EOF'
		entry fails 4
		exit fails 5
		entry café 6
		entry numbers 2
		exit numbers 3
		entry numbers 3
		exit numbers 3
		exit café 8
	EOF
	[ "$(calls '<built-in>' | grep sleep | xargs)" = 'entry sleep 0 exit sleep 0' ]
	[ "$(events | grep -c function_entry)" -eq "$(events | grep -c function_exit)" ]
}

@test "all threads are traced, and so are forks and other interpreters that it starts" {
	cat >script.py <<-'EOF'
		import _thread, os, subprocess, sys, threading
		def work(done=None):
		    if done:
		        done.release()
		work()
		if len(sys.argv) == 1:
		    if not os.fork():
		        work()
		        os._exit(0)
		    os.wait()
		    done = threading.Semaphore(0)
		    for _ in range(3):
		        threading.Thread(target=work, args=(done,)).start()
		        _thread.start_new_thread(work, (), {"done": done})
		    for _ in range(6):
		        done.acquire()
		    subprocess.run([sys.executable, __file__, "child"], check=True)
	EOF
	record --python -- "$PYTHON" script.py
	[ "$(trace_text trace | grep 'entry.*function = "work"' | grep -o 'vtid = [0-9]*' | sort -u | wc -l)" -eq 9 ]
}

@test "the user's own sitecustomize and path still hold, and a name need not be UTF-8" {
	mkdir own
	echo 'mark = 7' >own/sitecustomize.py
	echo 'import sitecustomize, sys; print(sitecustomize.mark, any("startup" in p for p in sys.path))' >$'\xff.py'
	PYTHONPATH=own record --python -- "$PYTHON" $'\xff.py'
	[ "$(cat out)" = '7 False' ]
	calls 'udcff.py' | grep -q 'entry <module>'
}

@test "a flag that makes Python skip the module is named" {
	record --python -- "$PYTHON" -W ignore -uI -c pass
	grep -q 'with -uI, Python skips' summary
}

@test "the logging handler sends records as events" {
	cat >script.py <<-'EOF'
		import logging, weft.logging
		log = logging.getLogger("shop")
		log.addHandler(weft.logging.Handler())
		def sell():
		    log.warning("sold %d\0 \udcff", 3)
		    log.debug("below the level")
		sell()
	EOF
	PYTHONPATH=$PACKAGES record -- "$PYTHON" script.py
	events | sed -E 's/asctime = "20[-0-9 :,]+"/TIME/; s/thread = [0-9]+/THREAD/' | diff -u /dev/fd/4 - 4<<-'EOF'
		lttng_python:event: { TIME, msg = "sold 3\\x00 \\udcff", logger_name = "shop", funcName = "sell", lineno = 5, int_loglevel = 30, THREAD, threadName = "MainThread" }
	EOF
}

@test "importing a tracing extension never hangs or loses a call while sessions come and go" {
	local round churner

	weft create s -o trace
	weft enable-channel -u --blocking-timeout=inf c
	weft enable-event -a -u -c c
	weft start
	while [ ! -e stop ]; do
		weft create other -o other && weft enable-event -a -u -s other && weft start other &&
			weft stop other && weft destroy other && rm -rf other || exit
		echo >>churned
	done >/dev/null 2>&1 3>&- &
	churner=$!
	eventually test -s churned
	for ((round = 0; round < ROUNDS; round++)); do
		PYTHONPATH=$PACKAGES timeout 120 "$PYTHON" -S -c 'if True:
			import weft
			weft.trace_calls()
			def work(): import zlib, _json
			for _ in range(10): work()' || break
	done
	touch stop
	wait "$churner"
	weft destroy s
	[ "$(calls '<string>' | grep -c work)" -eq $((20 * ROUNDS)) ]
}
