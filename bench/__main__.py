"""`make bench`: runs each measurement several times, and prints the medians beside their baselines and goals."""

import argparse
import asyncio
import os
import statistics
import sys
from collections import defaultdict

from bench import load, many_estates, memory, one_estate, pages, shards, start_up

MEASUREMENTS = {
    each.__name__: each
    for each in (
        *(one_estate.kubectl, one_estate.helm, one_estate.floor, one_estate.estate, one_estate.without_preflight),
        *(one_estate.kube_prometheus, one_estate.twenty_thousand, one_estate.snapshots),
        *(many_estates.thousand, many_estates.prunes, many_estates.children, many_estates.five_thousand),
        *(load.sharing, load.neighbours, start_up.start_up, shards.shards, pages.fleet_page, pages.estate_page),
        *(memory.looping_charts, memory.hungry_charts, memory.large_sources, memory.churn),
    )
}

PROGRAMS = ("kube-apiserver", "etcd", "kube-controller-manager", "operator")

# The work, its figure and unit, the figure that it is divided by, and the most that the result should be.
LINES = [
    ("First apply of 2,000 objects", "first", "s", "kubectl", 0.8),
    ("  against bare concurrent requests", "first", "s", "floor", 1.2),
    ("  with `validation: None`", "no preflight", "s", "kubectl", 0.55),
    ("  `helm install`", "helm", "s", "kubectl", None),
    ("  bare concurrent requests (the floor)", "floor", "s", "kubectl", None),
    *((f"  CPU time of {program}, with `validation: None`", program, "s", None, None) for program in PROGRAMS),
    ("One of them changed, push to Ready", "one change", "s", "kubectl again", 0.1),
    ("  objects sent", "one change applies", "", None, 1),
    ("  with a snapshot, against `history.limit: 0`", "snapshot", "s", "no snapshot", None),
    ("  its snapshot in etcd", "snapshot kB", "kB", None, None),
    ("kube-prometheus, first apply", "prometheus", "s", "prometheus kubectl", 0.8),
    ("  kubectl runs needed", "prometheus runs", "", None, None),
    ("  its snapshot in etcd", "prometheus kB", "kB", None, None),
    ("A deleted member is back, p99", "repair", "s", "kubectl one", 2),
    ("A conflict is in status, p99", "conflict", "s", "kubectl one", 2),
    ("A small Estate's repair beside 20,000 applies, p99", "beside", "s", "alone", 5),
    ("  against the same requests from a bare client", "beside", "s", "beside, bare", None),
    ("First apply of 20,000 objects", "20,000", "s", "first", 11),
    *(
        (f"  CPU time of {program}, against 2,000 with preflight", f"20,000 {program}", "s", f"2,000 {program}", None)
        for program in PROGRAMS
    ),
    ("  the operator's CPU time for a repair, against 2,000", "20,000 repair CPU", "ms", "repair CPU", None),
    ("  one of them changed, push to Ready, against 2,000", "20,000 one change", "s", "one change", None),
    ("  peak memory", "20,000 MB", "MB", None, 400),
    ("1,000 Estates, creation to Ready", "1,000 created", "s", None, None),
    ("  peak memory, with one commit", "1,000 MB", "MB", None, 200),
    ("  the snapshot of one in etcd", "small kB", "kB", None, None),
    ("  at rest: writes", "rest writes", "", None, 0),
    ("  at rest: requests a second", "rest requests", "", None, 5),
    ("  at rest: share of a core", "rest cpu", "%", None, 2),
    ("  at rest: memory", "rest MB", "MB", None, 200),
    ("  one commit that changes all: fetches", "commit fetches", "", None, 1),
    ("  one commit that changes all: to Ready", "commit", "s", None, None),
    ("  a restart: resourceVersions that moved", "restart moved", "", None, 0),
    ("  a restart: a new Estate is Ready, against the catching up", "restart change", "s", "restart catching up", None),
    ("  a commit that drops one object: to pruned", "one prune", "s", None, None),
    ("  a commit that drops one object: asks of the repository", "one prune asks", "", None, None),
    ("  a commit that drops one of each: to pruned", "all prune", "s", None, None),
    ("  a commit that drops one of each: asks of the repository", "all prune asks", "", None, None),
    ("1,000 children of one parent each drop an object: to pruned", "children prune", "s", None, None),
    ("  the operator's CPU time for each", "children CPU", "ms", None, None),
    ("20,000 foreign objects: requests a second", "foreign requests", "", "rest requests", None),
    ("  memory, after against before", "foreign memory", "", None, 1.1),
    ("5,000 Estates, creation to Ready", "5,000 created", "s", "1,000 created", None),
    ("  the operator's CPU time for each", "5,000 CPU", "ms", "1,000 CPU", None),
    ("  peak memory", "5,000 MB", "MB", "1,000 MB", None),
    ("25 Estates that share a Namespace are created", "shared creation", "s", "unshared creation", 2),
    ("  and deleted", "shared deletion", "s", "unshared deletion", 2),
    ("A repair beside a slow webhook, p99", "repair beside webhook", "s", "quiet repair", 5),
    ("  beside four charts that loop", "repair beside loops", "s", "quiet repair", 5),
    ("  beside four charts that eat memory", "repair beside eats", "s", "quiet repair", 5),
    ("A chart is Ready beside four that loop", "chart beside loops", "s", "chart alone", None),
    ("Peak memory with four charts that eat it", "hungry MiB", "MiB", None, 2048),
    ("  with seven sources just under the size limit", "large MiB", "MiB", None, 2048),
    ("Memory after a 20 MB Estate came and went 40 times", "churn after", "MB", "churn before", None),
    ("Start-up with 500 CRDs", "start with CRDs", "s", "start", 3),
]


def row(figures, work, name, unit, baseline, goal):
    figure = judged = statistics.median(figures[name])
    against = ratio = ""
    if baseline in figures:
        judged = figure / statistics.median(figures[baseline])
        against, ratio = f"{statistics.median(figures[baseline]):.3g} {unit}", f"{judged:.2f}"
    known = goal is not None and (baseline is None or baseline in figures)
    verdict = f"{goal} ({'met' if judged <= goal else 'missed'})" if known else ""
    spread = f"{min(figures[name]):.3g} to {max(figures[name]):.3g}"
    return f"| {work} | {figure:.3g} {unit} | {spread} | {against} | {ratio} | {verdict} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="MEASUREMENT", help=f"of {', '.join(MEASUREMENTS)}; default all")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.only) - MEASUREMENTS.keys():
        parser.error(f"no such measurement: {', '.join(unknown)}")
    figures = defaultdict(list)
    for repeat in range(options.repeats):
        for name in options.only or MEASUREMENTS:
            found = asyncio.run(MEASUREMENTS[name]())
            print(
                f"{repeat + 1}/{options.repeats} {name}:", {k: round(v, 3) for k, v in found.items()}, file=sys.stderr
            )
            for figure, value in found.items():
                figures[figure].append(value)
    print(f"\nMedians of {options.repeats}, on {os.cpu_count()} cores.\n")
    print("| Work | Median | Range | Baseline | Ratio | Goal, at most |\n|---|---|---|---|---|---|")
    for line in LINES:
        if line[1] in figures:
            print(row(figures, *line))
    for name in sorted(figures.keys() - {figure for line in LINES for figure in (line[1], line[3])}):
        print(row(figures, name, name, "", None, None))


main()
