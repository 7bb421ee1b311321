"""On a real cluster of worker processes."""

import platform
import resource
import threading
import time

import pandas as pd
import pytest

import romo_fast as rf
from tests.conftest import plant_log

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def test_a_sweep_gives_the_records_of_one_process(client):
    sweep = {"tasks": ["hartmann"], "methods": ["random"], "seeds": 3}
    assert rf.tasks.compare(**sweep, client=client) == rf.tasks.compare(**sweep)


def test_workers_get_a_users_method_and_relative_paths(client, monkeypatch, tmp_path):
    class Mine(rf.methods.METHODS["grad"]):
        pass

    def load(seed, data):
        return rf.tasks.TASKS["hartmann"](int(data.read_text()))

    monkeypatch.setitem(rf.methods.METHODS, "mine", Mine)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seed").write_text("0")
    (record,) = rf.tasks.compare({"t": load}, "mine", "paper", 1, "seed", client=client, epochs=1)
    assert record["method"] == "mine" and record["start_mean"] == pytest.approx(0.118, abs=1e-3)


def test_the_parts_share_one_schema_that_pandas_reads(client, model, tmp_path):
    rows = plant_log(4, seed=1).astype({"ligand": "category"})
    rows = rows.assign(temp=[75, 75, 80, 80], cap=[0, 0, 0.5, 0.5], lots=[[1], [2, 3], [], None])
    rows["site"] = pd.Categorical([None, None, "a", "b"])
    rows.to_parquet(source := tmp_path / "rows.parquet", row_group_size=2)
    rf.improve_parquet(
        model, source, tmp_path / "out", client, constraints=["temp == old(temp) + cap"]
    )
    whole = pd.read_parquet(tmp_path / "out")
    assert whole["temp"].tolist() == [75, 75, 80.5, 80.5] and whole["ligand"].dtype == "category"
    assert whole["lots"][1].tolist() == [2, 3] and whole["site"].equals(rows["site"])
    rows.to_csv(source)
    with pytest.raises(ValueError, match=r"rows\.parquet is not a whole Parquet"):
        rf.improve_parquet(model, source, tmp_path / "other", client)


def test_a_folders_files_may_differ_in_columns_but_not_in_types(client, model, tmp_path):
    (source := tmp_path / "rows").mkdir()
    rows = plant_log(2, seed=1)
    rows.to_parquet(source / "a.parquet")
    rows.assign(tag=2**62 + 1).to_parquet(source / "b.parquet")
    rf.improve_parquet(model, source, tmp_path / "out", client)
    assert pd.read_parquet(tmp_path / "out")["tag"].tolist() == [pd.NA] * 2 + [2**62 + 1] * 2
    rows.assign(tag="text").to_parquet(source / "a.parquet")
    with pytest.raises(ValueError, match=r"types differ.*tag"):
        rf.improve_parquet(model, source, tmp_path / "other", client)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has the setting")
def test_workers_reuse_freed_memory(client):
    def page_faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(100):
            bytearray(2**20)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    rf.tasks.compare(["hartmann"], ["random"], seeds=1, client=client)
    assert max(client.run(page_faults).values()) < 1000  # of 25,600 pages


def test_parquet_to_parquet_survives_the_loss_of_a_worker(client, model, tmp_path):
    rows = plant_log(60, seed=1).assign(tag=pd.array([2**62 + 1, None] * 30, "Int64"))
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=6)
    request = {"fixed": ["load"], "constraints": ["water <= 0.5 * cement"]}
    rf.improve_parquet(model, tmp_path / "rows.parquet", tmp_path / "two", client, **request)
    whole = pd.read_parquet(tmp_path / "two")
    assert whole["romo_row"].tolist() == list(range(60)) and whole["tag"][58] == 2**62 + 1
    assert (whole["water"] <= 0.5 * whole["cement"] + 1e-9).all() and whole["romo_gain"].mean() > 5

    def end_a_worker():
        deadline = time.monotonic() + 60
        while not list(tmp_path.glob("one/part-*")) and time.monotonic() < deadline:
            time.sleep(0.01)
        nanny = client.cluster.workers[0]
        client.sync(nanny.process.process.kill)

    killer = threading.Thread(target=end_a_worker)
    killer.start()
    rf.improve_parquet(model, tmp_path / "rows.parquet", tmp_path / "one", client, **request)
    killer.join()
    assert pd.read_parquet(tmp_path / "one").equals(whole)
    with pytest.raises(ValueError, match="not empty"):
        rf.improve_parquet(model, tmp_path / "rows.parquet", tmp_path / "one", client)
