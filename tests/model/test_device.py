import numpy as np
import pytest
import torch

import romo_fast as rf
from romo_fast.methods.device import CPU, working_on
from romo_fast.model import storage
from tests.conftest import QUICK

REQUEST = {"fixed": "load", "constraints": ["water + cement + hours <= 120"], "n": 2}


def test_the_callers_default_device_and_gradient_mode_do_not_matter(log, poor, tmp_path):
    def job():
        settings = QUICK | {"gaussian_process": True}
        rf.fit(log[:80], maximize="yield", **settings).save(tmp_path / "m.romo")
        return rf.load(tmp_path / "m.romo").improve(poor, **REQUEST)

    with torch.device("meta"), torch.inference_mode():
        elsewhere = job()
    assert elsewhere.equals(job())


def test_the_callers_precision_does_not_matter():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 60))
    wanted = rf.fit(x, x[:, 0], **QUICK).predict(x)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert rf.fit(x, x[:, 0], **QUICK).predict(x).tolist() == wanted.tolist()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_work_on_the_cpu_turns_off_the_gpus_autocast_too():
    torch.set_autocast_enabled("cuda", True)
    try:
        with working_on(CPU):
            assert not torch.is_autocast_enabled("cuda")
        assert torch.is_autocast_enabled("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_a_full_gpu_is_not_taken_for_a_corrupt_file(model, tmp_path, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    model.save(tmp_path / "m.romo")
    monkeypatch.setattr(storage, "from_bytes", full)
    with pytest.raises(torch.OutOfMemoryError):
        rf.load(tmp_path / "m.romo")


@pytest.mark.parametrize(("device", "message"), [("tpu", "must be 'cpu'"), ("cuda:99", "GPUs")])
def test_a_device_that_is_not_there(log, device, message):
    with pytest.raises(ValueError, match=message):
        rf.fit(log, maximize="yield", device=device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_fits_and_searches_on_a_gpu_and_loads_on_the_cpu(log, poor, tmp_path):
    model = rf.fit(log, maximize="yield", device="cuda")
    assert (model.improve(poor, **REQUEST)["romo_gain"] > 5).all()
    model.save(tmp_path / "m.romo")
    for device in ("cpu", "cuda"):
        loaded = rf.load(tmp_path / "m.romo", device)
        np.testing.assert_allclose(loaded.predict(poor), model.predict(poor), atol=0.05)
