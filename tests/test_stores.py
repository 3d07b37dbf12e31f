"""s3:// addresses, against SeaweedFS on 127.0.0.1."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time

import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from conftest import EXAMPLES, ROOT, TEXTS, run
from test_batch import local_cluster

import comity
from comity.batch.job import Job
from comity.batch.shards import score_shards
from comity.batch.streaming import score_stream
from comity.files.formats import ReadOptions
from comity.files.locations import find_files
from comity.files.reading import read_whole
from comity.files.writing import write_table

PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A client of the server, which has one bucket and checks signatures."""
    weed = shutil.which("weed", path=f"{ROOT / '.venv/seaweedfs/bin'}{os.pathsep}{os.environ['PATH']}")
    if not weed:
        pytest.skip("SeaweedFS's `weed` is not on the PATH; .ci/run installs it")
    folder = tmp_path_factory.mktemp("store")
    with contextlib.ExitStack() as stack:
        ports = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in PORTS}
    keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    users = {"identities": [{"name": "test", "credentials": [keys], "actions": ["Admin"]}]}
    (folder / "users.json").write_text(json.dumps(users))
    options = ports | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": folder,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "volume.minFreeSpace": 0,
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
    }
    command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            deadline = time.monotonic() + 60
            while not is_listening(ports["s3.port"]):
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.1)
            address = f"http://127.0.0.1:{ports['s3.port']}"
            patch.setenv("AWS_ENDPOINT_URL", address)
            client = pyarrow.fs.S3FileSystem(endpoint_override=address, allow_bucket_creation=True)
            client.create_dir("forum")
            yield client
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def put(store, key, content):
    with store.open_output_stream(f"forum/{key}") as file:
        file.write(content)


def get(store, key):
    return store.open_input_file(f"forum/{key}").read()


@pytest.mark.parametrize("name", ["a b.csv", "a.jsonl.zst", "a.csv.zip", "a.parquet", "a.feather", "a.xlsx"])
def test_a_store_gives_what_a_disk_gives(store, tmp_path, model, name):
    for place in (f"{tmp_path}/", "s3://forum/same/"):
        write_table(pyarrow.table({"text": TEXTS}), place + name)
        score_stream([place + name], f"{place}{name}.parquet", Job(model=model))
    expected = pq.read_table(tmp_path / f"{name}.parquet")
    assert (pq.read_table(f"forum/same/{name}.parquet", filesystem=store), len(expected)) == (expected, len(TEXTS))


def test_folders_and_globs(store):
    for name in ("a.csv", "deep/b.csv", "deep/er/c.csv", "deep/notes.md"):
        put(store, f"tree/{name}", b"text\nhello\n")
    for pattern, names in {
        "": ["a.csv", "deep/b.csv", "deep/er/c.csv"],
        "/*.csv": ["a.csv"],
        "/**/*.csv": ["a.csv", "deep/b.csv", "deep/er/c.csv"],
        "/de*": ["deep/b.csv", "deep/er/c.csv"],
        "/deep/*.md": ["notes.md"],
    }.items():
        assert [source.name for source in find_files([f"s3://forum/tree{pattern}"])[0]] == names
    with pytest.raises(comity.DataError, match="no file s3://forum/tre"):
        find_files(["s3://forum/tre"])


def test_a_folder_job_runs_on_a_cluster_and_resumes(store, tmp_path, model):
    for name in ("a.csv", "deep/b.csv"):
        put(store, f"in/{name}", EXAMPLES.read_bytes())
    with local_cluster(n_workers=1) as cluster:
        run("score", "s3://forum/in", "-o", "s3://forum/out/", "--cluster", cluster.scheduler_address, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
    score_stream([EXAMPLES], str(tmp_path / "local.csv"), Job(model=model))
    assert get(store, "out/deep/b.csv") == (tmp_path / "local.csv").read_bytes()
    put(store, "in/a.csv", EXAMPLES.read_bytes().swapcase())
    counts = score_shards(["s3://forum/in"], "s3://forum/out/", Job(model=model)).counts
    assert (counts["scored"], counts["reused"]) == (1, 1)


def test_a_failed_job_leaves_the_old_object_and_inputs_are_safe(store, model):
    put(store, "bad.csv", b"id,text\n" + b"1,fine\n" * 400_000 + b"2,one,two\n")
    put(store, "old.csv", b"old")
    with pytest.raises(comity.DataError, match="line 400002"):
        score_stream(["s3://forum/bad.csv"], "s3://forum/old.csv", Job(model=model))
    with pytest.raises(comity.SettingsError, match="one of the inputs"):
        score_stream(["s3://forum/old.csv"], "s3://forum/old.csv", Job(model=model))
    assert get(store, "old.csv") == b"old"


def test_training_reads_and_saves_there(store, tmp_path):
    put(store, "labels.csv", EXAMPLES.read_bytes())
    run("train", "s3://forum/labels.csv", "--learner", "bayes", "-o", "s3://forum/m.comity", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "m.comity").write_bytes(get(store, "m.comity"))
    assert comity.load(tmp_path / "m.comity").labels == ["ok", "rude"]


def test_a_wrong_key_is_named(store):
    environment = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "ACCESS_DENIED" in run("score", "s3://forum/labels.csv", env=environment, fails=True).stderr


@pytest.mark.parametrize("address", ["abfs://forum/a.csv", "s3:///a.csv"])
def test_a_wrong_address_never_becomes_a_local_folder(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(comity.SettingsError, match="starts with s3://"):
        write_table(read_whole([EXAMPLES], ReadOptions()).table, address)
    assert list(tmp_path.iterdir()) == []


def test_a_model_in_a_store_is_replaced_as_carefully_as_one_on_a_disk(store, tmp_path):
    live, corrections = "s3://forum/live.comity", tmp_path / "corrections.csv"
    corrections.write_text("text,toxicity\nuninstall the game,1\nthis boss is killing me,0\n")
    comity.load(block=["pineapple"]).save(live)
    before = comity.load(live).fingerprint
    run("train", corrections, "--start-from", "default", "--output", live)
    assert comity.load(live).fingerprint != before
    assert comity.load(live).check("pineapple").flagged
    run("rollback", live)
    assert comity.load(live).fingerprint == before
    with pytest.raises(comity.WorseModelError):
        comity.train(EXAMPLES, start_from="default", output=live)
