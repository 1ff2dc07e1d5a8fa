import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tpuml.ranking.formats.downloading import SPLITS


def archive(members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (tarfile.SYMTYPE, "elsewhere") if content is None else (tarfile.REGTYPE, "")
            member.size = len(content or b"")
            tar.addfile(member, io.BytesIO(content or b""))
    return data.getvalue()


class Mirror(BaseHTTPRequestHandler):
    """Hangs up after `server.allowance` bytes in all."""

    def do_GET(self):
        server, start = self.server, int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append((self.path, start))
        if self.path not in server.files:
            return self.send_error(404)
        content = server.files[self.path][start * server.ranges :]
        self.send_response(206 if start and server.ranges else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        sent = content[: server.allowance]
        server.allowance -= len(sent)
        self.wfile.write(sent)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        members = {split: {f"npz/layout/xla/random/{split}/a.b.npz": split.encode() * 999} for split in SPLITS}
        server.files = {f"/npz_layout_xla_random_{split}.tar": archive(members[split]) for split in SPLITS}
        server.files["/eval_indices/xla_random.json"] = b"{}"
        server.asked, server.allowance, server.ranges = [], 10**9, True
        server.flags = "--url", f"http://127.0.0.1:{server.server_port}/", "--collection", "layout:xla:random"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def listing(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_continues_where_it_stopped(tpuml, server, tmp_path, ranges):
    server.allowance = len(server.files["/npz_layout_xla_random_train.tar"]) + 3000
    assert "again to continue" in tpuml("rank", "download", "--out", tmp_path, *server.flags, status=2)
    assert not (tmp_path / "npz/layout/xla/random/valid").exists()
    server.asked, server.allowance, server.ranges = [], 10**9, ranges
    assert tpuml("rank", "download", "--out", tmp_path, *server.flags, "--json")[0]["graphs"] == 3
    assert server.asked[0] == ("/npz_layout_xla_random_valid.tar", 3000)
    graphs = {f"npz/layout/xla/random/{split}/a.b.npz": split.encode() * 999 for split in SPLITS}
    assert listing(tmp_path) == {**graphs, "eval_indices/xla_random.json": b"{}"}


def test_nothing_is_unpacked_outside_its_folder(tpuml, server, tmp_path):
    odd = {"../../../../../up.npz": b"1", f"{tmp_path}/absolute.npz": b"2", "link.npz": None, "run.sh": b"3"}
    server.files["/npz_layout_xla_random_test.tar"] = archive(odd)
    tpuml("rank", "download", "--out", tmp_path / "data", *server.flags)
    found = [name for name in listing(tmp_path) if not name.endswith(("a.b.npz", ".json"))]
    assert sorted(found) == [f"data/npz/layout/xla/random/test/{name}.npz" for name in ("absolute", "up")]


def test_a_missing_or_false_archive_is_named(tpuml, server, tmp_path):
    server.files["/npz_layout_xla_random_train.tar"] = b"<html>Please log in</html>"
    assert "train.tar: is not a whole tar file" in tpuml("rank", "download", "--out", tmp_path, *server.flags, status=2)
    server.files.clear()
    assert "train.tar: the server answered 404" in tpuml("rank", "download", "--out", tmp_path, *server.flags, status=2)
    assert not listing(tmp_path)
