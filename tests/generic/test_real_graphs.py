"""Published and freshly exported models, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import floats

pytestmark = pytest.mark.full


@pytest.mark.parametrize(("file", "tolerance"), [("model.onnx", 1e-4), ("model_fp16.onnx", 2e-2)])
def test_minilm(file, tolerance, hearth):
    from huggingface_hub import hf_hub_download

    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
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
    hearth.assert_matches_onnxruntime(source, {"x": x}, flags=["--verify"])
