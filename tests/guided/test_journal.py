import numpy as np
import pytest

from romo_fast.guided import maximize, read_journal

LINE = '{"x": "0110", "value": 2.0}'


class Costly:
    """Records its calls, and raises `failure` in place of the eleventh."""

    def __init__(self, failure):
        self.failure, self.calls = failure, []

    def __call__(self, x):
        if len(self.calls) == 10 and self.failure:
            failure, self.failure = self.failure, None
            raise failure
        self.calls.append(x.tolist())
        return x @ np.sqrt(np.arange(12))


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt, StopIteration])
@pytest.mark.parametrize("named", [True, False])
def test_an_interrupted_run_resumes_and_repeats_nothing(failure, named, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    objective = Costly(failure)
    with pytest.raises(failure) as caught:
        maximize(objective, 12, 25, journal=tmp_path / "run.jsonl" if named else None)
    (journal,) = tmp_path.rglob("*.jsonl")
    assert str(journal) in caught.value.__notes__[0]
    assert len(read_journal(journal)) == 10

    result = maximize(objective, 12, 25, journal=journal)
    assert len(set(map(tuple, objective.calls))) == len(objective.calls) == 25
    assert [x.tolist() for x, _ in result.evaluations] == objective.calls
    assert [e.value for e in read_journal(journal)] == [e.value for e in result.evaluations]
    assert maximize(pytest.fail, 12, 25, journal=journal).value == result.value


def test_each_score_is_on_disk_before_the_next_evaluation(tmp_path):
    journal = tmp_path / "run.jsonl"
    result = maximize(lambda x: len(read_journal(journal)), 8, 5, journal=journal)
    assert [value for _, value in result.evaluations] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("ending", ["", "\r\n\n", '\n{"', '\n{"x": "1111", "value": 4'])
def test_a_write_cut_short_costs_only_its_own_line(ending, tmp_path):
    journal = tmp_path / "run.jsonl"
    journal.write_text(LINE + ending)
    maximize(np.sum, 4, 3, journal=journal)
    assert [x.sum() for x, _ in read_journal(journal)] == [v for _, v in read_journal(journal)]
    assert journal.read_text().startswith(LINE) and len(read_journal(journal)) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my notes", "not a journal: line 1"),
        (LINE + '\n{"x": "0111", "value": NaN}\n', "not a journal: line 2"),
        ('{"x": "01", "value": 1}\n', "2 bits, not 4"),
    ],
)
def test_another_file_is_refused_and_left_alone(text, message, tmp_path):
    (journal := tmp_path / "file").write_text(text)
    with pytest.raises(ValueError, match=message):
        maximize(pytest.fail, 4, journal=journal)
    assert journal.read_text() == text


def test_a_journal_that_cannot_be_written_fails_before_any_evaluation(tmp_path):
    with pytest.raises(FileNotFoundError):
        maximize(pytest.fail, 4, journal=tmp_path / "absent" / "run.jsonl")


def test_the_result_obeys_fixed_bits_even_if_the_journal_does_not(tmp_path):
    (journal := tmp_path / "run.jsonl").write_text('{"x": "1111", "value": 4}\n')
    assert maximize(np.sum, 4, fixed={0: 0}, journal=journal).x.tolist() == [0, 1, 1, 1]
