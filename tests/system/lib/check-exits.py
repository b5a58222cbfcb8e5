#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: check-exits.py OBJDUMP FILE < the output of `locate FILE all`

Judges the entries and exits of each function by objdump's listing and readelf's bounds. Prints
each fault and the totals. It takes dead code, which assembly may have, for a missed exit.
"""
import bisect
import collections
import re
import subprocess
import sys

RETURN = re.compile(
    r"(repz |bnd )?ret|br\s+x30|bx(..)?\s+lr|mov(..)?\s+pc, lr|pop(..)?\s+{.*pc}"
    r"|ldm(fd)?(..)?\s+sp!, {.*pc}")
JUMP = re.compile(
    r"(?:bnd )?(?:j\w+|b|b\.?(?:eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)|[ct]bn?z)\s"
    r"(?:.*\s)?([0-9a-f]+) <(.*)>")
INDIRECT = re.compile(r"(notrack |bnd )?jmp\s+\*|br\s|bx(..)?\s+(r\d|ip|sl|fp)")
DATA = re.compile(r"\.word|\.short|\.byte|\(bad\)")


def run(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL).stdout


class Binary:
    def __init__(self, objdump, path):
        listing = run(objdump, "-d", "-z", "--no-show-raw-insn", path)
        self.code = {int(address, 16): text
                     for address, text in re.findall(r"^ *([0-9a-f]+):\t(.*)", listing, re.M)
                     if not DATA.match(text)}
        self.addresses = sorted(self.code)
        self.segments = [[int(word, 16) for word in line] for line in re.findall(
            r"LOAD +(\S+) (\S+) \S+ (\S+)", run("readelf", "-lW", path))]
        self.ends = {int(start, 16): int(end, 16) for start, end in re.findall(
            r"FDE .* pc=(\w+)\.\.(\w+)", run("readelf", "-wN", "--debug-dump=frames", path))}
        self.cold = collections.defaultdict(list)
        for start, size, name in re.findall(r": (\w+) +(\w+) FUNC +\w+ +\w+ +\d+ (\S+)",
                                            run("readelf", "-sW", path)):
            if int(size, 0):
                self.ends[int(start, 16)] = int(start, 16) + int(size, 0)
            if name.endswith(".cold"):
                self.cold[name[:-len(".cold")]].append(int(start, 16))

    def offset(self, address):
        return next(address - start + offset for offset, start, size in self.segments
                    if start <= address < start + size)

    def piece(self, start):
        return self.addresses[bisect.bisect_left(self.addresses, start):
                              bisect.bisect_left(self.addresses, self.ends.get(start, start))]


def spot_fault(binary, kind, address, offset, stack_bytes):
    text = binary.code.get(address)
    if text is None:
        return "is not the start of an instruction"
    if offset != binary.offset(address) and (offset or kind in ("entry", "return")):
        return "has the wrong offset"
    if kind != "return" or binary.code.get(address + 4, "").startswith("reta"):
        return None
    if not RETURN.match(text):
        return f"is {text}"
    popped = re.match(r"(pop|ldm).*?{(.*?)}", text)
    if stack_bytes != (4 * len(popped[2].split(",")) if popped else 0):
        return f"is {text}, with {stack_bytes} bytes"
    return None


def missed_exits(binary, entries, spots):
    """Yields what leaves the function, its cold part or what they tail-call, and has no spot."""
    pending = [start for start, _ in entries]
    pending += [binary.cold[name][0] for _, name in entries if len(binary.cold[name]) == 1]
    seen = set(pending)
    while pending:
        for address in binary.piece(pending.pop()):
            text = binary.code[address]
            jump = JUMP.match(text)
            target = int(jump[1], 16) if jump else None
            if address in spots or (text.startswith("reta") and address - 4 in spots):
                continue
            if RETURN.match(text) or (jump and re.fullmatch(r"[^*]*@plt", jump[2])):
                yield address
            elif target in binary.ends and target not in seen and "@plt" not in jump[2]:
                seen.add(target)
                # A function that does nothing but jump through the GOT counts as a stub.
                if not any(INDIRECT.match(binary.code[at]) for at in binary.piece(target)[:6]):
                    pending.append(target)


def main():
    binary = Binary(*sys.argv[1:])
    totals = collections.Counter(faults=0)
    for block in re.split(r"^(?=function |\w+: )", sys.stdin.read(), flags=re.M)[1:]:
        title, *lines = block.splitlines()
        totals[title.split()[0].rstrip(":")] += 1
        if not title.startswith("function "):
            continue
        entries, spots, faults = [], set(), []
        for kind, address, offset, stack_bytes, *more in map(str.split, lines):
            totals[kind] += 1
            fault = spot_fault(binary, kind, int(address, 16), int(offset, 16), int(stack_bytes))
            faults += [f"the {kind} at {address} {fault}"] if fault else []
            if kind == "entry":
                entries.append((int(more[1], 16), more[0]))
            else:
                spots.add(int(address, 16))
        faults += [f"missed {address:x}: {binary.code[address]}"
                   for address in missed_exits(binary, entries, spots)]
        totals["faults"] += len(faults)
        for fault in faults:
            print(f"{title}: {fault}")
    print(" ".join(f"{name}={count}" for name, count in sorted(totals.items())))
    return totals["faults"] > 0 or not totals["return"]


if __name__ == "__main__":
    sys.exit(main())
