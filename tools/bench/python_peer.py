"""One measurement of a peer that is driven from Python, for compare.py. Prints tokens a second.

python_peer.py genai|openvino FOLDER THREADS PROMPT_TOKENS NEW_TOKENS DEPTH STREAMS
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Prompts = NDArray[np.int64]
# Takes prompts and how many tokens to decode after the first; gives the seconds of both phases.
Runner = Callable[[Prompts, int], tuple[float, float]]


def load_genai(folder: str, threads: int) -> Runner:
    import onnxruntime_genai as genai

    config = genai.Config(folder)
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)

    def run(prompts: Prompts, new_tokens: int) -> tuple[float, float]:
        params = genai.GeneratorParams(model)
        length = prompts.shape[1] + new_tokens + 2
        params.set_search_options(
            batch_size=len(prompts), max_length=length, min_length=length, do_sample=False
        )
        generator = genai.Generator(model, params)
        start = time.perf_counter()
        generator.append_tokens(prompts.astype(np.int32))
        generator.generate_next_token()
        first = time.perf_counter()
        for _ in range(new_tokens):
            generator.generate_next_token()
        return first - start, time.perf_counter() - first

    return run


def load_openvino(folder: str, threads: int) -> Runner:
    import openvino
    import openvino_genai

    pipeline = openvino_genai.LLMPipeline(folder, "CPU", INFERENCE_NUM_THREADS=threads)

    def run(prompts: Prompts, new_tokens: int) -> tuple[float, float]:
        inputs = openvino_genai.TokenizedInputs(
            openvino.Tensor(prompts), openvino.Tensor(np.ones_like(prompts))
        )
        config = openvino_genai.GenerationConfig(max_new_tokens=new_tokens + 1, ignore_eos=True)
        start = time.perf_counter()
        first = pipeline.generate(inputs, config).perf_metrics.get_ttft().mean / 1e3
        return first, time.perf_counter() - start - first

    return run


def main() -> None:
    kind, folder = sys.argv[1:3]
    threads, prompt_tokens, new_tokens, depth, streams = map(int, sys.argv[3:])
    run = {"genai": load_genai, "openvino": load_openvino}[kind](folder, threads)
    random = np.random.default_rng(0)

    def prompts(length: int) -> Prompts:
        return random.integers(10, 300, (streams, length))

    if not prompt_tokens and not new_tokens:
        run(prompts(1), 0)
        return
    run(prompts(8), 2)
    prefill, decode = run(prompts(max(1, prompt_tokens, depth)), new_tokens)
    print(streams * (new_tokens / decode if new_tokens else prompt_tokens / prefill))


if __name__ == "__main__":
    main()
