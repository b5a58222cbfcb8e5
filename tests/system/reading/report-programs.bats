#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's, and another shell's.
#
# Reports on real programs, as Weft records them with no module, and as Debian's LTTng does.

load ../lib/instance
load ../lib/report

setup_file()
{
	export CALLED=$BATS_FILE_TMPDIR/called
	g++ -g -pthread -finstrument-functions -Wl,--build-id -o "$CALLED" "$TOP/tests/system/programs/called.cc"
}

calls_are_named()
{
	holds '(span("shop::Cart<long>::weigh(long)") | .count == 3 and .min_ns >= 20e6) and
		span("shop::order(int)").max_ns >= 60e6 and span("main").count == 1 and
		(span("shop::flee()") | .count == 0 and .unpaired == 1)'
}

calls_lock_and_leak_are_found()
{
	calls_are_named
	holds '.locks[0] | .name == "shop::till" and .max_ns >= 60e6 and
		(.max_taken_at | test("^main.* \\(called.cc:46\\)$"))'
	holds 'slowest("shop::pay(void*)").causes[0].text == "waiting for lock shop::till"'
	holds 'any(.unfreed[]; .bytes == 54321 and (.site | test("^shop::pay.* \\(called.cc:30\\)$")))'
}

@test "each planted cause is found with no module" {
	local cause

	need_tracefs
	record --kernel --locks -t perf:thread:page-faults -- "$PROGRAMS/planted"
	report
	for cause in sleep rival mutex read faults late; do
		planted $cause
	done
}

@test "calls, locks and leaks are named by their symbols" {
	record --functions --locks --malloc -- "$CALLED"
	report
	calls_lock_and_leak_are_found
	weft view --event '*:func_entry' trace | grep -E ' addr=0x[0-9a-f]+<shop::flee\(\) \(called.cc:22\)>'
	weft view --json --event '*:func_entry' trace | head -n 1 |
		jq -e '.symbols[.fields.addr] == "main (called.cc:43)"'
	[[ $(weft view --no-symbols trace) != *'<'* ]]
}

@test "a probe's address has its own line, and not that of the event's definition" {
	local compiler

	cat >main.c <<-'EOF'
		#include <weft/weft.h>
		WEFT_EVENT(a, plain, (string, text));
		WEFT_SPAN(a, job);
		int main(void)
		{
			weft_trace(a, plain, "text");
			{ weft_scope(a, job); }
			return 0;
		}
	EOF
	need clang
	for compiler in "cc -O0" "cc -O2" "clang -O2"; do
		$compiler -g -I"$TOP/lib/include" -o main main.c -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
		record -t ip -- ./main
		weft view --event 'a:*' trace | tee text
		[ "$(grep -o 'main.c:[0-9]*' text | xargs)" = "main.c:6 main.c:7 main.c:7" ]
	done
}

@test "a stripped binary's symbols come from a sysroot or a build id, and never from another build" {
	local id

	mkdir -p "root$PWD" "tree/deep" other
	strip -o app "$CALLED"
	record --functions -- ./app
	report
	holds 'all(.spans[]; .name | startswith("app+0x"))'
	grep -F "no symbols for $PWD/app: it is stripped. Give --sysroot" report.txt

	rm app
	cp "$CALLED" "root$PWD/app"
	report --sysroot root
	calls_are_named

	objcopy --only-keep-debug "$CALLED" tree/deep/any-name
	report --debug-dir tree
	calls_are_named

	id=$(readelf -n "$CALLED" | sed -n 's/.*Build ID: //p')
	install -D tree/deep/any-name "other/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
	report --sysroot other
	calls_are_named

	cp "$PROGRAMS/planted" app
	report
	holds 'all(.spans[]; .name | startswith("app+0x"))'
	grep -F 'is another build' report.txt
}

@test "a board's Thumb functions are named" {
	local address

	need arm-linux-gnueabihf-gcc
	mkdir -p root/opt
	echo 'int steer(int n) { return n + 1; } int main(void) { return steer(1); }' |
		arm-linux-gnueabihf-gcc -mthumb -pie -fPIE -o root/opt/app -xc -
	address=0x$(readelf -sW root/opt/app | awk '$8 == "steer" { print $2 }')
	((address & 1))
	printf -v address 0x%x $((0x400000 + address))
	write <<-END
		0 0 lttng_ust_statedump:bin_info @vpid=5 @vtid=5 baddr=0x400000 memsz=99999 path=/opt/app
		1 0 lttng_ust_cyg_profile_fast:func_entry @vpid=5 @vtid=5 addr=$address
		2 0 lttng_ust_cyg_profile_fast:func_exit @vpid=5 @vtid=5
	END
	report --sysroot root
	holds '[.spans[].name] == ["steer"]'
}

@test "Weft's chunks and snapshots give reports, with the names that they retain" {
	local flags=(--by callback --names 'frame:named,symbol') name

	weft create s -o rotated
	weft create t --snapshot -o snapshots
	for name in s t; do
		weft enable-event -s $name -u 'frame:callback*'
		weft enable-event -s $name -u --retain frame:named
		weft add-context -s $name -u -t vpid -t vtid
		weft start $name
	done
	"$PROGRAMS/callbacks" stall 100 50 30
	weft rotate s
	weft snapshot record -s t
	"$PROGRAMS/callbacks" stall 100 50 30
	weft snapshot record -s t
	weft destroy -a
	for name in rotated snapshots/*-1; do
		ln -sfn "$name" trace
		report "${flags[@]}"
		holds '(span("frame:callback[on_stall]") | .count == 2 and .min_ns >= 30e6) and
			([.spans[].count] | add) == 200 and (noted("overlap") | not)'
	done
	ln -sfn snapshots trace
	report "${flags[@]}"
	holds '([.spans[].count] | add) == 200 and (noted("overlap") | not)'
	# Two sessions that recorded the same program are not merged.
	rm trace
	mkdir trace
	mv rotated snapshots trace
	report
	holds 'noted("overlap")'
}

@test "Python's calls are spans" {
	need python3
	need_python_package
	printf '%s\n' 'import time' 'def nap():' '    time.sleep(0.03)' 'nap()' 'nap()' >naps.py
	record --python -- python3 naps.py
	report
	holds 'span("nap (naps.py:2)") | .count == 2 and .min_ns >= 30e6'
}

# Root's LTTng daemon is one for the whole machine, so this one is a plain user's.
@test "a trace of Debian's LTTng gives a report, from rotated chunks too" {
	local home user=()

	need /usr/bin/lttng-sessiond
	((EUID)) || user=(as 54322)
	home=$(mktemp -d -p /tmp)
	cp "$CALLED" "$TOP/tests/system/programs/lttng/helped" "$home"
	chmod -R a+rwX "$home"
	(cd "$home" && PATH=/usr/bin:/bin "${user[@]}" ./helped ./called) 3>&- || :
	mv "$home/trace" "$home/called" .
	rm -rf "$home"
	run ! grep -raq weft_version trace
	[ "$(find trace/archives -name metadata | wc -l)" -ge 1 ]
	report --debug-dir .
	calls_lock_and_leak_are_found
}

@test "text from a trace cannot control the terminal" {
	cp "$PROGRAMS/view-kinds" $'a\e[2Jb'
	LD_LIBRARY_PATH=$WEFT_BUILD/lib record -e kinds:text -- $'./a\e[2Jb' $'\e[31m\xc2\x9b\xff\n' x
	report --span kinds:text,kinds:text --by value
	grep -F '[value=\x1b[31m\xc2\x9b\xff\n]' report.txt
	grep -F 'in a\x1b[2Jb ' report.txt
	weft view --json trace >lines.json
	jq -es '.[0].fields.value == "\u001b[31m\u009b\uefff\n"' lines.json
	run -1 grep '[^[:print:]]' report.txt report.json lines.json
}

@test "a browser shows the page, and markup from the trace as text" {
	local markup='</title></svg><script>document.title="ran"</script><img src=x onerror=alert(1)>&lt;"'

	need chromium
	cp "$PROGRAMS/view-kinds" '<b>bold'
	LD_LIBRARY_PATH=$WEFT_BUILD/lib record -e kinds:text -- './<b>bold' "$markup" "$markup" "$markup"
	mv trace '<u>trace'
	weft report --span kinds:text,kinds:text --by value --html page.html '<u>trace'
	# It may resolve no name, so it reaches nothing but the file.
	HOME=$PWD timeout 300 chromium --headless --no-sandbox --disable-gpu --user-data-dir="$PWD/profile" \
		--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' --no-proxy-server \
		--dump-dom --screenshot=page.png "file://$PWD/page.html" >dom.html 2>browser.log 3>&-
	[ -s page.png ]
	# The browser escapes just what it took for text, so these are all the elements that it made.
	[ "$(grep -o '<[a-z][a-z0-9]*' dom.html | sort -u | tr -d '<' | xargs)" = \
		'a b body code div h1 h2 h3 head html i li line meta nav p rect span style svg table tbody td text th title tr ul' ]
	grep -F '<title>&lt;u&gt;trace: Weft report</title>' dom.html
	grep -F 'in &lt;b&gt;bold ' dom.html
	grep -F '<h3>kinds:text -&gt; kinds:text[value=&lt;/title&gt;&lt;/svg&gt;&lt;script&gt;document.title="ran"&lt;/script&gt;&lt;img src=x onerror=alert(1)&gt;&amp;lt;"]</h3><svg class="histogram"' dom.html
	[ "$(grep -c 'class="timeline"' dom.html)" -eq 2 ]
	run -1 grep -E 'href="[^#]|url\(|@import' page.html
}
