from concurrent.futures import ThreadPoolExecutor

import pytest

from tunewright.support.memo import Memo


def test_the_least_recently_used_is_forgotten():
    memo, made = Memo(2), []
    for key in "abacab":
        memo.get(key, lambda key=key: made.append(key))
    assert "".join(made) == "abcb"


def test_threads_share_one_result_and_a_failure_is_not_kept():
    memo = Memo(2)
    with pytest.raises(ZeroDivisionError):
        memo.get("key", lambda: 1 / 0)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: memo.get("key", object), range(64)))) == 1
