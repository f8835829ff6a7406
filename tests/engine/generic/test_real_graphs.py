"""Published and freshly exported models, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from graphs import floats, npy_name, onnxruntime_outputs

pytestmark = pytest.mark.full


@pytest.mark.parametrize(("half", "tolerance"), [(False, 1e-4), (True, 2e-2)])
def test_minilm(half, tolerance, hearth):
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.float16 import convert_float_to_float16

    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    if half:
        source = convert_float_to_float16(onnx.load(source), keep_io_types=True)
    ids = np.random.default_rng(0).integers(0, 30_000, (2, 37))
    mask = (np.arange(37) < np.array([[37], [20]])).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    hearth.assert_matches_onnxruntime(source, inputs, flags=["--verify"], tolerance=tolerance)


@pytest.mark.parametrize("name", ["ResNet", "MobileNetV2", "ConvNext", "ViT", "Wav2Vec2"])
def test_pytorchs_exports(name, hearth):
    import torch
    import transformers

    sizes = {
        "hidden_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 128,
    }
    options = {
        "ResNet": {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]},
        "MobileNetV2": {"initializer_range": 0.2},
        "ConvNext": {"depths": [1] * 4, "hidden_sizes": [16, 32, 48, 64]},
        "ViT": sizes,
        "Wav2Vec2": sizes,
    }[name]
    torch.manual_seed(0)
    network = getattr(transformers, f"{name}Model")(
        getattr(transformers, f"{name}Config")(**options)
    ).eval()
    x = floats(1, 8000) if name == "Wav2Vec2" else floats(1, 3, 224, 224)
    source = hearth.folder / "model.onnx"
    torch.onnx.export(network, (torch.from_numpy(x),), source, input_names=["x"], verbose=False)
    outputs = hearth.run(hearth.convert(source, "--verify"), {"x": x})
    # A deep random network magnifies rounding, so float64 is the truth, and ONNX Runtime's distance
    # from it is the measure.
    with torch.no_grad():
        exact = network.double()(torch.from_numpy(x).double()).values()
    for (port, theirs), truth in zip(
        onnxruntime_outputs(source, {"x": x}).items(), exact, strict=True
    ):
        ours = outputs[npy_name(port).removesuffix(".npy")]
        errors = [np.abs(each - truth.numpy()).max() for each in (ours, theirs)]
        assert errors[0] < max(1e-4, 2 * errors[1])
