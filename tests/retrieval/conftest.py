import pytest
import torch

from romo_fast.retrieval.native import core, use_instruction_set


@pytest.fixture(params=core.instruction_sets())
def instruction_set(request):
    before = core.instruction_set()
    use_instruction_set(request.param)
    yield request.param
    use_instruction_set(before)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
