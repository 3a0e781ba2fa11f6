"""Files stay whole, and can be replaced and deleted, while others read them."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqviz import paths
from seqviz.errors import InputError

pytestmark = pytest.mark.platform


def test_readers_see_only_whole_files_and_do_not_stop_the_writer(tmp_path):
    file, versions, done = tmp_path / "status.json", [bytes([n]) * 50_000 for n in range(60)], threading.Event()
    paths.write_whole(file, versions[0])

    def read():
        seen = set()
        while not done.wait(0.001):
            seen.add(paths.read_whole(file))
        return seen

    with ThreadPoolExecutor() as threads:
        readers = [threads.submit(read) for _ in range(3)]
        try:
            for version in versions:
                paths.write_whole(file, version)
        finally:
            done.set()
    assert all(reader.result() <= set(versions) for reader in readers)
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == versions[-1]


@pytest.mark.parametrize("doomed", ["run", "run/plan.json"])
def test_deleting_waits_for_a_reader(tmp_path, doomed):
    paths.write_whole(file := tmp_path / "run" / "plan.json", b"{}")
    closer = threading.Timer(0.2, file.open("rb").close)
    closer.start()
    paths.remove(tmp_path / doomed)
    paths.remove(tmp_path / doomed)
    closer.join()
    assert not (tmp_path / doomed).exists()


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows keeps an open file from being replaced")
def test_a_file_that_another_program_keeps_open_is_named_and_left_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "PATIENCE", 0.05)
    paths.write_whole(file := tmp_path / "results.csv", b"old")
    with file.open("rb"):
        for change in (lambda: paths.write_whole(file, b"new"), lambda: paths.remove(file)):
            with pytest.raises(InputError, match=r"results\.csv.*another program has it open"):
                change()
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == b"old"


def test_a_home_that_is_deep_and_not_ascii_works(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQVIZ_HOME", str(tmp_path.joinpath(*["Zoë 数据 " + "x" * 50] * 5)))
    paths.write_whole(file := paths.home() / "runs" / "a" / "plan.json", b"{}")
    assert list(paths.home().glob("runs/*/plan.json")) == [file] and paths.read_whole(file) == b"{}"
    paths.remove(file.parent)
    assert not list(paths.home().glob("runs/*"))
