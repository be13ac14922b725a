"""Finding pretrained weights, in timm's layout, and telling them apart."""

from dataclasses import dataclass
from pathlib import Path

from nipype_adsig.errors import InputError
from nipype_adsig.files import digest, file_digest

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
# torchvision's weights, the ones that transfer learning is usually done with.
HUB_NAMES = {
    "resnet18": "timm/resnet18.tv_in1k",
    "resnet34": "timm/resnet34.tv_in1k",
    "inception_v3": "timm/inception_v3.tv_in1k",
}


@dataclass(frozen=True)
class Weights:
    config: Path
    tensors: Path

    def fingerprint(self) -> str:
        for file in (self.config, self.tensors):
            if not file.is_file():
                raise InputError(f"{file}: no such file; pretrained weights need {CONFIG_FILE} and {WEIGHTS_FILE}")
        return digest(file_digest(self.config), file_digest(self.tensors))

    def require(self, fingerprint: str) -> None:
        if self.fingerprint() != fingerprint:
            raise InputError(
                f"{self.tensors} holds other weights than those that this model or study was made with "
                f"(weights-fingerprint {fingerprint[:12]}), so its features would mean something else"
            )


def _hub_file(name: str, file: str, download: bool) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # The cache comes first, so that a rerun needs no network and gets the same weights.
        if isinstance(cached := try_to_load_from_cache(name, file), str):
            return Path(cached)
        if download:
            return Path(hf_hub_download(name, file))
    except Exception as error:  # The hub's client lets through those of whichever HTTP library it is built on.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(
            f"[dlr] weights: {name!r} is no folder, and its {file} could not be fetched from the hub ({cause}); "
            f"without a network, name a folder that holds {CONFIG_FILE} and {WEIGHTS_FILE}"
        ) from error
    raise InputError(
        f"the weights {name} are not in this machine's hub cache, and jobs never download: "
        "set HF_HOME to a folder that all the nodes share, or give [dlr] weights as a folder"
    )


def hub_weights(name: str, download: bool = False) -> Weights:
    return Weights(_hub_file(name, CONFIG_FILE, download), _hub_file(name, WEIGHTS_FILE, download))
