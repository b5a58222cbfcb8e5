#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: senseless.py WEFT TRACE_WRITER FIRST_SEED COUNT

Writes traces whose events are well formed and come in a senseless order, and has each reported and
exported. No answer is right for such a trace, but the command must end and give one.
"""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

PTHREAD = "lttng_ust_pthread:pthread_"
CALLS = "lttng_ust_cyg_profile:"
WOKEN = "comm={name} tid={tid} prio=20 target_cpu={small}"
PYTHON = "function={name} file={name}.py line={small}"
STACK = "whole={small} kernel={stacks} binaries={indexes} offsets={stacks}"
ABSURD = [0, -1, -7, 2**22 - 1, 2**31, 2**32 + 10, 2**63 - 1, -2**63]

# A trace takes some of these groups, so that the events of one meet often.
GROUPS = [
    ["a:x_begin n={small} weft_span={identity}", "a:x_end m={small} weft_span={identity}",
     "a:y_begin weft_span={identity}", "a:y_end n={small} weft_span={identity}",
     "weft:left weft_span={identity}"],
    ["a:p_begin n={small}", "a:p_end n={small}", "a:q_start k={name}", "a:q_end m={small}"],
    [f"python:function_{end} {PYTHON} weft_span={{identity}}" for end in ("entry", "exit")],
    [f"python:function_{end} {PYTHON}" for end in ("entry", "exit")],
    [CALLS + "func_entry addr={address} call_site={address}",
     CALLS + "func_exit addr={address} call_site={address}"],
    [CALLS + "func_entry addr={address} call_site=0x10",
     CALLS + "func_exit addr={address} call_site=0x10",
     CALLS + "weft_frames stacks={stacks} newer={newer}"]
    + 3 * [CALLS + "weft_frame stack={stack} flags={small} addr={address} caller={caller}"],
    ["lttng_ust_cyg_profile_fast:func_entry addr={address}", "lttng_ust_cyg_profile_fast:func_exit",
     "lttng_ust_cyg_profile_fast:weft_frame stack={stack} flags={small} addr={address}"],
    ["weft_process:start pid_ns={small} started={small} forked_from={tid}", "weft_process:exit",
     "weft_process:start pid_ns=1 started=1 forked_from=0", "lttng_ust_statedump:start",
     "lttng_ust_statedump:bin_info baddr={address} memsz={size} path=/{name}",
     "lttng_ust_lib:unload baddr={address}"],
    [PTHREAD + "mutex_lock_req mutex={address}", PTHREAD + "cond_wait_req mutex={address}",
     PTHREAD + "cond_wait_acq mutex={address}",
     "weft_process:shared_lock lock={address} device=1 inode={small} offset={small}"]
    + [f"{PTHREAD}mutex_{verb} mutex={{address}} status={{status}}"
       for verb in ("lock_acq", "trylock", "unlock")],
    [f"{PTHREAD}rwlock_{verb}lock_req rwlock={{address}}" for verb in ("rd", "wr")]
    + [f"{PTHREAD}rwlock_{verb} rwlock={{address}} status={{status}}"
       for verb in ("rdlock_acq", "wrlock_acq", "tryrdlock", "unlock")],
    ["lttng_ust_libc:malloc size={size} ptr={address}", "lttng_ust_libc:free ptr={address}",
     "lttng_ust_libc:calloc nmemb={size} size={size} ptr={address}",
     "lttng_ust_libc:realloc in_ptr={address} size={size} ptr={address}"],
    3 * ["sched_switch prev_comm={name} prev_tid={tid} prev_prio=20 prev_state={state} "
         "next_comm={name} next_tid={tid} next_prio=20"]
    + ["sched_waking " + WOKEN, "sched_wakeup " + WOKEN],
    ["sched_process_fork child_comm={name} child_tid={tid} child_pid={tid}", "sched_process_exec",
     "sched_process_free tid={tid}", "sched_wakeup_new " + WOKEN,
     "sched_migrate_task tid={tid} dest_cpu={small}",
     "lttng_statedump_process_state tid={tid} name={name} pid={tid}"],
    ["syscall_entry_read fd={small}", "syscall_exit_read ret={size}", "syscall_exit_futex ret=0",
     "syscall_entry_futex uaddr={address}", "irq_handler_entry irq={small} name={name}",
     "irq_handler_exit irq={small}", "irq_softirq_entry vec={small}",
     "irq_softirq_exit vec={small}", "timer_hrtimer_expire_entry", "timer_hrtimer_expire_exit",
     "x86_exceptions_page_fault_user address={address}"],
    2 * [f"block_rq_{step} dev={{small}} sector={{size}} nr_sector={{size}} rwbs={{state}}"
         for step in ("insert", "issue", "requeue", "complete")]
    + ["sched_waking " + WOKEN, "lttng_statedump_block_device dev={small} diskname={name}",
       "mm_vmscan_direct_reclaim_begin", "mm_vmscan_direct_reclaim_end nr_reclaimed={size}",
       "mm_vmscan_kswapd_wake", "mm_vmscan_kswapd_sleep", "compaction_begin", "compaction_end"],
    ["power_cpu_frequency state={size} cpu_id={small}",
     "hw_pressure_update hw_pressure={size} cpu={small}",
     "power_cpu_frequency_limits max_freq={size} cpu_id={small}",
     "thermal_cdev_update type=cpufreq-cpu{small} target={small}",
     "thermal_temperature thermal_zone={name} temp={size} id={small}",
     "thermal_zone_trip thermal_zone={name} trip_type={small} id={small}",
     "lttng_statedump_cpufreq khz={size} limit_khz={size} "
     "cpus=+{small}+{small} frequencies=+{size}+{size}",
     "lttng_statedump_cooling type=thermal-cpufreq-0 state={small}",
     "cpuhp_enter cpu={small} target={small} idx={small}"],
    3 * ["weft_stack:running period_ns={size} " + STACK, "weft_stack:leaving " + STACK]
    + ["weft_stack:waiting " + STACK, "weft_stack:binary index={small} path=/{name}",
       "weft_stack:kernel_symbol address={stack} size={size} name={symbol}", "a:z_begin", "a:z_end",
       "weft_thread:on", "weft_thread:off preempted={status}"],
]
USER_CONTEXTS = ["@vpid={pid}", "@vtid={own_tid}", "@procname=t{own_tid}", "@pid_ns={pid_ns}",
                 "@ip={address}"]
KERNEL_CONTEXTS = ["@pid={pid}", "@tid={own_tid}", "@procname=t{own_tid}", "@interrupt={status}"]
PAIRING = [["--span", pair] for pair in (
    "a:p_begin,a:q_end", "a:x_begin,a:p_end,n", "a:p_begin,a:p_begin", "a:p_end,a:p_end,n",
    "sched_waking,sched_switch", "sched_waking,sched_wakeup,tid", "syscall_entry_read,a:p_end",
    "a:p_begin,syscall_exit_read", CALLS + "func_entry,a:x_end")]
STEPS_US = [[0, 1], [1, 9], [0, 1, 50, 10**6], [1, 10**12]]
WINDOWS = [["--begin", "10us"], ["--end", "1ms"]]


class Values:
    """Draws a new value each time that a template names one."""

    def __init__(self, rng):
        self.rng = rng
        self.absurdity = rng.choice([0, 0, 0.02, 0.2])
        self.tids = rng.choice([[10], [10, 11], [10, 11, 20, 21, 30]])
        self.modes = rng.choice([range(8), [1], [1, 1, 1, 4], [1, 2, 6, 7], [0, 1, 2]])
        self.own_tid = 10

    def number(self, usual):
        return self.rng.choice(ABSURD if self.rng.random() < self.absurdity else usual)

    def __getitem__(self, name):
        choice, number = self.rng.choice, self.number
        if name == "identity":
            return hex(choice(self.tids) << 42 | choice(self.modes) << 39
                       | choice([0, 1, 2, 3, 511]) << 30 | choice([0, 1, 2, 3, 2**30 - 1]))
        if name == "stacks":
            return "," + ",".join(self["stack"] for _ in range(choice(range(5))))
        if name == "indexes":
            return "," + ",".join(str(self["small"]) for _ in range(choice(range(5))))
        if name == "symbol":
            return choice(["schedule", "do_syscall_64", "perf_tp_event", "z", "main", "<("])
        if name == "caller":
            return choice(["0x0", self["stack"]])
        if name == "stack":
            return hex(number([0x8000, 0x8010, 0x8100, 0x8800, 0x9000, 0x20000]) % 2**64)
        if name == "address":
            return hex(number([0x1000, 0x1010, 0x2000]) % 2**64)
        if name == "name":
            return choice(["t10", "t11", "t20", "a_name_of_more_than_16_bytes", "<b>"])
        return number({"own_tid": [self.own_tid], "pid": [self.own_tid // 10 * 10],
                       "tid": [0, *self.tids], "small": range(4), "size": [0, 8, 0x2000],
                       "status": [0, 0, 0, 16], "state": [0, 1, 2, 16, 32, 256],
                       "newer": [0, 0, 1, 2**32 - 1], "pid_ns": [0xeffffffc]}[name])


def script_make(rng):
    values = Values(rng)
    groups = rng.sample(GROUPS, rng.choice([1, 2, 3, 5, len(GROUPS)]))
    if all(group in groups for group in GROUPS[2:4]):
        groups.remove(rng.choice(GROUPS[2:4]))  # An event's name has one set of fields.
    events = [event for group in groups for event in group * rng.choice([1, 1, 5])
              if rng.random() < 0.9] or GROUPS[0]
    share = rng.choice([1, 1, 0.6])
    contexts = [" ".join(word for word in words if rng.random() < share)
                for words in (KERNEL_CONTEXTS, USER_CONTEXTS)]
    losing, steps = rng.choice([0, 0, 0.01, 0.1]), rng.choice(STEPS_US)
    time_us = rng.choice([0, 0, 0, 10**15])
    for _ in range(rng.choice([20, 200, 1500])):
        time_us += rng.choice(steps)
        if rng.random() < 0.3:
            values.own_tid = rng.choice(values.tids)
        name, _, fields = rng.choice(events).partition(" ")
        head = f"{time_us} {values.own_tid % 3}"
        yield f"{head} {name} {contexts[':' in name]} {fields}\n".format_map(values)
        if rng.random() < losing:
            yield f"{head} lost{':' * (':' in name)} 3\n"


def trace_write(rng, writer, folder):
    host = rng.choice("ab")
    subprocess.run([writer, folder], input="".join(script_make(rng)), text=True, check=True)
    marks = f'hostname = "{host}";' + rng.choice(["", ' weft_version = "0.1.0"; weft_format = 1;'])
    for path in folder.glob("*/metadata"):
        path.write_text(path.read_text().replace("env {", "env { " + marks))
    times = [0, 1000, 10**5, 10**6, 10**9, 2**62, 2**63 - 1]
    lines = ["weft-lives 1", f"clock {rng.choice([3600 * 10**9] * 4 + ABSURD)}  {host}"]
    for _ in range(rng.choice([0, 2, 6])):
        first, last = sorted(rng.choices(times, k=2))
        lines.append(rng.choice([f"pause {first} {last}", f"until {last}", f"widened {first}",
                                 *(f"thread {tid} 10 0 {first} {last} t" for tid in (10, 11))]))
    (folder / ".lives").write_text("\n".join(lines) + "\n")


def seed_try(weft, writer, seed):
    """Returns whether all went well. If not, the trace stays, in a folder named for the seed."""
    rng = random.Random(seed)
    top = Path(f"seed-{seed}")
    top.mkdir()
    for number in range(rng.choice([1, 1, 2])):
        trace_write(rng, writer, top / str(number))
    for command in (["report", "--json"], rng.choice([
            ["report", "--html", f"{top}/page"], ["report", "--top", "all", "--slowest", "3"],
            ["report", "--compare", str(top)], ["export", "--perfetto", "-o", f"{top}/out"],
            ["export", "--folded", *rng.choice([[], ["--waiting"]])]])):
        options = PAIRING + WINDOWS + 3 * [["--by", rng.choice(["n", "m", "vtid"])]]
        options += [["--pid", "10"]] * (command[0] == "report")
        chosen = {tuple(option): 0 for option in rng.sample(options, rng.choice([0, 1, 3]))}
        words = [word for option in chosen for word in option]
        argv = ["timeout", "60", weft, *command, *words, str(top)]
        done = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=False)
        refused = done.returncode == 1 and (words or {"--compare", "--folded"} & set(command)) \
            and not re.search("crashed|cannot read", done.stderr)
        if (done.returncode and not refused) or "Sanitizer" in done.stderr \
                or "CRITICAL" in done.stderr:
            print(f"seed {seed}: status {done.returncode}:", *argv, "\n" + done.stderr, flush=True)
            return False
        if "--json" in command and not refused:
            json.loads(done.stdout)
    shutil.rmtree(top)
    return True


if __name__ == "__main__":
    first_seed, count = map(int, sys.argv[3:])
    sys.exit(not all([seed_try(*sys.argv[1:3], seed)
                      for seed in range(first_seed, first_seed + count)]))
