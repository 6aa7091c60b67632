"""Progress where standard error is not a terminal, on a clock that the tests move."""

import multiprocessing
import sys
from types import SimpleNamespace

import pytest
from support import flat, toy

import cobaya_fisherbias as fb
from cobaya_fisherbias import parallel as workers
from cobaya_fisherbias.parallel import parallel_map
from cobaya_fisherbias.progress import Reporter, progress, reporting_to


@pytest.fixture
def clock():
    clock = SimpleNamespace(now=0)
    with reporting_to(Reporter(lambda: clock.now, interval=10)):
        yield clock


def work(clock, label, items):
    """One second an item."""
    with progress(label, items) as bar:
        for _ in range(items):
            clock.now += 1
            bar.update()
    assert bar.n == items


def test_a_long_step_writes_a_plain_line_now_and_then(clock, capsys):
    work(clock, "CAMB", 25)
    assert capsys.readouterr() == (
        "",
        "fisherbias: CAMB 10/25 (0:00:10 elapsed)\nfisherbias: CAMB 20/25 (0:00:20 elapsed)\n",
    )


def test_short_steps_add_up_to_long_work(clock, capsys):
    for _ in range(8):
        work(clock, "CAMB", 3)
    assert capsys.readouterr().err.splitlines() == [
        "fisherbias: CAMB 1/3 (0:00:10 elapsed)",
        "fisherbias: CAMB 2/3 (0:00:20 elapsed)",
    ]


def test_short_jobs_with_pauses_between_them_write_nothing(clock, capsys):
    for _ in range(5):
        work(clock, "CAMB", 9)
        clock.now += 60
    assert capsys.readouterr() == ("", "")


def test_steps_without_a_label_speak_for_the_one_around_them(clock, capsys):
    with progress("Fit"):
        work(clock, None, 10)
    work(clock, None, 10)
    assert capsys.readouterr().err == "fisherbias: Fit 0 (0:00:10 elapsed)\nfisherbias: Working (0:00:20 elapsed)\n"


def test_a_terminal_gets_bars_and_no_lines(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for _ in range(8):
        work(clock, "CAMB", 3)
    shown = capsys.readouterr().err
    assert "\rCAMB:" in shown
    assert "fisherbias" not in shown


def test_only_the_main_process_writes_and_it_does_so_while_it_waits(monkeypatch, capfd):
    heard = multiprocessing.get_context("fork").Event()

    class Listener(Reporter):
        def report_if_due(self):
            super().report_if_due()
            if multiprocessing.parent_process() is None:
                heard.set()

    def task(item):
        with progress("Inner") as bar:
            bar.update()
        return heard.wait(60) and item

    monkeypatch.setenv("FISHERBIAS_WORKERS", "2")
    monkeypatch.setattr(workers, "_WAIT", 0.01)
    with reporting_to(Listener(interval=0)):
        assert parallel_map(task, [1, 2, 3], "Outer") == [1, 2, 3]
    shown = capfd.readouterr().err
    assert shown.startswith("fisherbias: Outer 0/3")
    assert "Inner" not in shown


def test_a_slow_likelihood_shows_progress_in_a_fit(clock, capsys):
    def slow(x):
        clock.now += 4
        return [x, x**2]

    fb.fit(toy(slow, [2.0, 4.0], {"x": flat(1)}))
    printed = capsys.readouterr()
    assert not printed.out
    assert printed.err.count("fisherbias: Fit") >= 2
