"""Writes deploy/monitoring/dashboard.json. Run it with .venv/bin/python."""

import json
from pathlib import Path

TARGET = Path(__file__).resolve().parent.parent / "deploy" / "monitoring" / "dashboard.json"
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
CHOSEN = 'estate_namespace=~"$namespace", estate=~"$estate"'
EACH = "estate_namespace, estate"
NAME = "{{estate_namespace}}/{{estate}}"
RATE = "[$__rate_interval]"


def having(condition: str, status: str) -> str:
    return f'max by ({EACH}) (estate_condition{{type="{condition}", status="{status}", {CHOSEN}}})'


# The title, the query, and whether more than zero is bad.
STATS = (
    ("Estates", f"count(max by ({EACH}) (estate_suspended{{{CHOSEN}}}))", False),
    ("Not Ready", f"sum({having('Ready', 'False')})", True),
    ("Conflicted", f"sum({having('Conflicted', 'True')})", True),
    ("Unhealthy", f"sum({having('Healthy', 'False')})", True),
    ("Suspended", f"sum(estate_suspended{{{CHOSEN}}})", False),
    ("Leading replicas", "sum(estate_leader)", False),
)
# The title, the query, the legend and the unit.
GRAPHS = (
    ("Estates that are not Ready", f"{having('Ready', 'False')} > 0", NAME, "none"),
    ("Conflicts", f"max by ({EACH}, manager) (estate_conflicts{{{CHOSEN}}})", NAME + ": {{manager}}", "none"),
    ("Held objects", f"max by ({EACH}, reason) (estate_held_objects{{{CHOSEN}}})", NAME + ": {{reason}}", "none"),
    ("Objects", f"sum by (state) (estate_objects{{{CHOSEN}}})", "{{state}}", "none"),
    ("Writes", f"sum by (action) (rate(estate_actions_total{{{CHOSEN}}}{RATE}))", "{{action}}", "ops"),
    (
        "Longest since a successful pass (at rest, up to 75 minutes)",
        f"topk(10, time() - max by ({EACH}) (estate_last_success_timestamp_seconds{{{CHOSEN}}} > 0))",
        NAME,
        "s",
    ),
    ("Passes", f"sum by (result) (rate(estate_reconcile_duration_seconds_count{RATE}))", "{{result}}", "ops"),
    (
        "Duration of a pass, 95th percentile",
        f"histogram_quantile(0.95, sum by (le) (rate(estate_reconcile_duration_seconds_bucket{RATE})))",
        "p95",
        "s",
    ),
    ("API requests", f"sum by (verb, code) (rate(estate_api_requests_total{RATE}))", "{{verb}} {{code}}", "reqps"),
    ("Memory", "process_resident_memory_bytes and on (job, instance) estate_leader", "{{instance}}", "bytes"),
)
# Each sample's value is the moment to mark, in milliseconds.
ROLLOUTS = {
    "name": "Rollouts",
    "datasource": SOURCE,
    "enable": True,
    "iconColor": "blue",
    "expr": f"max by ({EACH}, revision, number) (1000 * estate_revision_start_timestamp_seconds{{{CHOSEN}}} "
    f"* on (instance, {EACH}) group_left (revision, number) estate_revision_info)",
    "useValueForTime": True,
    "titleFormat": NAME + ", revision {{number}}",
    "textFormat": "{{revision}}",
}


def panel(kind: str, title: str, place: tuple[int, int, int, int], target: dict, defaults: dict) -> dict:
    return {
        "type": kind,
        "title": title,
        "datasource": SOURCE,
        "gridPos": dict(zip("xywh", place, strict=True)),
        "targets": [{"refId": "A", **target}],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }


def variable(name: str, query: str) -> dict:
    choice = {"multi": True, "includeAll": True, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
    return {"type": "query", "name": name, "datasource": SOURCE, "query": query, "refresh": 2, "sort": 1, **choice}


def text() -> str:
    panels = []
    for index, (title, query, bad) in enumerate(STATS):
        steps = [{"color": "green", "value": None}, *[{"color": "red", "value": 1}] * bad]
        defaults = {"noValue": "0", "thresholds": {"mode": "absolute", "steps": steps}}
        panels.append(panel("stat", title, (4 * index, 0, 4, 4), {"expr": query, "instant": True}, defaults))
    for index, (title, query, legend, unit) in enumerate(GRAPHS):
        place = (12 * (index % 2), 4 + 8 * (index // 2), 12, 8)
        panels.append(
            panel("timeseries", title, place, {"expr": query, "legendFormat": legend}, {"unit": unit, "min": 0})
        )
    variables = [
        {"type": "datasource", "name": "datasource", "query": "prometheus"},
        variable("namespace", "label_values(estate_suspended, estate_namespace)"),
        variable("estate", 'label_values(estate_suspended{estate_namespace=~"$namespace"}, estate)'),
    ]
    dashboard = {
        "uid": "estate",
        "title": "Estate",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "annotations": {"list": [ROLLOUTS]},
        "templating": {"list": variables},
        "panels": [{"id": number, **each} for number, each in enumerate(panels, 1)],
    }
    return json.dumps(dashboard, indent=2) + "\n"


if __name__ == "__main__":
    TARGET.write_text(text())
