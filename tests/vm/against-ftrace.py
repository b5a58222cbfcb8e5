#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: against-ftrace.py PIDS FTRACE-TEXT BABELTRACE-TEXT

Compares what two tracers saw of some processes: every event that happened while one of them ran,
and every scheduler event that is about one. They must have the same events with the same values,
and the scheduler's on the same CPUs. Newer kernels may move a task between two tracers' probes on
any other. Prints how many there were of each name.
"""
import collections
import re
import sys

STATES = {"R": 0, "S": 1, "D": 2, "T": 4, "t": 8, "X": 16, "Z": 32, "P": 64, "I": 128, "R+": 256}
TASK = "comm pid=tid prio"

# By the kernel's name: the trace's name, and each key of ftrace's text, with its field if another.
EVENTS = {
    "sched_switch": ("sched_switch", "prev_comm prev_pid=prev_tid prev_prio prev_state "
                                     "next_comm next_pid=next_tid next_prio"),
    "sched_waking": ("sched_waking", TASK + " target_cpu"),
    "sched_wakeup": ("sched_wakeup", TASK + " target_cpu"),
    "sched_wakeup_new": ("sched_wakeup_new", TASK + " target_cpu"),
    "sched_migrate_task": ("sched_migrate_task", TASK + " orig_cpu dest_cpu"),
    "sched_process_fork": ("sched_process_fork",
                           "comm=parent_comm pid=parent_tid child_comm child_pid=child_tid"),
    "sched_process_exec": ("sched_process_exec", "filename pid=tid old_pid=old_tid"),
    "sched_process_exit": ("sched_process_exit", TASK),
    "sched_process_wait": ("sched_process_wait", TASK),
    "softirq_entry": ("irq_softirq_entry", "vec"),
    "softirq_raise": ("irq_softirq_raise", "vec"),
    "signal_generate": ("signal_generate", "sig errno code comm pid grp=group res=result"),
    "signal_deliver": ("signal_deliver", "sig errno code sa_handler sa_flags"),
    "task_newtask": ("task_newtask", "pid comm clone_flags oom_score_adj"),
    "task_rename": ("task_rename", "pid oldcomm newcomm"),
    "mm_page_alloc": ("kmem_mm_page_alloc", "pfn order migratetype"),
    "kmalloc": ("kmem_kmalloc", "bytes_req bytes_alloc"),
    "hrtimer_start": ("timer_hrtimer_start", "expires softexpires"),
    "inet_sock_set_state": ("sock_inet_sock_set_state",
                            "family protocol sport dport oldstate newstate"),
    "net_dev_queue": ("net_dev_queue", "dev=name len"),
    "netif_rx": ("net_if_rx", "dev=name len"),
    "tcp_destroy_sock": ("tcp_destroy_sock", "sport dport"),
}
KEYS = {name: [key.split("=") for key in keys.split()] for name, keys in EVENTS.values()}
PINNED = ("sched_switch", "sched_wak", "irq_")
BARE_HEX = ("clone_flags", "sa_handler", "sa_flags")

# ftrace knows a call by the function that serves it.
CALLS = {"newfstat": "fstat", "newuname": "uname", "newstat": "stat", "newlstat": "lstat"}


def number(text, base=10):
    try:
        return int(text, 16 if text.startswith("0x") else base)
    except ValueError:
        return text


def ftrace_value(key, text):
    if key == "prev_state":
        return STATES[text]
    value = number(text, 16 if key in BARE_HEX else 10)
    return value - 100 if key.endswith("prio") else value


def ftrace_events(path):
    for line in open(path, errors="replace"):
        match = re.match(r".*?-(\d+) +\[(\d+)\] \S+ +[\d.]+: (\w+)(.*)", line)
        assert "LOST" not in line, line
        if not match:
            continue
        tid, cpu, name, rest = int(match[1]), int(match[2]), match[3], match[4]
        if name in EVENTS:
            name = EVENTS[name][0]
            pairs = dict(re.findall(r"(\w+)=(\S+)", rest))
            yield cpu, tid, name, {k[-1]: ftrace_value(k[0], pairs[k[0]]) for k in KEYS[name]}
        elif rest.startswith(" ->"):
            yield cpu, tid, "syscall_exit_" + CALLS.get(name[4:], name[4:]), {
                "ret": number(rest[4:])}
        else:
            # Newer kernels add what an argument points to.
            rest = re.sub(r'"[^"]*"', "", rest)
            yield cpu, tid, "syscall_entry_" + CALLS.get(name[4:], name[4:]), {
                key: number(value, 16) for key, value in re.findall(r"(\w+): (\w+)", rest)}


def weft_events(path):
    for line in open(path, errors="replace"):
        match = re.match(r"\S+ (\w+): { cpu_id = (\d+) }, { tid = (\d+) }, (.*)", line)
        pairs = re.findall(r'(\w+) = (?:\( )?("[^"]*"|[-\w]+)', match[4])
        fields = {key: text.strip('"') if '"' in text else number(text) for key, text in pairs}
        name = match[1]
        if name in KEYS:
            fields = {key[-1]: fields[key[-1]] for key in KEYS[name]}
        yield int(match[2]), int(match[3]), name, fields


def tally(events, pids, strings):
    counts = collections.Counter()
    for cpu, tid, name, fields in events:
        about = {fields.get("tid"), fields.get("next_tid")} if name.startswith("sched_") else set()
        if tid not in pids and not about & pids:
            continue
        # A parent may reap a zombie between two tracers' probes on its last switch.
        if fields.get("prev_state") == STATES["Z"]:
            fields["prev_state"] = STATES["X"]
        if name.startswith("syscall_"):
            # ftrace has whole registers, and the address of a string.
            fields = {key: value & 0xffffffff for key, value in fields.items()
                      if (name, key) not in strings}
        counts[name, cpu if name.startswith(PINNED) else None, tid, tuple(fields.items())] += 1
    return counts


def main():
    pids = {int(line) for line in open(sys.argv[1])}
    events = list(weft_events(sys.argv[3]))
    strings = {(name, key) for _, _, name, fields in events for key, value in fields.items()
               if isinstance(value, str)}
    ours = tally(events, pids, strings)
    theirs = tally(ftrace_events(sys.argv[2]), pids, strings)
    for name, count in sorted(collections.Counter(key[0] for key in ours.elements()).items()):
        print(name, count)
    differences = [("only ftrace has", key) for key in (theirs - ours).elements()]
    differences += [("only the trace has", key) for key in (ours - theirs).elements()]
    differences += [("neither has", name) for name in KEYS.keys() - {key[0] for key in ours}]
    for difference in differences[:10] + differences[10:][-10:]:
        print(*difference)
    print(sum(ours.values()), "events,", len(differences), "differences")
    return bool(differences)


sys.exit(main())
