"""Holds the limit that `estimate` names, and its L2 and DRAM bytes, against a profiler's counters.

    asmscope estimate DUMP --gpu H100 --json > estimates.json
    python benchmarks/estimate_limits.py estimates.json profile.csv [estimates.json profile.csv]...

`profile.csv` has a row of Nsight Compute's metrics for each entry, in order. A limit is right if
it is within ten points of the busiest unit, or is latency where no unit passes 60%.
"""

import csv
import json
import sys
from pathlib import Path
from statistics import median

METRICS = {
    "dram": "dram__throughput",
    "l2": "lts__throughput",
    "port": "l1tex__throughput",
    "l1": "l1tex__throughput",
    "xu": "sm__inst_executed_pipe_xu",
    "alu": "sm__pipe_alu_cycles_active",
    "fma": "sm__pipe_fma_cycles_active",
    "tensor": "sm__pipe_tensor_cycles_active",
    "issue": "smsp__issue_active",
}


def main(paths: list[str]) -> None:
    right, errors, in_l2 = [], [], []
    for estimates, profile in zip(paths[::2], paths[1::2], strict=True):
        entries = json.loads(Path(estimates).read_text())["estimates"]
        rows = csv.DictReader(Path(profile).read_text().splitlines())
        for number, (entry, row) in enumerate(zip(entries, rows, strict=True)):
            loads = {
                unit: float(row[f"{name}.avg.pct_of_peak_sustained_elapsed"])
                for unit, name in METRICS.items()
            }
            busiest, limit = max(loads, key=loads.__getitem__), entry["limit"]
            most = loads[busiest]
            right.append(most <= 60 if limit == "latency" else loads.get(limit, 0) >= most - 10)
            moved = entry["kernels"][0]["dram_bytes"] or 0
            errors.append(abs(moved / float(row["dram__bytes.sum"]) - 1))
            in_l2.append((entry["kernels"][0]["l2_bytes"] or 0) / float(row["lts__t_bytes.sum"]))
            if not right[-1]:
                print(f"{profile}, row {number}: {limit}, but {busiest} is at {most:.0f}%")
    print(f"{sum(right)} of {len(right)} limits are right")
    print(f"the median error of DRAM's bytes is {median(errors):.0%}")
    least, middle, most = min(in_l2), median(in_l2), max(in_l2)
    print(
        f"L2's bytes over the profile's: {least:.2f} to {most:.2f}, with a median of {middle:.2f}"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
