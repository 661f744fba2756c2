"""JSON. All but ASCII is escaped, so it is as inert in a terminal as any other format."""

import json

from triage.model.archive import Event
from triage.model.serialization import to_json


def render_json(report: object) -> str:
    return to_json(report, indent=2) + "\n"


def render_event(event: Event) -> str:
    head = {"seq": event.seq, "api": event.api, "thread": event.thread}
    return json.dumps(head | {"timestamp_ns": event.timestamp_ns} | event.fields) + "\n"
