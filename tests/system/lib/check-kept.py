#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: check-kept.py NAME LIMIT_NS TRUTH REPORT

Holds the row NAME of a report against what requests.c measured with its own clock. Each
request took at least its first time and at most its second, so each figure lies between the same
figures of those.
"""
import json
import sys

name, limit_ns = sys.argv[1], int(sys.argv[2])
with open(sys.argv[3], encoding="ascii") as lines:
    truth = [[int(word) for word in line.split()] for line in lines]
with open(sys.argv[4], encoding="utf-8") as text:
    report = json.load(text)
row = next(row for row in report["spans"] if row["name"] == name)


def figures(durations):
    durations = sorted(durations)
    count = len(durations)
    return {
        "count": count,
        "slow": sum(ns > limit_ns for ns in durations),
        "total_ns": sum(durations),
        "mean_ns": sum(durations) / count,
        "min_ns": durations[0],
        "median_ns": durations[(count * 50 + 99) // 100 - 1],
        "p99_ns": durations[(count * 99 + 99) // 100 - 1],
        "max_ns": durations[-1],
    }


least, most = (figures(request[column] for request in truth) for column in (1, 2))
for key, low in least.items():
    # A bucket is under 1% wide, and the two clocks round differently.
    slack = 0
    if key.endswith("_ns"):
        slack = 0.01 * low + 20 * (least["count"] if key == "total_ns" else 1)
    if not low - slack <= row[key] <= most[key] * (1.01 if slack else 1) + slack:
        sys.exit(f"{key} is {row[key]}, and not from {low} to {most[key]}")
if any(slow["duration_ns"] <= limit_ns for slow in report["slowest"]):
    sys.exit("a span that is not slow is among the slowest")
