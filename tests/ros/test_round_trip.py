import itertools

import pytest
from ros.assorted import FRAME, assorted
from ros.recordings import by_topic, play, record
from serve.tools import DEVICES


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("compression", ["zstd", "lz4", "none"])
def test_what_is_recorded_plays_back_the_same(tmp_path, device, compression):
    times = itertools.cycle([1_700_000_000_123_456_789, 0, -1, 5, 2**31 * 10**9 - 1])
    sent = [("mixed", arrays, next(times), f"frame {i}") for i, arrays in enumerate(assorted())]
    sent += [("far", {"rgb8": FRAME}, stamp, "") for stamp in (2**63 - 1, -(2**63), 2**31 * 10**9)]
    path = tmp_path / "a.mcap"
    errors = record(path, sent, "--compression", compression, device=device)
    assert "'far': 3 recorded, 0 missed" in errors
    assert by_topic(play(path, ["mixed", "far"], "--device", device)[0]) == by_topic(sent)
