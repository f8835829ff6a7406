"""A notes assistant, built step by step in docs/tutorial.md."""

import argparse
import json
import sys

import hearth

MODEL = "smollm"
client = hearth.Client(timeout=60)


def ask(question: str) -> None:
    """Prints the answer to one question while it is generated."""
    messages: list[hearth.Message] = [{"role": "user", "content": question}]
    for piece in client.stream(MODEL, messages, temperature=0, max_tokens=100):
        print(piece.text, end="", flush=True)
    print()


def chat(text: str) -> None:
    """Adds a turn to the conversation "notes", which the daemon stores."""
    messages: list[hearth.Message] = [
        {"role": "system", "content": "You are a helpful notes assistant."},
        {"role": "user", "content": text},
    ]
    answer = client.generate(
        MODEL, messages, conversation="notes", drop_oldest_turns=True, temperature=0, max_tokens=100
    )
    print(answer.text)
    if finish := answer.finish:
        print(f"({finish.cached_tokens} of {finish.prompt_tokens} prompt tokens were cached)")


def clear() -> None:
    """Erases the conversation, if there is one."""
    try:
        client.delete_conversation(MODEL, "notes")
    except hearth.HearthError as error:
        if error.code != "not_found":
            raise


DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
APPOINTMENT = {
    "type": "object",
    "properties": {
        "person": {"type": "string", "maxLength": 40},
        "city": {"type": "string", "maxLength": 40},
        "day": {"enum": DAYS},
    },
    "required": ["person", "city", "day"],
}


def extract(note: str) -> None:
    """Prints the fields of the appointment that a note describes."""
    prompt = f"{note}\n\nGive the person, the city and the day of this note as JSON."
    messages: list[hearth.Message] = [{"role": "user", "content": prompt}]
    answer = client.generate(MODEL, messages, schema=APPOINTMENT, temperature=0, max_tokens=100)
    if answer.finish is None or answer.finish.reason != "stop":
        sys.exit("notes: the answer was cut short")
    for field, value in json.loads(answer.text).items():
        print(f"{field}: {value}")


HINTS = {
    "unavailable": "Start the daemon with tools/quickstart, and set HEARTH_SOCKET.",
    "context_overflow": "Try a shorter text.",
}


def main() -> None:
    parser = argparse.ArgumentParser(description="A notes assistant.")
    commands = parser.add_subparsers(required=True)
    for function in (ask, chat, extract, clear):
        command = commands.add_parser(function.__name__, help=function.__doc__)
        command.set_defaults(function=function, text=[])
        if function is not clear:
            command.add_argument("text", nargs=1)
    arguments = parser.parse_args()
    try:
        arguments.function(*arguments.text)
    except hearth.HearthError as error:
        sys.exit(f"notes: {error}\n{HINTS.get(error.code, '')}".strip())


if __name__ == "__main__":
    main()
