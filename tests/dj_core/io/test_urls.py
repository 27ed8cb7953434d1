"""HTTP, Hugging Face and S3, against servers on loopback."""

import gzip
import io
import json
import os
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dj_core import DjError, Settings, UsageError
from dj_core.io import sources
from dj_core.io.remote import Store
from tests.support.formats import convert, jsonl, read, saved
from tests.support.shards import members_of, numbered, packed

pytestmark = pytest.mark.xdist_group("urls")

ROWS = [{"text": random.Random(n).randbytes(500).hex()} for n in range(1500)]
pq.write_table(pa.Table.from_pylist(ROWS), PARQUET := io.BytesIO(), 100)
FILES = {
    "a.jsonl": jsonl(ROWS),
    "a.jsonl.gz": gzip.compress(jsonl(ROWS), 1),
    "a.parquet": PARQUET.getvalue(),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server = self.server
        server.seen.append((self.path, self.headers))
        data, kind = server.files.get(self.path.partition("?")[0][1:]), server.kind
        if data is None or (kind == "busy" and len(server.seen) % 2):
            return self.answer(404 if data is None else 503, b"")
        if kind == "chunked":
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
            return self.answer(200, body, {"Transfer-Encoding": "chunked"})
        if kind == "no ranges" or "Range" not in self.headers:
            return self.answer(200, data)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start, stop = int(first), min(int(last or len(data)) + 1, len(data))
        headers = {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
        cut = {"drops": 300_000, "dies": max(400_000 - start, 0)}.get(kind)
        return self.answer(206, data[start:stop], headers, cut)

    do_HEAD = do_GET

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def answer(self, status, body, headers=(), cut=None):
        self.send_response(status)
        length = {} if "Transfer-Encoding" in headers else {"Content-Length": len(body)}
        for name, value in {"ETag": self.server.version, **length, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:cut])
        self.close_connection = cut is not None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.kind, server.seen, server.version = dict(FILES), "ranges", [], '"1"'
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *arguments: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kind", ["ranges", "no ranges", "chunked", "busy", "drops"])
def test_any_http_server_gives_the_rows(web, kind, name):
    web.kind = kind
    found = read(f"{web.url}/{name}?signature=1", 400_000)
    assert (found.rows, found.errors) == (ROWS, {})
    assert len(web.seen) < (8 if kind in ("no ranges", "chunked") else 60)


@pytest.mark.parametrize("name", FILES)
def test_a_connection_that_stays_lost_stops_the_run_and_is_not_taken_for_damage(
    web, name, monkeypatch
):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    web.kind = "dies"
    with pytest.raises(DjError, match="cannot read http"):
        read(f"{web.url}/{name}")


def test_a_pattern_over_the_links_of_an_index_page(web):
    pytest.importorskip("aiohttp")
    web.files["d/"] = web.files["d"] = b'<a href="/d/a.jsonl">a</a> <a href="/d/b.txt">b</a>'
    web.files["d/a.jsonl"] = FILES["a.jsonl"]
    assert read(f"{web.url}/d/*.jsonl").rows == ROWS


def test_an_http_file_that_is_missing_or_changes(web):
    with pytest.raises(UsageError, match="does not exist"):
        read(f"{web.url}/gone.jsonl")
    [entry] = sources.list_path(f"{web.url}/a.jsonl", Settings()).entries
    sources.refuse_if_changed(entry, Settings())
    with Store(entry.name, {}).open() as file:
        file.read(10)
        web.version = '"2"'
        file.seek(1_400_000)
        with pytest.raises(DjError, match="changed"):
            file.read(10)
    with pytest.raises(DjError, match="changed"):
        sources.refuse_if_changed(entry, Settings())


def test_a_hugging_face_file_has_a_version_that_one_request_checks(web):
    pytest.importorskip("huggingface_hub")

    def publish(version):
        files = json.dumps([{"type": "file", "path": "a.jsonl", "size": 9, "oid": version}])
        web.files["api/datasets/o/d"] = b'{"id": "o/d"}'
        for path in ("tree/main", "paths-info/main"):
            web.files[f"api/datasets/o/d/{path}"] = files.encode()

    publish("one")
    web.kind = "no ranges"
    settings = Settings(storage_options={"endpoint": web.url, "token": False})
    for url in ("hf://datasets/o/d", "hf://datasets/o/d/a.jsonl"):
        [entry] = sources.list_path(url, settings).entries
        assert entry == ("hf://datasets/o/d/a.jsonl", 9, "one")
    web.seen.clear()
    sources.refuse_if_changed(entry, settings)
    assert len(web.seen) == 1
    publish("two")
    with pytest.raises(DjError, match="changed"):
        sources.refuse_if_changed(entry, settings)


@pytest.fixture(scope="module")
def s3():
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            patch.setenv(f"AWS_{name}", "testing")
        for name in ("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"):
            patch.setenv(f"AWS_{name}", os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("no_proxy", "127.0.0.1")
        server.start()
        options = {"endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
        # Should a test's own options not arrive, its requests still stay on loopback.
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
        fs = s3fs.S3FileSystem(use_listings_cache=False, **options)
        fs.mkdir("urls")
        fs.options = options
        yield fs
        server.stop()


def test_a_compressed_object_is_fetched_in_few_requests(s3, monkeypatch):
    import s3fs

    s3.pipe("urls/big.jsonl.gz", gzip.compress(jsonl(ROWS * 8), 0))
    ranges, fetch = [], s3fs.S3File._fetch_range
    monkeypatch.setattr(s3fs.S3File, "_fetch_range", lambda *a: ranges.append(a) or fetch(*a))
    assert read("s3://urls/big.jsonl.gz", storage_options=s3.options).rows == ROWS * 8
    assert len(ranges) < 12


def test_the_check_of_the_output_needs_good_credentials_and_leaves_nothing(s3, monkeypatch):
    store = Store("s3://urls/check", s3.options)
    store.check_writable()
    assert s3.find("urls/check") == s3.list_multipart_uploads("urls") == []
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(UsageError, match="credentials"):
        store.check_writable()


def test_the_check_of_another_store_leaves_nothing():
    os.mkdir("there")
    Store(f"local://{os.getcwd()}/there/new/deeper", {}).check_writable()
    assert os.listdir("there") == []


@pytest.mark.parametrize("scope", ["s3", "s3://urls"])
def test_each_url_gets_its_own_options(s3, web, scope):
    options = {scope: s3.options, "s3://urls-2": {"anon": True}, "http": {"headers": {"X-A": "b"}}}
    convert(f"{web.url}/a.jsonl", "s3://urls/own/res.jsonl", storage_options=options)
    assert s3.cat("urls/own/res.jsonl") == FILES["a.jsonl"]
    assert {headers["X-A"] for _, headers in web.seen} == {"b"}
    assert read(f"{web.url}/a.jsonl", storage_options=s3.options).rows == ROWS


@pytest.mark.parametrize("marker", ["_INCOMPLETE-task-1", "k=v/a.jsonl.INCOMPLETE"])
def test_partitions_and_markers_on_an_object_store(s3, marker):
    s3.pipe("urls/hive/k=v/a.jsonl", jsonl(ROWS[:1]))
    assert read("s3://urls/hive", storage_options=s3.options).rows == [{**ROWS[0], "k": "v"}]
    s3.pipe(f"urls/hive/{marker}", b"")
    for path in ("", "/k=v", "/*/*.jsonl", "/k=v/a.json?", "/k=v/a.jsonl"):
        with pytest.raises(UsageError, match="incomplete"):
            read(f"s3://urls/hive{path}", storage_options=s3.options)
    s3.rm("urls/hive", recursive=True)


@pytest.mark.parametrize(
    "options",
    [
        {"s3_additional_kwargs": {"SSEKMSKeyId": "alias/data", "BucketKeyEnabled": True}},
        {"token": "anon"},
        {"gs": {"token": "/etc/account.json"}, "sftp": {"key_filename": "id_rsa"}},
    ],
)
def test_options_that_hold_no_secret_are_taken(options):
    assert read(saved("a.jsonl", "{}"), storage_options=options).rows == [{}]


@pytest.mark.parametrize(
    "options",
    [
        {"token": "hf_abc"},
        {"s3": {"key": "AKIA"}},
        {"aws_access_key_id": "A"},
        {"SSECustomerKey": "k"},
    ],
)
def test_secrets_are_still_refused(options):
    with pytest.raises(UsageError, match="credentials"):
        convert("a.jsonl", "res.jsonl", storage_options=options)


@pytest.mark.parametrize("kind", ["ranges", "no ranges", "drops"])
def test_a_range_of_shards_over_http(web, kind):
    web.kind = kind
    web.files = {f"{n:02}.tar": packed(numbered(100, 100 * n)) for n in range(2)}
    convert(f"{web.url}/{{00..01}}.tar?signature=1", "res.tar", np=2)
    assert members_of("res.tar") == list(numbered(200).items())
    with pytest.raises(UsageError, match=r"/02\.tar does not exist"):
        read(f"{web.url}/{{00..99}}.tar")
