"""The provider and PyTorch share NVIDIA's libraries, whichever of them comes first."""

import json
import os
from pathlib import Path

import numpy
import pytest
from provider.models import Builder
from support.script import run_script

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(120)]

STEPS = """
    import json, os, re
    import numpy

    x = numpy.ones((1, 16, 32, 32), "float32")

    def ours():
        options = {"prefer_libraries": 1, "cache_dir": "off"}
        model = tb.Model(os.environ["MODEL"], "cuda:0", provider_options=options)
        answer = numpy.empty((1, 16, 30, 30), "float32")
        tb.copy(answer, model.run(x)["y"])
        return answer

    def theirs():
        import torch

        weights = torch.ones(16, 16, 3, 3, device="cuda")
        return torch.nn.functional.conv2d(torch.from_numpy(x).cuda(), weights).cpu().numpy()

    sums = [float(globals()[step]().mean()) for step in os.environ["ORDER"].split()]
    loaded = re.findall(r"/.*/lib(?:cudnn|cublasLt)[.]so.*", open("/proc/self/maps").read())
    print(json.dumps([sums, sorted(set(loaded))]))
"""


@pytest.mark.parametrize("order", ["ours theirs ours", "theirs ours theirs"])
def test_both_run_on_one_cudnn_with_no_library_path(order, tmp_path):
    pytest.importorskip("torch")
    b = Builder()
    y = b.Conv(b.input(1, 16, 32, 32), numpy.ones((16, 16, 3, 3), "float32"), name="y")
    (tmp_path / "model.onnx").write_bytes(b.model(y))
    # Some containers name the driver's folder there.
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    driver = ":".join(folder for folder in folders if Path(folder, "libcuda.so.1").exists())

    said = run_script(
        STEPS, MODEL=str(tmp_path / "model.onnx"), ORDER=order, LD_LIBRARY_PATH=driver
    )
    sums, libraries = json.loads(said)
    assert sums == [16 * 3 * 3] * 3
    assert sorted(Path(path).name.split(".")[0] for path in libraries) == [
        "libcublasLt",
        "libcudnn",
    ]
