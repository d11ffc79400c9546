"""A network with backups, floods and maintenance, and the labels that an operator gives them."""

import io

import pandas as pd
from scenes import at, during, flows_from, flows_to, network, total


def operated_network():
    """Backups and floods have one shape, and differ only in place and hour."""
    frame, truth = network(days=14), {}
    size, busiest = (
        total(frame),
        max("CDEF", key=lambda node: total(frame[flows_from(frame, node)])),
    )
    for day in range(14):
        label = ("ddos", "backup", "maintenance")[day % 3]
        start = at(day, 2 if label == "backup" else 9 + day * 5 % 11)
        rows, truth[start] = during(frame, start, "1h"), label
        if label == "maintenance":
            frame.loc[rows, flows_from(frame, busiest)] *= 0.05
        else:
            target = "B" if label == "backup" else "CDEFA"[day // 3]
            frame.loc[rows, flows_to(frame, target)] += 0.06 * size
    return frame, truth


def filled_in(export, truth):
    """The CSV of `detect` as a table, with the label of each event that began with a known one."""
    table = pd.read_csv(io.StringIO(export), dtype=str, keep_default_na=False)
    return table.assign(label=[truth.get(pd.Timestamp(start), "") for start in table["start"]])
