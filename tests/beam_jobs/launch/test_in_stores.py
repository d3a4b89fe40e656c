"""Whole builds and reads, from and to real stores."""

import json
import os

import numpy as np
import pytest

from beam_jobs import BuildError, Recipe, build
from beam_jobs.steps.publish import publish
from readers import io as storage
from readers import open_dataset
from tests import servers
from tests.building import assemble_all, plan_all, quick_build, start_job
from tests.files import class_folders, environment, manifest_of, shard_hashes, shardwright

s3 = pytest.mark.object_store

RECIPE = """
[source]
pattern = "{label}_{_}.wav"
exclude = ["0_*_1*", "0_*_2*"]
[balance]
strategy = "oversample"
[augment]
ops = [{ op = "gain", db = [-6, 6] }, { op = "shift" }]
"""


@pytest.fixture(scope="module")
def store():
    with servers.running("object_store") as exported:
        yield exported


@pytest.fixture(scope="module")
def fsdd(store, shared_data, tmp_path_factory):
    """The URL of its 3,000 files, the flags of a recipe, and a local build."""
    home, source = tmp_path_factory.mktemp("fsdd"), shared_data / "fsdd/recordings"
    (home / "recipe.toml").write_text(RECIPE)
    quick_build(source, home / "local", Recipe.from_toml(home / "recipe.toml"))
    flags = ["--recipe", home / "recipe.toml", "--workers=2"]
    return servers.upload(source, servers.new_url()), flags, home / "local"


@pytest.fixture(scope="module")
def counted(store, fsdd):
    """A build with TFT that has its credentials from flags alone, and the requests it made."""
    (source, flags, _), out = fsdd, servers.new_url()
    with servers.proxied() as proxy:
        env = {k: v for k, v in environment().items() if not k.endswith(("_KEY_ID", "_ACCESS_KEY"))}
        done = shardwright(
            *("build", source, out, *flags, "--verbose", f"--s3_endpoint_url={proxy.url}"),
            *("--s3_access_key_id", store["AWS_ACCESS_KEY_ID"]),
            f"--s3_secret_access_key={store['AWS_SECRET_ACCESS_KEY']}",
            env=env,
            timeout=900,
        )
    assert done.returncode == 0, done.stderr
    return out, proxy, done


@s3
def test_s3_to_s3_has_the_local_bytes_for_one_request_a_file(fsdd, counted, tmp_path):
    (source, _, local), (out, proxy, _) = fsdd, counted
    assert shard_hashes(servers.download(out, tmp_path)) == shard_hashes(local) != {}
    assert not (tmp_path / ".work").exists()
    inputs = manifest_of(tmp_path)["inputs"]
    assert inputs["found"] == 3000
    assert inputs["kept"] <= proxy.count("GET", ".wav") <= inputs["kept"] + 50
    assert len(proxy.seen) < inputs["kept"] + 200
    assert proxy.count("GET", "continuation-token") >= 2
    assert proxy.connections < len(proxy.seen) / 10
    assert not any(source[4:] in seen.path for seen in proxy.seen if seen.method in ("PUT", "POST"))


@s3
def test_credentials_reach_no_file_and_no_log(store, counted, tmp_path):
    out, _, done = counted
    paths = [path for path in servers.download(out, tmp_path).rglob("*") if path.is_file()]
    everything = b"".join([(done.stdout + done.stderr).encode(), *(p.read_bytes() for p in paths)])
    assert store["AWS_SECRET_ACCESS_KEY"].encode() not in everything
    assert store["AWS_ACCESS_KEY_ID"].encode() not in everything


@s3
def test_one_request_in_twenty_failing_changes_nothing(fsdd, tmp_path):
    (source, flags, local), out = fsdd, servers.new_url()
    with servers.proxied() as proxy:
        proxy.fail_share(0.05)
        done = shardwright("build", source, out, *flags, "--no-transform", timeout=900)
    assert done.returncode == 0, done.stderr
    assert len(proxy.faults) > 100 and set(proxy.faults) == set(proxy.FAULTS)
    assert shard_hashes(servers.download(out, tmp_path)) == shard_hashes(local)


@s3
def test_inspect_verify_and_a_second_build_work_on_a_url(fsdd, counted):
    (source, flags, _), out = fsdd, counted[0]
    assert json.loads(shardwright("inspect", out, "--json").stdout)["inputs"]["found"] == 3000
    assert shardwright("verify", out).returncode == 0
    with servers.proxied() as proxy:
        assert shardwright("build", source, out, *flags).returncode == 0
    assert proxy.count("PUT", ".tfrecord") == 0 and proxy.count("GET", ".wav") <= 50


@s3
def test_an_interleaved_read_takes_a_few_requests_for_each_shard(fsdd, counted):
    with servers.proxied() as proxy:
        batches = list(open_dataset(counted[0]).tf_dataset("train", 64, normalize=True))
    expected = list(open_dataset(fsdd[2]).tf_dataset("train", 64))
    assert [list(b["id"].numpy()) for b in batches] == [list(b["id"].numpy()) for b in expected]
    shards = len(manifest_of(fsdd[2])["splits"]["train"]["shards"])
    assert shards < proxy.count("GET", ".tfrecord") <= 4 * shards
    assert proxy.count("HEAD", ".tfrecord") <= shards


@s3
def test_assemble_makes_no_request_for_a_record(store, tmp_path):
    clips = class_folders(tmp_path / "clips", {"a": 150, "b": 50})
    recipe = Recipe.from_dict({"balance": {"strategy": "oversample"}, "shards": {"count": 2}})
    job, listing = start_job(servers.upload(clips, servers.new_url()), servers.new_url(), recipe)
    planned, packs = plan_all(job, listing), len(listing.batches)
    with servers.proxied() as proxy:
        assembled = assemble_all(planned, job)
    assert proxy.count("GET", ".pack") == packs
    assert len(proxy.seen) <= 2 * packs + 5 * len(planned.shards)
    publish(planned, assembled, [], job)
    quick_build(clips, tmp_path / "local", recipe)
    assert shard_hashes(servers.download(job.out, tmp_path / "s3")) == shard_hashes(
        tmp_path / "local"
    )


@s3
def test_an_update_in_a_store_fetches_only_the_new_files(store, tmp_path):
    clips, source, out = tmp_path / "clips", servers.new_url(), servers.new_url()
    for first, update in ((0, False), (20, True)):
        servers.upload(class_folders(clips, {"a": 20 - first // 2}, first=first), source)
        quick_build(clips, tmp_path / "local", update=update)
        with servers.proxied() as proxy:
            quick_build(source, out, update=update)
    fetched = {int(seen.path[-9:-4]) for seen in proxy.seen if seen.path.endswith(".wav")}
    # The survey opens the first few, to see what kind of media they are.
    assert fetched - {0, 1, 2} == set(range(20, 30))
    assert shard_hashes(servers.download(out, tmp_path / "s3")) == shard_hashes(tmp_path / "local")


@s3
@pytest.mark.parametrize("fault", ["503", "403", "404", "cut the answer"])
@pytest.mark.parametrize("suffix", [".wav", ".png"])
def test_a_failing_store_fails_the_job_and_rejects_nothing(
    store, tmp_path, monkeypatch, fault, suffix
):
    source = servers.upload(class_folders(tmp_path / "in", {"a": 9}, suffix), servers.new_url())
    monkeypatch.setattr("readers.io.store._BUILD_WAITS_S", (0.001,) * 3)
    with servers.proxied() as proxy, pytest.raises(BuildError, match=f"a/00005{suffix}: the "):
        proxy.fault_for = lambda seen: fault if seen.path.endswith(f"5{suffix}") else None
        quick_build(source, tmp_path / "out")
    assert not (tmp_path / "out/manifest.json").exists()


@s3
def test_wrong_credentials_are_explained_and_not_repeated(store, tmp_path):
    flags = ["--s3_access_key_id=wrong-id", "--s3_secret_access_key=wrong-secret"]
    done = shardwright("build", "s3://data/clips", tmp_path / "out", *flags)
    assert done.returncode == 1 and "refused" in done.stderr
    assert "wrong-" not in done.stderr and "Traceback" not in done.stderr


@pytest.mark.gcs
def test_a_table_in_cloud_storage_is_built_verified_and_read(tmp_path):
    home = tmp_path / "home"
    class_folders(home / "photos", {"a": 8, "b": 8}, ".jpg", size_px=(900, 700))
    (home / "meta").mkdir()
    rows = [f"{label}/{number:05d}.jpg,{label}" for label in "ab" for number in range(9)]
    (home / "meta/table.csv").write_text("\n".join(["path,label", *rows]))
    recipe = {"source": {"root": "../photos"}}
    local = quick_build(home / "meta/table.csv", tmp_path / "local", recipe)
    with servers.running("gcs_emulator"):
        source, out = servers.upload(home, servers.new_url("gs")), servers.new_url("gs")
        flags = ["--set", "source.root=../photos", "--no-transform"]
        done = shardwright("build", f"{source}/meta/table.csv", out, *flags)
        assert done.returncode == 0, done.stderr
        assert shardwright("verify", out).returncode == 0
        built = servers.download(out, tmp_path / "gs")
        for method in ("batches", "tf_dataset"):
            ours, theirs = (getattr(d, method)("train", 4) for d in (open_dataset(out), local))
            for batch, expected in zip(ours, theirs, strict=True):
                np.testing.assert_array_equal(batch["image"], expected["image"])
        storage.write_bytes(f"{out}/train-00000-of-00008.tfrecord", os.urandom(99))
        damaged = shardwright("verify", out)
        assert damaged.returncode == 1 and "train-00000" in damaged.stdout + damaged.stderr
    assert shard_hashes(built) == shard_hashes(tmp_path / "local")
    assert manifest_of(built)["inputs"]["rejected"] == 2


@s3
def test_a_store_may_hold_a_named_split(store, tmp_path):
    source = servers.upload(class_folders(tmp_path / "in", {"a": 4}), servers.new_url())
    local = class_folders(tmp_path / "more", {"a": 2}, first=9)
    data = build({"train": source, "test": local}, tmp_path / "out", transform=False)
    assert (data.num_examples("train"), data.num_examples("test")) == (4, 2)


@s3
def test_a_tables_missing_bucket_is_not_taken_for_missing_files(store, tmp_path):
    clips = class_folders(tmp_path / "in", {"a": 40})
    paths = [*(f"a/{number:05d}.wav" for number in range(40)), "s3://no-such-bucket/a.wav"]
    (clips / "table.csv").write_text("\n".join(["path", *paths]))
    with pytest.raises(BuildError, match="no-such-bucket"):
        quick_build(clips / "table.csv", tmp_path / "out")


@pytest.mark.gcs
def test_a_proxys_404_before_cloud_storage_rejects_nothing(tmp_path):
    with servers.running("gcs_emulator"):
        source = servers.upload(class_folders(tmp_path / "in", {"a": 9}), servers.new_url("gs"))
        with servers.proxied("STORAGE_EMULATOR_HOST") as proxy:
            proxy.fault_for = lambda seen: "404" if "00005.wav" in seen.path else None
            with pytest.raises(BuildError, match="00005"):
                quick_build(source, tmp_path / "out")


def test_a_urls_secrets_do_not_reach_the_dataset(tmp_path):
    clips = class_folders(tmp_path / "in", {"a": 9})
    urls = ["https://me:hunter2@example.invalid/a.wav", "https://example.invalid/b.wav?sig=hunter2"]
    paths = [*(f"a/{number:05d}.wav" for number in range(9)), *urls]
    (clips / "table.csv").write_text("\n".join(["path", *paths]))
    quick_build(clips / "table.csv", tmp_path / "out")
    assert (tmp_path / "out/skipped.csv").read_text().count("https://example.invalid/") == 2
    for name in ("skipped.csv", "manifest.json", "report.html"):
        assert "hunter2" not in (tmp_path / "out" / name).read_text()
