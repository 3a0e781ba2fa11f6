import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from seqviz import InputError
from seqviz.data.corpora.sentiment import IMDB, SST2
from seqviz.data.downloads import Download

CONTENT = b"some corpus " * 20_000
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"/cut": CONTENT[:1000], "/other": CONTENT.upper()}.get(self.path, CONTENT))

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running, f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_download_reports_progress_and_is_kept(server, tmp_path):
    told = []
    path = Download("a/b.txt", f"{server[1]}/whole", CHECKSUM).fetch(tmp_path, lambda _, done: told.append(done))
    assert path.read_bytes() == CONTENT
    assert told == sorted(told) and told[0] < 1 and told[-1] == 1


@pytest.mark.parametrize(("route", "cause"), [("cut", "whole file"), ("other", "checksum"), ("missing", "server")])
def test_a_bad_download_leaves_nothing_and_says_what_to_put_where(server, tmp_path, route, cause):
    with pytest.raises(InputError, match=cause) as error:
        Download("b.txt", f"{server[1]}/{route}", CHECKSUM).fetch(tmp_path)
    assert f"save {server[1]}/{route} as {tmp_path / 'b.txt'}" in str(error.value)
    assert list(tmp_path.iterdir()) == []


def test_with_no_connection_only_a_file_that_is_there_works(server, tmp_path):
    server[0].shutdown()
    server[0].server_close()
    download = Download("b.txt", f"{server[1]}/whole", CHECKSUM)
    with pytest.raises(InputError, match="could not be reached"):
        download.fetch(tmp_path)
    (tmp_path / "b.txt").write_text("my own copy")
    assert download.fetch(tmp_path).read_text() == "my own copy"


def test_imdb_skips_what_is_not_a_labelled_review(tmp_path):
    names = [f"{part}/{label}/{n}_1.txt" for part in ("train", "test") for label in ("pos", "neg") for n in range(5)]
    with tarfile.open(tmp_path / IMDB.downloads[0].file, "w:gz") as archive:
        for name in [*names, "train/unsup/0_0.txt", "train/urls_pos.txt", "train/labeledBow.feat", "README"]:
            member, content = tarfile.TarInfo(f"aclImdb/{name}"), f"{name}<br />more".encode()
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    corpus = IMDB.load(tmp_path)
    assert [len(rows) for rows in (corpus.train, corpus.validation, corpus.test)] == [8, 2, 10]
    assert corpus.test.iloc[-1].tolist() == ["test/pos/4_1.txt<br />more", "positive"]


@pytest.mark.parametrize("source", [IMDB, SST2], ids=["imdb", "sst2"])
def test_a_damaged_archive_is_named(source, tmp_path):
    (tmp_path / source.downloads[0].file).write_bytes(b"<html>not found</html>")
    with pytest.raises(InputError, match=f"{source.downloads[0].file}.*Delete it"):
        source.load(tmp_path)


def test_sst2_has_its_published_sizes(corpora):
    corpus = SST2.load(corpora("sst2"))
    assert (len(corpus.validation), len(corpus.test)) == (872, 1821)
    assert not corpus.train["text"].str.contains(r"-LRB-|\w n't").any()
