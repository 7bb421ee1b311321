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
