"""On a real cluster of worker processes."""

import os
import platform
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest
import torch

import romo_fast as rf
from romo_fast.cluster import count_served
from tests.conftest import hasty, plant_log

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def model(model):
    return hasty(model)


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
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=10)
    request = {"fixed": ["load"], "constraints": ["water <= 0.5 * cement"]}
    rf.improve_parquet(model, tmp_path / "rows.parquet", tmp_path / "two", client, **request)
    whole = pd.read_parquet(tmp_path / "two")
    assert whole["romo_row"].tolist() == list(range(60)) and whole["tag"][58] == 2**62 + 1
    assert (whole["water"] <= 0.5 * whole["cement"] + 1e-9).all() and whole["romo_gain"].mean() > 5

    pids, victims = client.run(os.getpid), []

    def end_a_busy_worker(stage, done, total):
        busy = [worker for worker, tasks in client.processing().items() if tasks]
        if done and busy and not victims:
            victims.append(pids[busy[0]])
            os.kill(victims[0], signal.SIGKILL)

    request["progress"] = end_a_busy_worker
    rf.improve_parquet(model, tmp_path / "rows.parquet", tmp_path / "one", client, **request)
    with pytest.raises(ProcessLookupError):
        os.kill(victims[0], 0)
    assert pd.read_parquet(tmp_path / "one").equals(whole)
    assert len(list((tmp_path / "one").iterdir())) == 6
    with pytest.raises(ValueError, match="not empty"):
        rf.improve_parquet(model, tmp_path / "rows.parquet", tmp_path / "one", client)


@pytest.fixture
def threads():
    """A cluster within this process."""
    settings = {
        "protocol": "inproc://",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
    }
    with distributed.Client(
        processes=False, n_workers=1, set_as_default=False, **settings
    ) as client:
        yield client


def test_a_folder_is_read_as_spark_wrote_it(threads, model, tmp_path, caplog):
    rows, source = plant_log(2, seed=1).drop(columns="ligand"), tmp_path / "rows"
    for name in "ligand=A/a.pq", "ligand=B/b.PARQUET", "ligand=B/c", "_temporary/0/d.parquet":
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_parquet(source / name)
    (source / "_SUCCESS").touch(), (source / "notes.txt").write_text("by hand")
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        rf.improve_parquet(model, source, tmp_path / "out", threads, fixed="ligand")
        with ThreadPoolExecutor(1) as fresh:
            assert torch.get_num_threads() == fresh.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(before)
    assert pd.read_parquet(tmp_path / "out")["ligand"].tolist() == list("AABBBB")
    assert "notes.txt is left out" in caplog.text


def test_what_is_wrong_is_found_before_any_work(model, tmp_path):
    (source := tmp_path / "rows").mkdir()
    plant_log(2).to_parquet(source / "a.parquet")
    with pytest.raises(ValueError, match="would be read as part of it"):
        rf.improve_parquet(model, source, source / "out", None)
    with pytest.raises(ValueError, match="Did you mean 'temp'"):
        rf.improve_parquet(model, source, tmp_path / "out", None, bounds={"tmp": (0, 1)})
    plant_log(2).drop(columns="load").to_parquet(source / "b.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet: The rows have no column 'load'"):
        rf.improve_parquet(model, source, tmp_path / "out", None, fixed="load")
    plant_log(2).assign(load="high").to_parquet(source / "b.parquet")
    with pytest.raises(ValueError, match=r"types differ.*load"):
        rf.improve_parquet(model, source, tmp_path / "out", None)
    assert list(tmp_path.iterdir()) == [source]


def test_one_row_group_is_split_and_an_interrupted_job_resumes(threads, model, tmp_path):
    plant_log(20, seed=1).to_parquet(source := tmp_path / "rows.parquet")
    job = partial(rf.improve_parquet, model, source, tmp_path / "out", threads, adjust="ligand")

    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    for request in {"n": 2}, {}:
        with pytest.raises(KeyboardInterrupt):
            job(progress=interrupt, **request)
        assert not (tmp_path / "out").exists()
    written = {path.stat().st_ino for path in tmp_path.glob(".out.partial-*/part-*")}
    paths = job()
    assert len(paths) == 2 and written & {path.stat().st_ino for path in paths}
    assert pd.read_parquet(tmp_path / "out")["romo_row"].tolist() == list(range(20))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "rows.parquet"]


def test_a_bad_row_fails_the_job_unless_it_is_kept(threads, model, tmp_path):
    rows = plant_log(12, seed=1).assign(hours=[*"5" * 10, "99", "many"])
    rows.to_parquet(source := tmp_path / "rows.parquet", row_group_size=10)
    request = {"adjust": "hours", "max_change": {"hours": 1}}
    with pytest.raises(ValueError, match="Row 11 has the text"):
        rf.improve_parquet(model, source, tmp_path / "out", threads, **request)
    assert not (tmp_path / "out").exists()
    paths = rf.improve_parquet(model, source, tmp_path / "out", threads, errors="keep", **request)
    assert (
        count_served(paths) == (10, 12) and pd.read_parquet(tmp_path / "out")["hours"][10] == "99"
    )
