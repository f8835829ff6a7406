"""A kitchen assistant that hears, searches, calls a tool and speaks. See docs/assistant.md."""

import argparse
import sys
import time
import wave
from collections.abc import Iterator

import hearth

NOTES = [
    "A soft egg boils for 6 minutes.",
    "Spaghetti cooks for 9 minutes in salted water.",
    "White rice simmers for 18 minutes under a lid.",
    "Green tea steeps for 2 minutes in water that has cooled a little.",
    "Potatoes roast for 45 minutes in a hot oven.",
]
# A model this small needs to be shown what to do. The daemon caches these turns.
EXAMPLES = [
    ("Lentils simmer for 25 minutes in stock. How long do lentils take?", 25, "Simmer them"),
    ("A trout bakes for 12 minutes in foil. How long should I bake a trout?", 12, "Bake it"),
]
TIMER = {"type": "object", "properties": {"minutes": {"type": "integer"}}, "required": ["minutes"]}
TOOLS = [{"type": "function", "function": {"name": "set_timer", "parameters": TIMER}}]
client = hearth.Client(timeout=60)


def hear(path: str) -> tuple[str, float]:
    """Returns what a recording says, and when all of it was at hand."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            sys.exit(f"assistant: {path} must have 16 bits")
        pcm = file.readframes(file.getnframes())
        rate, channels = file.getframerate(), file.getnchannels()
    speech_ended = time.monotonic()
    heard = client.transcribe(
        "whisper", pcm, sample_rate=rate, channels=channels, language="en", timestamps=False
    )
    return heard.text, speech_ended


def search(question: str, vectors: list[list[float]]) -> str:
    """The embeddings find a few likely notes quickly, and the reranker picks the best of them."""
    [query] = client.embed("minilm", [question], prompt_name="query")
    cosines = [sum(a * b for a, b in zip(query, each, strict=True)) for each in vectors]
    likely = [note for _, note in sorted(zip(cosines, NOTES, strict=True), reverse=True)[:3]]
    return max(zip(client.rerank("reranker", question, likely), likely, strict=True))[1]


def result_of(call: hearth.ToolCall) -> list[hearth.Message]:
    result = f"{call.arguments['minutes']} minutes"
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": result, "tool_call_id": call.id},
    ]


def answer(question: str, note: str) -> Iterator[str]:
    """Has the model set the timer, and then yields its answer as it is generated."""
    chat: list[hearth.Message] = []
    for asked, minutes, verb in EXAMPLES:
        chat.append({"role": "user", "content": asked})
        chat += result_of(hearth.ToolCall("example", "set_timer", {"minutes": minutes}))
        chat.append({"role": "assistant", "content": f"{verb} for {minutes} minutes."})
    chat.append({"role": "user", "content": f"{note} {question}"})
    options: hearth.Options = {"tools": TOOLS, "temperature": 0, "max_tokens": 60}
    for call in client.generate("smollm", chat, **options | {"tool_choice": "required"}).tool_calls:
        print(f"tool:  set_timer({call.arguments['minutes']})")  # A real one would start here.
        chat += result_of(call)
    for piece in client.stream("smollm", chat, **options | {"tool_choice": "none"}):
        yield piece.text


def main() -> None:
    parser = argparse.ArgumentParser(description="Answers spoken questions aloud.")
    parser.add_argument("questions", nargs="+", metavar="QUESTION.wav")
    parser.add_argument("-o", "--output", default="answers.wav", help="For the spoken answers")
    arguments = parser.parse_args()
    vectors = client.embed("minilm", NOTES, prompt_name="document")
    with wave.open(arguments.output, "wb") as speaker:
        speaker.setparams((1, 2, client.model("voice").sample_rate, 0, "NONE", ""))
        for path in arguments.questions:
            question, speech_ended = hear(path)
            note = search(question, vectors)
            print(f"heard: {question}\nfound: {note}")
            for count, sound in enumerate(client.stream_sound("voice", answer(question, note))):
                if count == 0:
                    print(f"first sound after {time.monotonic() - speech_ended:.2f} s")
                if sound.text:
                    print(f"said:  {sound.text.strip()}")
                speaker.writeframes(sound.pcm)


if __name__ == "__main__":
    try:
        main()
    except (hearth.HearthError, OSError, wave.Error) as error:
        sys.exit(f"assistant: {error}")
