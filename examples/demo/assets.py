"""What the demo needs: pretrained weights, the names of their classes, and photos."""

import json
import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy

ROOT = Path(__file__).resolve().parents[2]
DOWNLOADS = ROOT / ".deps" / "models"


class DemoError(Exception):
    pass


def _download(repository: str, name: str, saved_as: str) -> Path:
    """The file appears by one rename, so an interrupted download is never taken for a whole one."""
    path = DOWNLOADS / saved_as
    if not path.exists():
        from huggingface_hub import hf_hub_download

        print(f"Downloading {name} of {repository} from Hugging Face", flush=True)
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.mkdtemp(dir=DOWNLOADS)
        try:
            os.replace(hf_hub_download(repository, name, local_dir=scratch), path)
        except Exception as cause:
            message = f"cannot download {name} of {repository}; save it as {path}. {cause}"
            raise DemoError(message) from cause
        finally:
            shutil.rmtree(scratch)
    return path


def weights_file() -> Path:
    return _download("timm/resnet18.a1_in1k", "model.safetensors", "resnet18.safetensors")


def labels() -> list[str]:
    """ImageNet's classes. The weights come without their names; this model's config has them."""
    config = _download("microsoft/resnet-50", "config.json", "imagenet-labels.json")
    names = json.loads(config.read_text(encoding="utf-8"))["id2label"]
    return [names[str(index)] for index in range(len(names))]


def model_file() -> Path:
    import resnet
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = ROOT / "build" / "demo" / "resnet18.onnx"
    sources = (weights_file(), Path(resnet.__file__))
    if not path.exists() or any(s.stat().st_mtime > path.stat().st_mtime for s in sources):
        try:
            weights = load_file(weights_file())
        except SafetensorError as cause:
            raise DemoError(f"{weights_file()} is damaged; delete it. {cause}") from cause
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(resnet.resnet18(weights).SerializeToString())
        partial.replace(path)
    return path


def sample_photos() -> list[Path]:
    """Photos that scikit-image ships; the first shows a cat."""
    spec = find_spec("skimage")
    if spec is None or spec.origin is None:
        raise DemoError("name some photos, or install scikit-image for its samples")
    names = ("chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
    return [Path(spec.origin).parent / "data" / name for name in names]


def load_photo(path: Path) -> numpy.ndarray:
    """As a camera would give it: uint8 [height, width, 3], upright."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as stored:
            photo = ImageOps.exif_transpose(stored)
            if photo.mode.startswith("I;16"):  # Converting would clip it, not scale it.
                photo = Image.fromarray((numpy.asarray(photo) >> 8).astype("uint8"))
            return numpy.asarray(photo.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as cause:
        raise DemoError(f"cannot read the photo {str(path)!r}: {cause}") from cause
