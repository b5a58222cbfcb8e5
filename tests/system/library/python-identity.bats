#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The field weft_span of Python's calls. WEFT_PYTHON names another interpreter.

load ../lib/instance

PYTHON=${WEFT_PYTHON:-/usr/bin/python3}
export PYTHONDONTWRITEBYTECODE=1

setup_file()
{
	need_python_package
}

# script <TEXT: records it. It may use pause(), which suspends a coroutine, and drive().
script()
{
	cat >tools.py <<-'EOF'
		import types
		@types.coroutine
		def pause():
		    yield
		def drive(awaitable):
		    try:
		        awaitable.send(None)
		    except (StopIteration, StopAsyncIteration, KeyError):
		        pass
	EOF
	cat <(echo 'from tools import *') - >script.py
	record --python -- "$PYTHON" script.py
	run ! grep -E 'Traceback|Exception' summary
}

# steps [BUILT-IN]: prints the events of the script's functions, as ">name1:task" for an entry and
# "<name1:task" for an exit. The number counts identities in the order of their first events.
steps()
{
	weft view --json trace | /usr/bin/python3 -c 'if True:
		import json, sys
		modes = "loose block task early moved forked resumed suspended".split()
		numbers = {}
		for event in map(json.loads, sys.stdin):
			fields = event["fields"]
			name = fields.get("function", "<").split(".")[-1]
			if name[0] == "<" or not (fields["file"].endswith("script.py") or name in sys.argv):
				continue
			value = int(fields["weft_span"], 0)
			mode, pair = modes[value >> 39 & 7], (value >> 42, value & (1 << 30) - 1)
			if pair not in numbers:
				assert pair[0] == event["context"]["vtid"] and pair[1]
			assert mode != "block" or value >> 30 & 511 == 511
			number = numbers.setdefault(pair, len(numbers) + 1)
			print("%s%s%d:%s" % ("<>"["entry" in event["event"]], name, number, mode))' "$@"
}

# steps_are [BUILT-IN] <EXPECTED
steps_are()
{
	diff -u <(xargs -n 1 <&4) <(steps "$@")
} 4<&0

@test "plain calls and each run of a generator are blocks with numbers of their own" {
	script <<-'EOF'
		def down(n):
		    return n and down(n - 1)
		def numbers():
		    yield abs(1)
		down(1)
		list(numbers())
	EOF
	steps_are abs <<-'EOF'
		>down1:block >down2:block <down2:block <down1:block
		>numbers3:block >abs4:block <abs4:block <numbers3:block >numbers5:block <numbers5:block
	EOF
}

@test "a coroutine has one number until it returns, raises or is closed" {
	script <<-'EOF'
		async def inner():
		    await pause()
		async def outer():
		    await inner()
		async def brief(): pass
		async def stubborn():
		    try:
		        await pause()
		    except KeyError:
		        await pause()
		a, b = outer(), inner()
		drive(a), drive(b), drive(a), b.close()
		drive(brief())
		c = stubborn()
		drive(c), c.throw(KeyError)
		try:
		    c.throw(KeyError)
		except KeyError:
		    pass
	EOF
	steps_are <<-'EOF'
		>outer1:task >inner2:task <inner2:suspended <outer1:suspended >inner3:task <inner3:suspended
		>outer1:resumed >inner2:resumed <inner2:task <outer1:task >inner3:resumed <inner3:task
		>brief4:task <brief4:task
		>stubborn5:task <stubborn5:suspended >stubborn5:resumed <stubborn5:suspended
		>stubborn5:resumed <stubborn5:task
	EOF
}

@test "a task ends when it is cancelled, even before its start" {
	script <<-'EOF'
		import asyncio
		async def waits(cell=1):
		    await asyncio.sleep(1000, lambda: cell)
		loop = asyncio.new_event_loop()
		first = loop.create_task(waits())
		loop.run_until_complete(asyncio.sleep(0))
		second = loop.create_task(waits())
		second.cancel(), first.cancel()
		loop.run_until_complete(asyncio.wait([first, second]))
	EOF
	steps_are <<<'>waits1:task <waits1:suspended >waits2:task <waits2:task >waits1:resumed <waits1:task'
}

@test "an asynchronous generator lasts across its yields and its waits" {
	script <<-'EOF'
		async def stream():
		    yield None
		    await pause()
		s = stream()
		drive(s.asend(None))
		step = s.asend(None)
		drive(step), drive(step)
	EOF
	steps_are <<<'>stream1:task <stream1:suspended >stream1:resumed <stream1:suspended >stream1:resumed <stream1:task'
}

@test "a coroutine that is dropped ends then, with its variables, and one that is kept stays open" {
	script <<-'EOF'
		import gc, os, sys, weakref
		async def waits(held):
		    await pause()
		async def stream(held):
		    yield
		def mark(): pass
		for start in waits, stream:
		    for cycle in False, True:
		        held = type("Held", (), {})()
		        alive, it = weakref.ref(held), start(held)
		        drive(it if start is waits else it.asend(None))
		        held.it = cycle and it
		        del held, it
		        assert cycle or not alive()
		        gc.collect()
		        assert not alive()
		        mark()
		parked = []
		sys.set_asyncgen_hooks(finalizer=parked.append)
		drive(stream(0).asend(None)), drive(stream(0).asend(None)), mark()
		drive(parked.pop().aclose()), parked.clear()
		kept = waits(0)
		drive(kept)
		os._exit(0)
	EOF
	steps_are <<-'EOF'
		>waits1:task <waits1:suspended >waits1:resumed <waits1:task >mark2:block <mark2:block
		>waits3:task <waits3:suspended >waits3:resumed <waits3:task >mark4:block <mark4:block
		>stream5:task <stream5:suspended >stream5:resumed <stream5:task >mark6:block <mark6:block
		>stream7:task <stream7:suspended >stream7:resumed <stream7:task >mark8:block <mark8:block
		>stream9:task <stream9:suspended >stream10:task <stream10:suspended >mark11:block <mark11:block
		>stream10:resumed <stream10:task >stream9:resumed <stream9:task
		>waits12:task <waits12:suspended
	EOF
}

@test "a coroutine that began unseen is not taken for an earlier one at its address" {
	script <<-'EOF'
		import sys, weft
		async def waits():
		    await pause()
		old = waits()
		drive(old)
		address = id(old)
		sys.setprofile(None)
		del old
		new = waits()
		assert id(new) == address
		drive(new)
		weft.trace_calls()
		drive(new)
	EOF
	steps_are <<<'>waits1:task <waits1:suspended >waits1:resumed <waits1:task >waits2:resumed <waits2:task'
}

@test "a call that began unseen is not taken for an earlier one at its address" {
	script <<-'EOF'
		import sys, weft
		def turn(on):
		    weft.trace_calls() if on else sys.setprofile(None)
		turn(True), turn(False), turn(True)
	EOF
	steps_are <<<'>turn1:block <turn1:block >turn2:block'
}

@test "a coroutine keeps its number in another thread" {
	script <<-'EOF'
		import threading
		async def waits():
		    await pause()
		    await pause()
		it = waits()
		for _ in range(3):
		    thread = threading.Thread(target=drive, args=(it,))
		    thread.start(), thread.join()
	EOF
	steps_are <<<'>waits1:task <waits1:suspended >waits1:resumed <waits1:suspended >waits1:resumed <waits1:task'
}

@test "greenlets end their calls in any order" {
	script <<-'EOF'
		from greenlet import getcurrent, greenlet
		main = getcurrent()
		def work():
		    main.switch()
		a, b = greenlet(work), greenlet(work)
		a.switch(), b.switch(), a.switch(), b.switch()
	EOF
	steps_are switch <<-'EOF'
		>switch1:block >work2:block >switch3:block <switch1:block
		>switch4:block >work5:block >switch6:block <switch4:block
		>switch7:block <switch3:block <work2:block <switch7:block
		>switch8:block <switch6:block <work5:block <switch8:block
	EOF
}

@test "a forked child marks the ends of its parent's calls, and numbers its own" {
	script <<-'EOF'
		import os
		def own(): pass
		async def waits():
		    await pause()
		def split():
		    if os.fork():
		        os.wait()
		        return True
		it = waits()
		drive(it)
		parent = split()
		own(), drive(it)
	EOF
	steps_are <<-'EOF'
		>waits1:task <waits1:suspended >split2:block
		<split2:forked >own3:block <own3:block >waits1:resumed <waits1:forked
		<split2:block >own4:block <own4:block >waits1:resumed <waits1:task
	EOF
}

@test "thousands of coroutines keep their numbers, and leave nothing behind" {
	script <<-'EOF'
		import random, sys
		async def waits():
		    await pause()
		before = sys.getrefcount(waits.__code__)
		many = [waits() for _ in range(3000)]
		list(map(drive, many))
		order = random.Random(1).sample(range(3000), 3000)
		for i in order:
		    i % 2 and drive(many[i])
		    many[i] = None
		    print("<waits%d:task" % (i + 1))
		assert sys.getrefcount(waits.__code__) == before
	EOF
	steps | grep '^<.*task' | diff out -
}

@test "a free-threaded Python runs untraced, and never loads the C module" {
	# Weft's own sitecustomize runs this one first.
	echo 'import sys; sys.abiflags += "t"' >sitecustomize.py
	PYTHONPATH=$PWD record --python -- "$PYTHON" -c 'import sys; print("weft._native" in sys.modules)'
	[ "$(<out)" = False ]
	grep -q 'is not traced: it is a free-threaded build' summary
}
