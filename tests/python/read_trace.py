"""Reads a trace with OTF2's own bindings, checks what holds for every trace, and lists the rest.

Usage: read_trace.py ANCHOR [SKEW], where a message may seem to arrive SKEW nanoseconds early.
"""

import sys
from collections import Counter, defaultdict
from typing import Any

import otf2
from otf2 import definitions, events

# What starts an operation, and what may end it.
OPENERS = (events.MpiIsend, events.MpiIrecvRequest, events.NonBlockingCollectiveRequest)
CLOSERS = (
    events.MpiIsendComplete,
    events.MpiIrecv,
    events.MpiRequestCancelled,
    events.NonBlockingCollectiveComplete,
)
UNLISTED_FIELDS = {"time", "attributes", "request_id", "matching_id", "lock_id"}


def rank_of(location: Any) -> int:
    return int(location.group.name.removeprefix("MPI Rank "))


def text(value: Any) -> str:
    if isinstance(value, definitions.Group):
        return str([rank_of(member) for member in value.members])
    if type(value).__name__.endswith(("Flag", "Level")):
        return str(value.value)
    if isinstance(value, int) and value == 2**32 - 1:
        return "none"
    return str(getattr(value, "name", value)).rsplit("/", 1)[-1]


def list_definitions(found: Any) -> None:
    domains = {each.system_tree_node: each.system_tree_node_domain for each in found.system_tree_node_domains}
    for group in found.location_groups:
        node, path = group.system_tree_parent, []
        while node:
            path.append(str(domains[node]).split(".")[-1])
            node = node.parent
        print(group.name, "in", *reversed(path))
    for location in found.locations:
        print(location.group.name, "has", location.name)
    for region in found.regions:
        print("region", region.name, region.region_role, region.paradigm)
    for comm in found.comms:
        print("comm", comm.name, text(comm.group), "from", text(comm.parent))
    for each in found.cart_coordinates:
        shape = [(axis.size, str(axis.cart_periodicity)) for axis in each.topology.dimensions]
        print("topology", each.topology.name, shape, each.rank, list(each.coordinates))
    for window in found.rma_wins:
        print("window", window.name, "on", window.comm.name)
    for handle in found.io_handles:
        print("handle", text(handle.file), handle.io_paradigm.identification, "on", handle.comm.name)


def job_rank(comm: Any, rank: int, own: int) -> int:
    is_self = comm.group.group_type == otf2.GroupType.COMM_SELF
    return own if is_self else rank_of(comm.location(rank))


def list_events(trace: Any, skew: int) -> None:
    clock = trace.definitions.clock_properties
    stacks: dict[Any, list[Any]] = defaultdict(list)
    counts: Counter[Any] = Counter()
    requests = set()
    sends: dict[Any, list[tuple[int, int]]] = defaultdict(list)
    receives: dict[Any, list[tuple[int, int]]] = defaultdict(list)
    for location, event in trace.events:
        rank, stack = rank_of(location), stacks[location]
        counts[location] += 1
        assert 0 <= event.time - clock.global_offset <= clock.trace_length, event
        if isinstance(event, events.Enter):
            (caller,) = event.attributes.values()
            line = caller.source_code_location
            place = f"{text(line.file)}:{line.line_number}" if line else "no line"
            stack.append(event.region)
            print(rank, *(each.name for each in stack), "from", caller.region.name, place)
        elif isinstance(event, events.Leave):
            assert stack.pop() == event.region
        elif isinstance(event, events.Metric):
            for member, value in zip(event.metric.members, event.values, strict=True):
                print(rank, "metric", member.name, value)
        else:
            fields = [name for name in vars(event) if name not in UNLISTED_FIELDS]
            print(rank, stack[-1].name, type(event).__name__, *(text(getattr(event, it)) for it in fields))

        if isinstance(event, OPENERS):
            assert (rank, event.request_id) not in requests
            requests.add((rank, event.request_id))
        elif isinstance(event, CLOSERS):
            requests.remove((rank, event.request_id))
        if isinstance(event, (events.MpiSend, events.MpiIsend)):
            ends = rank, job_rank(event.communicator, event.receiver, rank)
            sends[ends, event.communicator, event.msg_tag].append((event.time, event.msg_length))
        elif isinstance(event, (events.MpiRecv, events.MpiIrecv)):
            ends = job_rank(event.communicator, event.sender, rank), rank
            receives[ends, event.communicator, event.msg_tag].append((event.time, event.msg_length))

    assert not requests, requests
    assert not any(stacks.values()), stacks
    assert counts == {each: each.number_of_events for each in trace.definitions.locations}
    assert sends.keys() == receives.keys()
    for channel, sent in sends.items():
        for (left, length), (arrived, received) in zip(sent, receives[channel], strict=True):
            assert length == received, channel
            assert left <= arrived + skew, (channel, left, arrived)
    print("seconds", clock.trace_length // clock.timer_resolution)


def main(anchor: str, skew: str = "0") -> None:
    with otf2.reader.open(anchor) as trace:
        list_definitions(trace.definitions)
        list_events(trace, int(skew))


if __name__ == "__main__":
    main(*sys.argv[1:])
