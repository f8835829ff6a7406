"""hearth run on a picture, against the image processors of transformers and timm."""

import json

import numpy as np
import pytest
from graphs import floats, model, node
from PIL import Image

SIZES = [(317, 200), (150, 451), (96, 97), (1500, 500)]
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
FAMILIES = "Beit Bit CLIP ConditionalDetr ConvNext DeformableDetr DeiT Detr MobileNetV1 MobileNetV2"
FAMILIES += " MobileViT RTDetr Segformer Siglip ViT"
# The settings of published models, some in their older spelling.
PUBLISHED = [
    ("ConvNext", {"size": 224, "crop_pct": 0.875, "resample": 3} | IMAGENET),
    ("Bit", {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 200}}),
    ("Detr", {"size": 400, "max_size": 666}),
    ("ViT", {"size": 96, "image_mean": 0.2, "do_rescale": False}),
    ("ViT", {"do_resize": False, "do_normalize": False}),
    ("MobileViT", {"size": 288, "crop_size": 256, "resample": 2}),
]


def photo(folder, size, name="photo.png"):
    noise = np.random.default_rng(size).integers(0, 256, (size[1] // 4, size[0] // 4, 3), np.uint8)
    Image.fromarray(noise).resize(size).save(folder / name)
    return folder / name


def converted(hearth, source, **files):
    path = hearth.save(source)
    for name, settings in files.items():
        (path.parent / f"{name}.json").write_text(json.dumps(settings))
    return hearth.convert(path)


def echo(shape=(1, 3, 8, 8), open_axes=(0, 2, 3)):
    return model([node("Identity", "x")], {"x": floats(*shape)}, open_axes=open_axes)


@pytest.mark.parametrize(("family", "settings"), [(f, {}) for f in FAMILIES.split()] + PUBLISHED)
def test_a_picture_is_prepared_as_transformers_does(family, settings, hearth):
    import transformers

    stored = settings | {"feature_extractor_type": f"{family}FeatureExtractor"}
    package = converted(hearth, echo(), preprocessor_config=stored)
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**settings)
    for size in SIZES:
        file = photo(hearth.folder, size)
        expected = processor(Image.open(file), return_tensors="np")["pixel_values"]
        actual = hearth.run(package, {}, "--image", file)["y"]
        np.testing.assert_allclose(actual, expected, 1e-6, 1e-5)


@pytest.mark.full
@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_a_picture_is_prepared_as_timm_does(method, hearth):
    from timm.data import create_transform

    settings = {"input_size": [3, 224, 224], "interpolation": method, "crop_pct": 0.95}
    settings |= {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.25], "crop_mode": "center"}
    package = converted(hearth, echo(), config={"pretrained_cfg": settings})
    for size in SIZES:
        file = photo(hearth.folder, size)
        expected = create_transform(**settings)(Image.open(file)).numpy()[None]
        np.testing.assert_allclose(hearth.run(package, {}, "--image", file)["y"], expected, 0, 1e-5)


PLAIN = {"image_processor_type": "ViTImageProcessor", "size": 8}


def test_colours_may_come_last_and_the_input_may_be_named(hearth):
    file = photo(hearth.folder, (40, 30), "PHOTO.JPG")
    first = hearth.run(converted(hearth, echo(), preprocessor_config=PLAIN), {}, "--image", file)
    package = converted(hearth, echo((1, 8, 8, 3), ()), preprocessor_config=PLAIN)
    last = hearth.run(package, {}, "--input", f"x={file}")
    np.testing.assert_array_equal(last["y"], first["y"].transpose(0, 2, 3, 1))


def scoring(logits, **inputs):
    nodes = [node("ReduceMean", "x", "mean", keepdims=0), node("Mul", "mean zero", "nothing")]
    nodes += [node("Cast", name, f"{name}_floats", to=1) for name in inputs]
    nodes += [node("Add", "given nothing", "logits")]
    weights = {"zero": np.float32(0), "given": np.float32(logits)}
    outputs = " ".join(["logits", *(f"{name}_floats" for name in inputs)])
    return model(nodes, {"x": floats(1, 3, 8, 8)} | inputs, weights, outputs)


def printed_labels(hearth, source, names, **config):
    config["id2label"] = dict(enumerate(names))
    package = converted(hearth, source, preprocessor_config=PLAIN, config=config)
    done = hearth.invoke(package, {}, "--image", photo(hearth.folder, (40, 30)))
    return [" ".join(line.split()) for line in done.stdout.splitlines() if "%" in line]


def test_a_classifiers_top_labels(hearth):
    source = scoring(np.log([[1, 40, 2, 30, 3, 20, 4]]))
    expected = ["40.0% b", "30.0% d", "20.0% f", "4.0% g", "3.0% e"]
    assert printed_labels(hearth, source, "abcdefg") == expected
    each = printed_labels(
        hearth, scoring(np.log([[1, 3]])), "ab", problem_type="multi_label_classification"
    )
    assert each == ["75.0% b", "50.0% a"]


def test_a_graph_that_ends_in_a_softmax_gets_no_second_one(hearth):
    source = scoring([[0.1, 0.7, 0.2]])
    assert printed_labels(hearth, source, "abc") == ["70.0% b", "20.0% c", "10.0% a"]


def test_a_detector_gets_its_mask_and_names_its_boxes(hearth):
    source = scoring(np.log([[[1, 2, 97], [90, 6, 4]]]), pixel_mask=np.ones((1, 4, 4), np.int64))
    assert printed_labels(hearth, source, ["cat", "dog"])[:2] == [
        "90.0% cat (box 1)",
        "6.0% dog (box 1)",
    ]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (None, "preprocessor_config.json"),
        ({"image_processor_type": "OddImageProcessor"}, "OddImageProcessor"),
        (PLAIN | {"resample": 0}, "resample"),
        (PLAIN | {"size": {"max_height": 8, "max_width": 8}}, "size"),
        (PLAIN | {"size": 100_000}, "1 to 8192"),
    ],
)
def test_a_picture_that_cannot_be_prepared_is_refused_but_tensors_run(settings, cause, hearth):
    package = converted(hearth, echo(), **({"preprocessor_config": settings} if settings else {}))
    refusal = hearth.invoke(package, {}, "--image", photo(hearth.folder, (40, 30)), status=1)
    assert cause in refusal.stderr
    hearth.run(package, {"x": floats(1, 3, 8, 8)})
