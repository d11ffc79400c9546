"""One bad piece never stops the rest, and nothing is OK unless bins are scored."""

import json
import os
import threading

import numpy as np
import pandas as pd
import pytest
import services
from ticking import CLOSED, FIRST, SPIKE, STEP, between, told, traffic

from tmanom import web
from tmanom.errors import InputError
from tmanom.monitor.feed import files, intake
from tmanom.monitor.state import state
from tmanom.monitor.state.opening import open_store

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
SPIKED = [("opened", "spike"), ("closed", "spike")]


def _past(noc, days=1.1):
    return noc.save(between(traffic(), FIRST - days * DAY, FIRST), "past.csv")


def _notices(run):
    return json.loads(run.out)["events"] if run.out else []


def _nagios(noc, now):
    return noc.cli("monitor", "--state", noc.state, "--status", "--nagios", "--now", now)


def _save_records(noc, frame, name, *more):
    """As pmacct writes them, with the exporters' names for their addresses."""
    rows = ["PEER_SRC_IP,PEER_DST_IP,TIMESTAMP_START,PACKETS,BYTES", *more]
    for (time, flow), rate in frame.stack().items():
        rows.append(f"{flow.replace('->', ',')},{time.timestamp():.0f},1,{rate * 300 / 8:.0f}")
    (noc.folder / name).write_text("\n".join(rows) + "\n")


def test_the_first_tick_learns_from_a_collectors_folder(noc, shared):
    noc.source, now = shared / "samples/pmacct", pd.Timestamp("2023-02-28 11:00Z")
    for flags in ([], ["--accept-changes", "--timezone", "Europe/Paris"]):
        assert noc.run(now, *flags).status == 0
        assert noc.listed("--status")["last_bin"]


@pytest.mark.parametrize("stray", [FIRST + 180 * DAY, pd.Timestamp(0, tz="UTC")])
@pytest.mark.slow
def test_a_stray_record_in_each_file_is_named_once_and_counted(noc, stray):
    _save_records(noc, between(traffic(), FIRST - 1.1 * DAY, FIRST), "past.csv")
    runs = [noc.run(FIRST)]
    for now in pd.date_range(FIRST + 3 * STEP, periods=4, freq=3 * STEP):
        record = f"pop03,pop01,{stray.timestamp():.0f},1,100"
        _save_records(noc, between(traffic(), now - 3 * STEP, now), f"{now:%H%M}.csv", record)
        runs.append(noc.run(now, "--format", "json"))
    assert [(run.status, "pop03" in run.err) for run in runs[1:]] == [(0, True)] + [(0, False)] * 3
    assert told(_notices(runs[3]) + _notices(runs[4]))[0] == SPIKED[0]
    assert noc.listed("--status")["rejected"] == 4
    assert noc.sql("SELECT max(start) FROM bins")[0][0] < now.timestamp()


def test_a_copy_of_a_file_of_records_counts_once(noc):
    _save_records(noc, between(traffic(), FIRST - 1.1 * DAY, FIRST), "past.csv")
    noc.run(FIRST)
    for name in ("new.csv", "copy.csv"):
        _save_records(noc, between(traffic(), FIRST, SPIKE), name)
    assert noc.tick(SPIKE) == []
    assert noc.listed("--status")["last_bin"] > FIRST.isoformat()


def test_a_flag_that_records_do_not_use_is_named(noc):
    _save_records(noc, between(traffic(), FIRST - HOUR, FIRST), "past.csv")
    assert "--counters is not used" in noc.run(FIRST, "--counters").err


def test_rows_of_the_future_do_not_outvote_those_of_the_present(noc):
    _past(noc)
    noc.tick(FIRST)
    ahead = between(traffic(), FIRST, FIRST + 2 * STEP).shift(freq=180 * DAY)
    noc.save(pd.concat([between(traffic(), FIRST, FIRST + STEP), ahead]), "new.csv")
    assert "new.csv" in noc.run(FIRST + STEP).err
    assert noc.listed("--status")["last_scored"] == (FIRST + STEP).isoformat()


def _run_a_day_fast(noc):
    _past(noc)
    noc.tick(FIRST)
    fast = between(traffic(), FIRST, FIRST + 2 * STEP).shift(freq=DAY)
    noc.save(fast, "fast.csv")
    noc.run(FIRST + DAY + 2 * STEP)


def test_scoring_goes_on_once_a_fast_clock_is_corrected(noc):
    _run_a_day_fast(noc)
    assert _nagios(noc, FIRST + 2 * STEP).status != 0
    noc.save(between(traffic(), FIRST + 2 * STEP, CLOSED), "right.csv")
    assert "clock went back" in noc.run(FIRST + 3 * STEP).err
    assert told(noc.tick(SPIKE + STEP) + noc.tick(CLOSED)) == SPIKED
    check = _nagios(noc, CLOSED)
    assert check.status == 0 and "data_age=0s" in check.out


def test_bins_from_a_fast_clock_are_no_sign_of_life(noc):
    _run_a_day_fast(noc)
    assert "stale-feed" in noc.run(FIRST + 6 * HOUR).out
    assert noc.tick(FIRST + DAY + 3 * STEP) == []
    assert _nagios(noc, FIRST + DAY + 3 * STEP).status == 2


@pytest.mark.parametrize("jump", [DAY, 20 * 365 * DAY])
def test_a_clock_that_is_slow_for_a_tick_costs_no_event(started, jump):
    [opened] = started.tick(SPIKE + STEP)
    started.run(SPIKE - jump)
    notices = [each for each in started.tick(CLOSED) if each["kind"] != "stale-feed"]
    assert [(each["change"], each["id"]) for each in notices] == [("closed", opened["id"])]


def test_records_from_a_fast_collector_are_not_added_to_the_real_ones(noc):
    frame = traffic()
    _save_records(noc, between(frame, FIRST - 1.2 * DAY, FIRST - HOUR), "past.csv")
    noc.run(FIRST - HOUR)
    _save_records(noc, between(frame, FIRST, FIRST + 2 * STEP), "fast.csv")
    noc.run(FIRST - HOUR + 2 * STEP)
    for now in (FIRST - 6 * STEP, SPIKE):
        since = FIRST - HOUR if now < FIRST else FIRST - 6 * STEP
        _save_records(noc, between(frame, since, now), f"{now:%H%M}.csv")
        assert noc.run(now).out == ""
    assert noc.listed("--status")["last_scored"] > (FIRST + 2 * STEP).isoformat()


def test_a_bad_cell_in_a_growing_file_is_named_once(noc):
    frame, runs = between(traffic(), FIRST - 1.1 * DAY, CLOSED), []
    frame.loc[FIRST + STEP, "pop03->pop04"] = -1
    for now in (FIRST, FIRST + 3 * STEP, SPIKE + STEP, CLOSED):
        os.utime(noc.save(frame[frame.index < now], "today.csv"), (now.timestamp(),) * 2)
        runs.append(noc.run(now + pd.Timedelta(seconds=30), "--format", "json"))
    assert [(run.status, "today.csv" in run.err) for run in runs] == [(0, n == 1) for n in range(4)]
    assert told([each for run in runs for each in _notices(run)]) == SPIKED
    assert noc.listed("--status")["rejected"] == 1


def test_a_file_that_never_reads_is_not_forever_being_written(started):
    statuses = []
    for now in (FIRST + STEP, FIRST + 2 * STEP):
        (path := started.folder / "growing.parquet").write_bytes(b"PAR1 cut short")
        os.utime(path, (now.timestamp(),) * 2)
        statuses.append(started.run(now).status)
    assert statuses == [0, 1]


def test_junk_files_are_each_named_and_skipped(noc):
    _past(noc)
    for number, now in enumerate((FIRST, SPIKE + STEP)):
        (noc.folder / f"junk{number}.csv").write_bytes(b"\0\1\2")
        noc.save(between(traffic(), FIRST, now + STEP), "new.csv")
        run = noc.run(now)
        assert run.err.count("/junk") == 1 and f"junk{number}.csv" in run.err
    assert "pop01->pop02" in run.out and len(noc.listed("--status")["problems"]) == 2


def test_files_of_one_row_show_their_step_despite_junk(noc):
    for time, _ in between(traffic(), FIRST - 5 * STEP, FIRST).iterrows():
        noc.save(between(traffic(), time, time + STEP), f"{time:%H%M}.csv")
    (noc.folder / "2141.csv").write_text("no traffic, but words\nand, more\n")
    noc.run(FIRST)
    assert len(noc.listed("--status")["problems"]) == 1
    assert noc.sql("SELECT count(*) FROM bins") == [(5,)]


def test_a_late_bin_is_named(noc):
    _past(noc)
    noc.tick(FIRST)
    for name, first, last in (("a", 0, 1), ("c", 2, 4), ("b", 1, 2)):
        noc.save(between(traffic(), FIRST + first * STEP, FIRST + last * STEP), f"{name}.csv")
        run = noc.run(FIRST + 4 * STEP)
    assert "came late" in run.err and noc.listed("--status")["rejected"] == 1


def test_a_source_that_is_gone_holds_up_no_other(started, tmp_path):
    run = started.run(SPIKE + STEP, tmp_path / "unmounted")
    assert run.status == 1 and "unmounted" in run.err and "pop01->pop02" in run.out


def test_without_its_routing_file_the_last_model_goes_on(noc, tmp_path):
    links, nodes = tmp_path / "links.csv", traffic().columns.str[:5].unique()
    text = "from,to,weight\n" + "".join(f"{a},{b},1\n" for a in nodes for b in nodes if a != b)
    links.write_text(text)
    noc.save(traffic())
    noc.flags += ["--routing", links, "--refit", "30min"]
    noc.run(FIRST)
    links.unlink()
    run = noc.run(SPIKE + STEP)
    assert run.status == 1 and "links.csv" in run.err and "pop01->pop02" in run.out
    links.write_text(text)
    assert noc.run(CLOSED).status == 0 and noc.listed("--status")["problems"] == []


@pytest.mark.parametrize("flag", ["--model", "--webhook-file"])
def test_another_file_that_is_gone_stops_no_tick(started, tmp_path, flag):
    run = started.run(SPIKE + STEP, flag, tmp_path / "gone")
    assert "gone" in run.err and "pop01->pop02" in run.out


def test_after_a_gap_of_weeks_the_last_model_goes_on(noc):
    later = 21 * DAY
    _past(noc)
    noc.tick(FIRST)
    noc.save(between(traffic(), FIRST, CLOSED).shift(freq=later), "later.csv")
    run = noc.run(CLOSED + later, "--format", "json")
    assert run.status == 0 and "last model goes on" in run.err
    assert SPIKED[0] in told(_notices(run))
    status = noc.listed("--status")
    assert status["refit_failure"] and status["last_scored"] == (CLOSED + later).isoformat()


@pytest.mark.parametrize("zero", ["0", "0h", "0d"])
def test_no_delay_in_any_unit(started, zero):
    assert told(started.tick(SPIKE + STEP, "--delay", zero)) == SPIKED[:1]


def test_a_killed_catch_up_keeps_what_it_has_done(noc, monkeypatch):
    frame, read, reader = traffic(), [], intake.read_bits
    for hour in pd.date_range(end=FIRST - 4 * HOUR, periods=8, freq=4 * HOUR):
        noc.save(between(frame, hour, hour + 4 * HOUR), f"{hour:%d%H}.parquet")

    def mortal(names, *arguments, **options):
        read.extend(names)
        if len(read) == 6:
            raise SystemExit(9)
        return reader(names, *arguments, **options)

    monkeypatch.setattr(intake, "read_bits", mortal)
    monkeypatch.setattr(files, "BATCH", 2)
    monkeypatch.setattr(state, "COMMIT_SECONDS", 0)
    assert noc.run(FIRST).status == 9 and _nagios(noc, FIRST).status == 3
    assert noc.tick(FIRST) == [] and len(read) == 6 + 4
    assert noc.listed("--status")["learning"] is None


def test_the_queue_of_a_removed_webhook_is_dropped(started, monkeypatch):
    with services.serving(lambda _: (500, "")) as url:
        monkeypatch.setenv("TMANOM_WEBHOOK_URL", url)
        started.run(SPIKE + STEP)
    monkeypatch.delenv("TMANOM_WEBHOOK_URL")
    assert "webhook, which is no longer set" in started.run(SPIKE + 2 * STEP).err
    assert started.listed("--status")["undelivered"] == {}


def test_a_status_check_answers_while_a_tick_waits_for_a_slow_webhook(started, monkeypatch):
    seen, within, over = [], web._within, threading.Event()

    def dribble(request):
        with open_store(started.state, write=False) as held:
            seen.append(held.value("SELECT count(*) FROM outbox WHERE sink = 'webhook'"))
        while not over.wait(0.01):
            request.wfile.write(b"H")

    monkeypatch.setattr("tmanom.monitor.state.opening.WAIT_SECONDS", 0)
    monkeypatch.setattr(web, "_within", lambda seconds, work: within(seconds / 10, work))
    with services.serving(dribble) as url:
        monkeypatch.setenv("TMANOM_WEBHOOK_URL", url)
        run = started.run(SPIKE + STEP)
        over.set()
    assert "did not answer in time" in run.err and seen == [1]


def test_a_slow_sink_gets_the_rest_later(started, monkeypatch):
    monkeypatch.setattr("tmanom.monitor.status.MAX_SINK_SECONDS", -1)
    assert "is slow" in started.run(SPIKE + STEP).err
    monkeypatch.setattr("tmanom.monitor.status.MAX_SINK_SECONDS", 20)
    assert told(started.tick(SPIKE + STEP)) == SPIKED[:1]


def test_a_status_check_reads_the_last_commit_while_a_tick_writes(started, monkeypatch):
    started.tick(SPIKE)
    monkeypatch.setattr("tmanom.monitor.state.opening.WAIT_SECONDS", 0)
    with open_store(started.state, write=True) as held:
        held.sql("DELETE FROM facts")
        held.set_cached("large", bytes(20 << 20))
        assert _nagios(started, SPIKE).status == 0


def test_nothing_is_ok_unless_recent_bins_were_scored(started, tmp_path):
    def verdicts(now):
        started.run(now, "--textfile", tmp_path / "tm.prom")
        status = started.run(now, "--status", "--format", "json")
        is_scoring = 'tmanom_scoring{monitor="tm"} 1' in (tmp_path / "tm.prom").read_text()
        return _nagios(started, now).status, json.loads(status.out)["scoring"], is_scoring

    started.flags += ["--exclude", f"{FIRST + STEP:%FT%R}/1d", "--accept-changes"]
    assert verdicts(FIRST) == (3, False, False)
    assert verdicts(FIRST + STEP) == (0, True, True)
    assert verdicts(FIRST + HOUR) == (3, False, False)


def test_a_tick_that_fails_shows_in_the_status_at_once(started, monkeypatch):
    started.tick(FIRST + STEP)

    def fail(*_, **__):
        raise InputError("a fault that no part of the tick expects.")

    monkeypatch.setattr("tmanom.monitor.tick.pull", fail)
    assert started.run(FIRST + 2 * STEP).status == 1
    assert _nagios(started, FIRST + 2 * STEP).status == 3


def _prometheus(frame, mood):
    """A mock, since the real server gives neither partial replies nor a chosen +Inf."""

    def answer(request):
        start, end = (float(request.params[name][0]) for name in ("start", "end"))
        times = frame.index.as_unit("s").asi8 + 300
        rows = frame[(times >= start) & (times <= end)] * (0.5 if mood else 1)
        if "count_over_time" in request.params["query"][0]:
            rows = pd.DataFrame(5, rows.index, rows.columns)
        result = [
            {
                "metric": dict(zip(("origin", "destination"), flow.split("->"), strict=True)),
                "values": [
                    [time.timestamp() + 300, f"{rate}".replace("inf", "+Inf")]
                    for time, rate in rates.items()
                ],
            }
            for flow, rates in rows.items()
        ]
        reply = {"status": "success", "data": {"resultType": "matrix", "result": result}}
        return 200, json.dumps(reply | mood)

    return services.serving(answer)


@pytest.mark.parametrize("partial", [{"isPartial": True}, {"warnings": ["store Unavailable"]}])
def test_a_partial_reply_is_asked_for_again(noc, partial):
    mood = {}
    noc.flags += ["--query", "rate(bits[5m])", "--history", "1d"]
    with _prometheus(traffic(), mood) as noc.source:
        noc.tick(FIRST)
        mood |= partial
        run = noc.run(FIRST + 3 * STEP)
        assert (run.status, run.out) == (1, "") and "partial" in run.err
        assert _nagios(noc, FIRST + 3 * STEP).status == 3
        mood.clear()
        assert told(noc.tick(CLOSED)) == SPIKED
    assert noc.listed("--status")["scored_since"] == FIRST.isoformat()


def test_an_infinite_sample_is_missing(noc):
    frame = traffic()
    frame.loc[FIRST + STEP, "pop03->pop04"] = float("inf")
    noc.flags += ["--query", "rate(bits[5m])", "--history", "1d"]
    with _prometheus(frame, {}) as noc.source:
        noc.tick(FIRST)
        run = noc.run(FIRST + 2 * STEP)
        assert run.status == 0 and "pop03" in run.err
        assert told(noc.tick(CLOSED)) == SPIKED
    assert noc.listed("--status")["rejected"] == 1


def _with_link_loads(noc, tmp_path):
    """A full mesh, so that each link carries one flow. Return the file of loads."""
    links, loads = tmp_path / "links.csv", tmp_path / "loads.parquet"
    frame = traffic()
    ends = [name.split("->") for name in frame.columns]
    links.write_text("from,to,weight\n" + "".join(f"{a},{b},1\n" for a, b in ends if a != b))
    polled = frame * np.random.default_rng(0).uniform(0.7, 1.3, frame.shape)
    polled.loc[:, [a != b for a, b in ends]].to_parquet(loads)
    noc.flags += ["--routing", links, "--link-loads", loads, "--views", "estimated"]
    return noc.save(frame[frame.index < CLOSED]), loads


def test_link_loads_are_read_for_every_scored_bin(noc, tmp_path):
    source, _ = _with_link_loads(noc, tmp_path)
    noc.ticks(FIRST, SPIKE - STEP)
    score = noc.listed("--status")["score"]
    noc.cli("detect", source, "--since", FIRST, "--scores", tmp_path / "q.parquet", *noc.flags)
    scores = pd.read_parquet(tmp_path / "q.parquet").set_index("timestamp")["score"]
    assert score == pytest.approx(scores[SPIKE - 2 * STEP], rel=1e-4)


@pytest.mark.parametrize(("until", "status"), [(FIRST, 0), (SPIKE, 0), (None, 1)])
def test_late_or_unreadable_link_loads_hold_nothing_up(noc, tmp_path, until, status):
    _, loads = _with_link_loads(noc, tmp_path)
    noc.tick(FIRST)
    if until is None:
        loads.write_text("\0 core dump")
        noc.sql("DELETE FROM cache")  # not even a fit
    else:
        between(pd.read_parquet(loads), FIRST - 9 * DAY, until).to_parquet(loads)
    run = noc.run(SPIKE + STEP)
    assert run.status == status and "loads.parquet" in run.err and "pop01->pop02" in run.out


def test_an_unreadable_subfolder_is_named_and_skipped(noc, monkeypatch):
    (locked := noc.folder / "locked").mkdir()
    noc.save(traffic())
    listdir = os.listdir

    def refusing(folder):  # a mode would not stop root
        if str(folder) == str(locked):
            raise PermissionError(13, "Permission denied")
        return listdir(folder)

    monkeypatch.setattr(os, "listdir", refusing)
    assert f"{locked}: Permission denied" in noc.run(FIRST).err
    run = noc.run(SPIKE + STEP)
    assert run.status == 1 and "pop01->pop02" in run.out
    assert str(locked) in noc.listed("--status")["problems"][0]
    assert noc.cli("inspect", noc.folder).status == 1
